/* Builds a call tree from a profile: simplifies each row's stack for the view, and sums the time of
 * each resulting stack. */
#include "lwpstack/profile.h"

/* Interns the frame with only the fields that identify its function or, with `lines`, its line.
 * Returns NULL if the view hides the frame. */
static const struct frame *simplify_frame(struct stack_table *table, const struct frame *frame,
                                          const struct call_tree_options *options)
{
    if (frame->kind != FRAME_NOTE && !view_shows(&options->view, frame))
        return NULL;
    SCOPED_ARENA(scratch);
    const char *name = frame->qualname ?: view_function(&options->view, frame) ?: "[no symbol]";
    /* Without `lines`, a native function is identified by its name and module. Its file is dropped,
     * because code from other files can be inlined into it. */
    bool has_file = options->lines || frame->kind == FRAME_PYTHON;
    struct frame simplified = {
        .kind = frame->kind,
        .function = frame->guessed ? arena_printf(&scratch, "%s [guessed]", name) : name,
        .file = has_file ? frame->file : NULL,
        .line = options->lines ? frame->line : 0,
        .module = frame->module,
    };
    return stack_table_intern_frame(table, &simplified);
}

/* Returns the notes that go outside the row's outermost frame, as a stack, or NULL for none. */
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
    if (row->thread->task_kind)
        root = stack_table_note(table, root, "[suspended tasks]");
    if ((row->native_truncated && mode != FRAMES_PYTHON) ||
        (row->python_truncated && mode != FRAMES_NATIVE))
        root = stack_table_note(table, root, "[incomplete stack]");
    return root;
}

struct converted_frame {
    bool done;
    const struct frame *frame;
};

struct converted_stack {
    bool done;
    const struct stack *root, *stack; /* `stack` is valid only on top of this `root` */
    enum frame_noise noise;           /* of the original's innermost frame */
};

struct call_tree_builder {
    const struct call_tree_options *options;
    struct stack_table *table;
    struct arena *arena;
    /* Caches of the results so far, indexed by the original's ID in the profile's stack table. */
    struct converted_frame *frames;
    struct converted_stack *stacks;
    stack_list pending;
};

static const struct frame *convert_frame(struct call_tree_builder *builder,
                                         const struct frame *frame)
{
    struct converted_frame *converted = &builder->frames[stack_table_frame_id(frame)];
    if (!converted->done) {
        converted->frame = simplify_frame(builder->table, frame, builder->options);
        converted->done = true;
    }
    return converted->frame;
}

/* Returns the simplified form of the stack `step`, on top of `root`. It walks out to the nearest
 * caller that has been converted for the same root, and converts the frames from there inwards. */
static const struct stack *convert_stack(struct call_tree_builder *builder,
                                         const struct stack *step, const struct stack *root)
{
    struct converted_stack *stacks = builder->stacks;
    for (; step && !(stacks[step->id].done && stacks[step->id].root == root); step = step->caller)
        *LIST_PUSH(builder->arena, &builder->pending) = step;
    const struct stack *stack = step ? stacks[step->id].stack : root;
    enum frame_noise noise = step ? stacks[step->id].noise : NOISE_NONE;
    while (builder->pending.count) {
        step = builder->pending.items[--builder->pending.count];
        noise = view_noise(&builder->options->view, step->frame,
                           step->caller ? step->caller->frame : NULL, noise);
        const struct frame *frame = noise ? NULL : convert_frame(builder, step->frame);
        if (noise == NOISE_WITH_CALLERS)
            stack = root;
        if (frame)
            stack = stack_table_push(builder->table, stack, frame);
        stacks[step->id] =
            (struct converted_stack){.done = true, .root = root, .stack = stack, .noise = noise};
    }
    return stack;
}

struct call_tree call_tree_build(const struct profile *profile,
                                 const struct call_tree_options *options)
{
    struct call_tree tree = {0};
    struct stack_table *table = &tree.table;
    SCOPED_ARENA(scratch);
    struct call_tree_builder builder = {.options = options, .table = table, .arena = &scratch};
    builder.frames =
        arena_alloc(&scratch, (profile->stacks.frames.count + 1) * sizeof(*builder.frames));
    builder.stacks =
        arena_alloc(&scratch, (profile->stacks.stacks.count + 1) * sizeof(*builder.stacks));
    const char *empty_note =
        options->view.frames == FRAMES_PYTHON ? "[no Python frames]" : "[no frames]";
    tree.rows = arena_alloc(&table->arena, profile->rows.count * sizeof(struct stack *));
    FOR_EACH (row, &profile->rows) {
        if (options->without_tasks && (*row)->thread->task_kind)
            continue;
        const struct stack *root = root_notes(table, profile, *row, options);
        const struct stack *stack = convert_stack(&builder, (*row)->stack, root);
        if (stack == root)
            stack = stack_table_note(table, root, empty_note);
        tree.rows[(*row)->index] = stack;
    }

    size_t count = table->stacks.count;
    tree.self = arena_alloc(&table->arena, (count + 1) * sizeof(int64_t));
    tree.total = arena_alloc(&table->arena, (count + 1) * sizeof(int64_t));
    FOR_EACH (row, &profile->rows) {
        if (tree.rows[(*row)->index])
            tree.self[tree.rows[(*row)->index]->id] += (*row)->time;
    }
    /* A stack's ID is greater than its caller's, so each total is complete before it is passed
     * on. */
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
