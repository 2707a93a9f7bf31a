#include "lwpstack/profile.h"

static const struct frame *simplify_frame(struct stack_table *table, const struct frame *frame,
                                          const struct call_tree_options *options)
{
    if (frame->kind != FRAME_NOTE && !view_shows(&options->view, frame))
        return NULL;
    SCOPED_ARENA(scratch);
    const char *name = frame->qualname ?: view_function(&options->view, frame) ?: "[no symbol]";
    /* Without lines, a native function is known by its module, whichever file was inlined there. */
    bool has_file = options->lines || frame->kind == FRAME_PYTHON;
    struct frame simplified = {
        .kind = frame->kind,
        .function = frame->guessed ? arena_printf(&scratch, "%s [guessed]", name) : name,
        .file = has_file ? frame->file : NULL,
        .line = options->lines ? frame->line : 0,
        .module = frame->module,
    };
    return stack_table_frame(table, &simplified);
}

static const struct stack *root_notes(struct stack_table *table, const struct profile *profile,
                                      const struct profile_row *row,
                                      const struct call_tree_options *options)
{
    SCOPED_ARENA(scratch);
    const struct stack *root = NULL;
    enum frame_mode mode = options->view.frames;
    if (options->by_thread)
        root = stack_table_note(table, root,
                                arena_printf(&scratch, "thread %s",
                                             profile_thread_label(profile, row->thread, &scratch)));
    if ((row->native_truncated && mode != FRAMES_PYTHON) ||
        (row->python_truncated && mode != FRAMES_NATIVE))
        root = stack_table_note(table, root, "[incomplete stack]");
    return root;
}

struct call_tree call_tree_build(const struct profile *profile,
                                 const struct call_tree_options *options)
{
    struct call_tree tree = {0};
    struct stack_table *table = &tree.table;
    SCOPED_ARENA(scratch);
    struct converted_frame {
        bool done;
        const struct frame *frame;
    } *frames = arena_alloc(&scratch, (profile->stacks.frames.count + 1) * sizeof(*frames));
    /* By the ID of a stack: what it became when it last stood on `root`. */
    struct converted_stack {
        bool done;
        const struct stack *root, *stack;
    } *stacks = arena_alloc(&scratch, (profile->stacks.stacks.count + 1) * sizeof(*stacks));
    stack_list pending = {0};
    tree.rows = arena_alloc(&table->arena, profile->rows.count * sizeof(struct stack *));
    FOR_EACH (row, &profile->rows) {
        const struct stack *root = root_notes(table, profile, *row, options), *step = (*row)->stack;
        for (; step && !(stacks[step->id].done && stacks[step->id].root == root);
             step = step->caller)
            *LIST_PUSH(&scratch, &pending) = step;
        const struct stack *stack = step ? stacks[step->id].stack : root;
        while (pending.count) {
            step = pending.items[--pending.count];
            struct converted_frame *converted = &frames[stack_table_frame_id(step->frame)];
            if (!converted->done)
                *converted =
                    (struct converted_frame){true, simplify_frame(table, step->frame, options)};
            if (converted->frame)
                stack = stack_table_push(table, stack, converted->frame);
            stacks[step->id] = (struct converted_stack){true, root, stack};
        }
        if (stack == root)
            stack = stack_table_note(table, root,
                                     options->view.frames == FRAMES_PYTHON ? "[no Python frames]"
                                                                           : "[no frames]");
        tree.rows[(*row)->index] = stack;
    }

    size_t count = table->stacks.count;
    tree.self = arena_alloc(&table->arena, (count + 1) * sizeof(int64_t));
    tree.total = arena_alloc(&table->arena, (count + 1) * sizeof(int64_t));
    FOR_EACH (row, &profile->rows)
        tree.self[tree.rows[(*row)->index]->id] += (*row)->time;
    for (size_t id = count; id > 0; id--) {
        const struct stack *caller = table->stacks.items[id - 1]->caller;
        tree.total[id] += tree.self[id];
        tree.total[caller ? caller->id : 0] += tree.total[id];
    }
    return tree;
}

void call_tree_clear(struct call_tree *tree)
{
    stack_table_clear(&tree->table);
}
