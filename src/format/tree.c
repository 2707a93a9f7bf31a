/* Writes a snapshot in the tree format: the stacks of all threads merged into one tree, outermost
 * frame first. A chain of frames that does not branch is not indented further. */
#include <stdlib.h>

#include "printer.h"

/* Branches that are nested more deeply than this are not indented further. */
#define MAX_INDENT 40

struct thread_tree_node {
    const struct frame *frame; /* NULL at the root */
    size_t count;              /* how many threads have this node on their stack */
    thread_ref_list ending;    /* the threads whose innermost frame this is */
    LIST(struct thread_tree_node *) callees;
};

struct thread_tree {
    struct printer printer;
    struct stack_table table;
    LIST(struct thread_tree_node *) nodes; /* indexed by stack ID; the root is at 0 */
};

/* Returns the node of `stack`, or the root for NULL, and creates it if it is new. Stack IDs are
 * consecutive, so a new stack's ID is the next index in `nodes`. */
static struct thread_tree_node *node_of(struct thread_tree *tree, const struct stack *stack)
{
    struct arena *arena = tree->printer.arena;
    size_t id = stack ? stack->id : 0;
    if (id == tree->nodes.count) {
        struct thread_tree_node *node = arena_alloc(arena, sizeof(*node));
        *LIST_PUSH(arena, &tree->nodes) = node;
        if (stack) {
            struct thread_tree_node *caller =
                tree->nodes.items[stack->caller ? stack->caller->id : 0];
            node->frame = stack->frame;
            *LIST_PUSH(arena, &caller->callees) = node;
        }
    }
    return tree->nodes.items[id];
}

/* Copies only the fields that are displayed, so that the frame is equal in every process. */
static struct frame shown_frame(const struct frame *frame, const struct view *view)
{
    return (struct frame){.kind = frame->kind,
                          .line = view_shows_line(view, frame) ? frame->line : 0,
                          .function = view_function(view, frame),
                          .qualname = frame->qualname,
                          .file = view_shows_line(view, frame) ? frame->file : NULL,
                          .module = frame->module,
                          .offset = frame->function ? 0 : frame->offset,
                          .inlined = frame->inlined,
                          .guessed = frame->guessed,
                          .plumbing = frame->plumbing};
}

/* Pushes `frame` onto `stack`, and adds `count` threads to the node of the new stack. */
static const struct stack *push_frame(struct thread_tree *tree, const struct stack *stack,
                                      struct frame frame, size_t count)
{
    stack = stack_table_push(&tree->table, stack, stack_table_intern_frame(&tree->table, &frame));
    node_of(tree, stack)->count += count;
    return stack;
}

/* Returns a note to put at the root of the group's stack, or NULL. The note keeps a doubtful stack
 * in a branch of its own. */
static const char *group_caveat(const struct thread_group *group, const struct view *view)
{
    const struct thread *thread = group->members.items[0].thread;
    if (view_native_truncated(view, thread) || view_python_truncated(view, thread))
        return "[incomplete stack]";
    if (view_is_approximate(view, thread))
        return "[approximate order]";
    if (!group->frames.count)
        return "[no Python frames]";
    return NULL;
}

static void add_group(struct thread_tree *tree, const struct thread_group *group)
{
    const struct view *view = &tree->printer.options->view;
    size_t count = group->members.count;
    const struct stack *stack = NULL;
    node_of(tree, NULL)->count += count;
    const char *caveat = group_caveat(group, view);
    if (caveat)
        stack =
            push_frame(tree, stack, (struct frame){.kind = FRAME_NOTE, .function = caveat}, count);
    for (size_t i = group->frames.count; i-- > 0;) {
        struct frame frame = shown_frame(group->frames.items[i], view);
        /* The members differ within their shared call, even in its source line. */
        bool last = group->frames.items[i] == group->shared_call;
        if (last) {
            frame.file = NULL;
            frame.line = 0;
        }
        stack = push_frame(tree, stack, frame, count);
        if (last)
            break;
    }
    FOR_EACH (ref, &group->members)
        *LIST_PUSH(tree->printer.arena, &node_of(tree, stack)->ending) = *ref;
}

static thread_ref_list subtree_threads(const struct thread_tree_node *subtree, struct arena *arena)
{
    thread_ref_list refs = {0};
    LIST(const struct thread_tree_node *) pending = {0};
    *LIST_PUSH(arena, &pending) = subtree;
    while (pending.count) {
        const struct thread_tree_node *node = pending.items[--pending.count];
        FOR_EACH (ref, &node->ending)
            *LIST_PUSH(arena, &refs) = *ref;
        FOR_EACH (callee, &node->callees)
            *LIST_PUSH(arena, &pending) = *callee;
    }
    return refs;
}

/* Writes the number of threads in the subtree, and their processes if the snapshot has several. A
 * single thread is also named and described. */
static void put_subtree_title(struct thread_tree *tree, struct thread_tree_node *subtree)
{
    SCOPED_ARENA(scratch);
    struct printer printer = tree->printer;
    printer.arena = &scratch;
    PRINTER_PUTF(&printer, STYLE_BOLD, "%zu thread%s", subtree->count,
                 subtree->count == 1 ? "" : "s");
    bool many_processes = printer.snapshot->processes.count > 1;
    thread_ref_list refs = {0};
    if (many_processes || subtree->count == 1)
        refs = subtree_threads(subtree, &scratch);
    if (many_processes)
        PRINTER_PUTF(&printer, STYLE_BOLD, " of %s", printer_processes_text(&printer, &refs));
    if (refs.count == 1) {
        const struct thread *thread = refs.items->thread;
        PRINTER_PUTF(
            &printer, STYLE_PLAIN, "  %s %s%s",
            thread_id_text(&(struct thread_id){.tid = thread->tid, .name = thread->name}, &scratch),
            label_gil_gc(thread, &scratch),
            label_state(refs.items->process, thread, false, &scratch));
    }
    putc('\n', printer.out);
}

static int compare_nodes(const void *left, const void *right)
{
    const struct thread_tree_node *a = *(struct thread_tree_node *const *)left,
                                  *b = *(struct thread_tree_node *const *)right;
    return compare_u64(a->count, b->count)
               ?: compare_u64(stack_table_frame_id(a->frame), stack_table_frame_id(b->frame));
}

/* Writes the frames from `node` to the first node at which the tree branches or a stack ends, and
 * returns that node. */
static struct thread_tree_node *put_chain(struct thread_tree *tree, struct thread_tree_node *node,
                                          const char *margin)
{
    SCOPED_ARENA(scratch);
    struct printer printer = tree->printer;
    printer.arena = &scratch;
    frame_refs frames = {0};
    for (;; node = node->callees.items[0]) {
        *LIST_PUSH(&scratch, &frames) = node->frame;
        if (node->callees.count != 1 || node->ending.count)
            break;
    }
    stack_line_list lines = stack_lines_of_frames(&frames, &printer.options->view, &scratch);
    FOR_EACH (line, &lines) {
        printer_put(&printer, STYLE_DIM, margin);
        if (line->note)
            PRINTER_PUTF(&printer, STYLE_BOLD, "   [%s]", line->note);
        else if (line->frame->kind == FRAME_NOTE)
            PRINTER_PUTF(&printer, STYLE_WARNING, "   %s", line->frame->function);
        else
            printer_put_frame(&printer, line->frame, false);
        putc('\n', printer.out);
    }
    return node;
}

/* One level of the depth-first traversal in put_tree. */
struct thread_tree_cursor {
    struct thread_tree_node *node;
    const char *margin; /* the tree lines that precede each line at this level */
    size_t depth, next_callee;
};

static void put_tree(struct thread_tree *tree)
{
    struct printer *printer = &tree->printer;
    LIST(struct thread_tree_cursor) cursors = {0};
    *LIST_PUSH(printer->arena, &cursors) =
        (struct thread_tree_cursor){.node = node_of(tree, NULL), .margin = ""};
    putc('\n', printer->out);
    if (node_of(tree, NULL)->count > 1)
        put_subtree_title(tree, node_of(tree, NULL));
    while (cursors.count) {
        struct thread_tree_cursor *cursor = &cursors.items[cursors.count - 1];
        if (!cursor->next_callee)
            LIST_SORT(&cursor->node->callees, compare_nodes);
        if (cursor->next_callee == cursor->node->callees.count) {
            cursors.count--;
            continue;
        }
        struct thread_tree_node *callee = cursor->node->callees.items[cursor->next_callee++];
        bool last = cursor->next_callee == cursor->node->callees.count;
        PRINTER_PUTF(printer, STYLE_DIM, "%s%s", cursor->margin, last ? "└─ " : "├─ ");
        put_subtree_title(tree, callee);
        struct thread_tree_cursor inner = {.margin = cursor->margin, .depth = cursor->depth + 1};
        if (cursor->depth < MAX_INDENT)
            inner.margin =
                arena_printf(printer->arena, "%s%s", cursor->margin, last ? "   " : "│  ");
        inner.node = put_chain(tree, callee, inner.margin);
        *LIST_PUSH(printer->arena, &cursors) = inner;
    }
}

static void put_dump(struct printer *printer)
{
    const struct snapshot *snapshot = printer->snapshot;
    struct thread_tree tree = {.printer = *printer};
    thread_ref_list refs = {0};
    text_header_put(printer);
    FOR_EACH (process, &snapshot->processes)
        thread_refs_add(&refs, process, &process->threads, printer->arena);
    thread_group_list groups = thread_groups_build(&refs, &printer->options->view,
                                                   printer->options->group, printer->arena);
    FOR_EACH (group, &groups)
        add_group(&tree, group);
    put_tree(&tree);
    stack_table_clear(&tree.table);
    FOR_EACH (process, &snapshot->processes)
        text_header_put_details(printer, process);
}

void format_tree(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    printer_write_dump(out, snapshot, options, put_dump);
}
