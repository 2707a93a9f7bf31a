/* All stacks as one call tree, outermost frame first. A run of frames with no branch is not
 * indented further. */
#include <stdlib.h>

#include "printer.h"

/* Deeper branches are drawn at this depth. */
#define MAX_INDENT 40

struct branch {
    const struct frame *frame;
    size_t count;                 /* of the threads that pass through */
    thread_ref_list ending;       /* those that end here */
    LIST(struct branch *) shoots; /* its callees */
};

struct tree {
    struct printer printer;
    struct stack_table table;
    LIST(struct branch *) branches; /* by the stack's ID; the root is at 0 */
};

static struct branch *branch_of(struct tree *tree, const struct stack *stack)
{
    struct arena *arena = tree->printer.arena;
    size_t id = stack ? stack->id : 0;
    if (id == tree->branches.count) {
        struct branch *branch = *LIST_PUSH(arena, &tree->branches) =
            arena_alloc(arena, sizeof(*branch));
        branch->frame = stack ? stack->frame : NULL;
        if (stack)
            *LIST_PUSH(arena,
                       &tree->branches.items[stack->caller ? stack->caller->id : 0]->shoots) =
                branch;
    }
    return tree->branches.items[id];
}

/* With only what is shown of it, so that it is the same in every process. */
static struct frame shown_frame(const struct frame *frame, const struct view *view)
{
    return (struct frame){.kind = frame->kind,
                          .line = frame->line,
                          .function = view_function(view, frame),
                          .qualname = frame->qualname,
                          .file = frame->file,
                          .module = frame->module,
                          .offset = frame->function ? 0 : frame->offset,
                          .inlined = frame->inlined,
                          .guessed = frame->guessed,
                          .plumbing = frame->plumbing};
}

static const struct stack *grow(struct tree *tree, const struct stack *stack, struct frame frame,
                                size_t count)
{
    stack = stack_table_push(&tree->table, stack, stack_table_frame(&tree->table, &frame));
    branch_of(tree, stack)->count += count;
    return stack;
}

static void add_group(struct tree *tree, const struct thread_group *group)
{
    const struct view *view = &tree->printer.options->view;
    const struct thread *thread = group->members.items[0].thread;
    size_t count = group->members.count;
    const struct stack *stack = NULL;
    branch_of(tree, NULL)->count += count;
    const char *doubt = view_native_truncated(view, thread) || view_python_truncated(view, thread)
                            ? "[incomplete stack]"
                        : view_is_approximate(view, thread) ? "[approximate order]"
                        : !group->frames.count              ? "[no Python frames]"
                                                            : NULL;
    if (doubt)
        stack = grow(tree, stack, (struct frame){.kind = FRAME_NOTE, .function = doubt}, count);
    for (size_t i = group->frames.count; i-- > 0;) {
        struct frame frame = shown_frame(group->frames.items[i], view);
        bool last = group->frames.items[i] == group->shared_call;
        if (last) {
            frame.file = NULL;
            frame.line = 0;
        }
        stack = grow(tree, stack, frame, count);
        if (last)
            break;
    }
    FOR_EACH (member, &group->members)
        *LIST_PUSH(tree->printer.arena, &branch_of(tree, stack)->ending) = *member;
}

static void put_count(struct tree *tree, struct branch *top)
{
    SCOPED_ARENA(scratch);
    struct printer printer = tree->printer;
    printer.arena = &scratch;
    PUTF(&printer, BOLD, "%zu thread%s", top->count, top->count == 1 ? "" : "s");
    thread_ref_list members = {0};
    LIST(struct branch *) pending = {0};
    *LIST_PUSH(&scratch, &pending) = top;
    while (pending.count && (printer.snapshot->processes.count > 1 || top->count == 1)) {
        const struct branch *branch = pending.items[--pending.count];
        FOR_EACH (member, &branch->ending)
            *LIST_PUSH(&scratch, &members) = *member;
        FOR_EACH (shoot, &branch->shoots)
            *LIST_PUSH(&scratch, &pending) = *shoot;
    }
    if (printer.snapshot->processes.count > 1)
        PUTF(&printer, BOLD, " of %s", printer_processes(&printer, &members));
    if (members.count == 1) {
        const struct thread *thread = members.items->thread;
        PUTF(
            &printer, PLAIN, "  %s %s%s",
            thread_id_text(&(struct thread_id){.tid = thread->tid, .name = thread->name}, &scratch),
            label_gil_gc(thread, &scratch), label_state(thread, false, &scratch));
    }
    putc('\n', printer.out);
}

static int compare_shoots(const void *left, const void *right)
{
    const struct branch *a = *(struct branch *const *)left, *b = *(struct branch *const *)right;
    return compare_u64(a->count, b->count)
               ?: compare_u64(stack_table_frame_id(a->frame), stack_table_frame_id(b->frame));
}

/* Prints the frames up to the next fork, and returns the last. */
static struct branch *put_run(struct tree *tree, struct branch *branch, const char *margin)
{
    SCOPED_ARENA(scratch);
    struct printer printer = tree->printer;
    printer.arena = &scratch;
    frame_refs frames = {0};
    for (;; branch = branch->shoots.items[0]) {
        *LIST_PUSH(&scratch, &frames) = branch->frame;
        if (branch->shoots.count != 1 || branch->ending.count)
            break;
    }
    stack_line_list lines = stack_lines_of_frames(&frames, &printer.options->view, &scratch);
    FOR_EACH (line, &lines) {
        put(&printer, DIM, margin);
        if (line->note)
            PUTF(&printer, BOLD, "   [%s]", line->note);
        else if (line->frame->kind == FRAME_NOTE)
            PUTF(&printer, ALERT, "   %s", line->frame->function);
        else
            put_frame(&printer, line->frame, false);
        putc('\n', printer.out);
    }
    return branch;
}

struct fork {
    struct branch *branch;
    const char *margin;
    size_t depth, next;
};

static void put_tree(struct tree *tree)
{
    struct printer *printer = &tree->printer;
    LIST(struct fork) forks = {0};
    *LIST_PUSH(printer->arena, &forks) = (struct fork){branch_of(tree, NULL), "", 0, 0};
    putc('\n', printer->out);
    if (branch_of(tree, NULL)->count > 1)
        put_count(tree, branch_of(tree, NULL));
    while (forks.count) {
        struct fork *fork = &forks.items[forks.count - 1];
        if (!fork->next)
            LIST_SORT(&fork->branch->shoots, compare_shoots);
        if (fork->next == fork->branch->shoots.count) {
            forks.count--;
            continue;
        }
        struct branch *shoot = fork->branch->shoots.items[fork->next++];
        bool last = fork->next == fork->branch->shoots.count;
        PUTF(printer, DIM, "%s%s", fork->margin, last ? "└─ " : "├─ ");
        put_count(tree, shoot);
        struct fork inner = {NULL, fork->margin, fork->depth + 1, 0};
        if (fork->depth < MAX_INDENT)
            inner.margin = arena_printf(printer->arena, "%s%s", fork->margin, last ? "   " : "│  ");
        inner.branch = put_run(tree, shoot, inner.margin);
        *LIST_PUSH(printer->arena, &forks) = inner;
    }
}

void format_tree(FILE *out, const struct snapshot *snapshot, const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct tree tree = {.printer = printer_new(out, snapshot, options, &arena)};
    thread_ref_list members = {0};
    put_overview(&tree.printer);
    FOR_EACH (process, &snapshot->processes)
        thread_refs_add(&members, process, &process->threads, &arena);
    thread_group_list groups = group_threads(&members, &options->view, options->group, &arena);
    FOR_EACH (group, &groups)
        add_group(&tree, group);
    put_tree(&tree);
    stack_table_clear(&tree.table);
    FOR_EACH (process, &snapshot->processes)
        put_details(&tree.printer, process);
}
