/* Builds a call tree from a profile: simplifies each row's stack for the view, and sums the time of
 * each resulting stack. */
#include "accounting.h"
#include "lwpstack/present.h"

struct converted_frame {
    bool done;
    const struct frame *frame;
};

struct converted_stack {
    const struct stack *root, *stack; /* `stack` is valid only on top of this `root` */
    const char *interpreter;          /* the module of its innermost evaluator */
    enum frame_noise noise;           /* of the original's innermost frame */
    bool done;
    bool has_python;
    bool shows_frame;    /* `stack` ends in the original's innermost frame */
    bool in_interpreter; /* one of the interpreter's internals has been kept, and hides the rest */
};

struct call_tree_builder {
    const struct profile *profile;
    const struct call_tree_options *options;
    bool folds_interpreter;
    struct stack_table *table;
    struct arena *arena;
    /* Caches of the results so far, indexed by the original's ID in the profile's stack table. */
    struct converted_frame *frames;
    struct converted_stack *stacks;
    stack_list pending;
    LIST(uint8_t) certainty; /* by the ID of the result */
};

/* Interns the frame with only the fields that identify its function or, with `lines`, its line. */
static const struct frame *simplify_frame(struct stack_table *table, const struct frame *frame,
                                          const struct call_tree_options *options)
{
    SCOPED_ARENA(scratch);
    const struct view *view = &options->view;
    const char *name = frame->qualname ?: view_function(view, frame) ?: "[no symbol]";
    /* Without `lines`, a native function is identified by its name and module. Its file is dropped,
     * because code from other files can be inlined into it. */
    bool is_source = frame->kind == FRAME_PYTHON || (view->for_people && frame_is_cython(frame));
    bool has_line = options->own_lines || (options->lines && (is_source || !view->for_people));
    struct frame simplified = {
        .kind = frame->kind,
        .function = frame->guessed && !view->for_people
                        ? arena_printf(&scratch, "%s [guessed]", name)
                        : name,
        .file = has_line || is_source ? frame->file : NULL,
        .line = has_line ? frame->line : 0,
        .module = frame->module,
        .origin =
            view->for_people && frame->kind == FRAME_PYTHON ? frame_origin(frame) : ORIGIN_UNKNOWN,
    };
    return stack_table_intern_frame(table, &simplified);
}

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

/* Pushes the frame, marked as one whose time is its caller's own, or as an ordinary one. */
static const struct stack *push_marked(struct stack_table *table, const struct stack *caller,
                                       const struct frame *frame, bool is_callers)
{
    struct frame marked = *frame;
    marked.plumbing = is_callers;
    return stack_table_push(
        table, caller,
        frame->plumbing == is_callers ? frame : stack_table_intern_frame(table, &marked));
}

static const struct stack *push_note(struct stack_table *table, const struct stack *caller,
                                     const char *text)
{
    return push_marked(table, caller, &(struct frame){.kind = FRAME_NOTE, .function = text}, true);
}

static const struct stack *without_internals(const struct stack *stack)
{
    while (stack && stack->frame->plumbing)
        stack = stack->caller;
    return stack;
}

static void note_certainty(struct call_tree_builder *builder, const struct stack *stack,
                           bool guessed)
{
    while (builder->certainty.count <= stack->id)
        LIST_PUSH(builder->arena, &builder->certainty);
    builder->certainty.items[stack->id] |= guessed ? FOUND_BY_GUESS : FOUND_EXACTLY;
}

/* Adds a frame that the view shows, and returns false if it is folded away. The internals between
 * two Python frames are dropped, as they are missing from the samples that have no native frames.
 */
static bool add_frame(struct call_tree_builder *builder, struct converted_stack *state,
                      const struct frame *frame)
{
    bool is_internal = false;
    if (builder->folds_interpreter && frame->kind == FRAME_PYTHON) {
        state->stack = without_internals(state->stack);
    } else if (builder->folds_interpreter && state->has_python && frame->kind == FRAME_NATIVE) {
        /* An extension module has the interpreter's small functions inlined into it. */
        static const char *const api_prefixes[] = {"Py", "_Py"};
        if (frame->inlined &&
            text_starts_with_any(frame->function, api_prefixes, COUNT_OF(api_prefixes)))
            return false;
        is_internal = frame_is_of_interpreter(frame, state->interpreter);
        if (is_internal && (state->in_interpreter || frame->inlined || !frame->function))
            return false;
        const struct frame *caller = state->stack ? state->stack->frame : frame;
        is_internal |= frame_origin(frame) >= SYSTEM_NATIVE &&
                       (caller->plumbing || caller->kind == FRAME_PYTHON);
    }
    state->in_interpreter = is_internal;
    state->stack =
        push_marked(builder->table, state->stack, convert_frame(builder, frame), is_internal);
    note_certainty(builder, state->stack, frame->guessed);
    return true;
}

/* Returns the simplified form of the stack `step`, on top of `root`. It walks out to the nearest
 * caller that has been converted for the same root, and converts the frames from there inwards. */
static const struct stack *convert_stack(struct call_tree_builder *builder,
                                         const struct stack *step, const struct stack *root)
{
    const struct view *view = &builder->options->view;
    struct converted_stack *stacks = builder->stacks;
    for (; step && !(stacks[step->id].done && stacks[step->id].root == root); step = step->caller)
        *LIST_PUSH(builder->arena, &builder->pending) = step;
    struct converted_stack state = {.done = true, .root = root, .stack = root};
    if (step)
        state = stacks[step->id];
    while (builder->pending.count) {
        step = builder->pending.items[--builder->pending.count];
        const struct frame *frame = step->frame;
        state.noise =
            view_noise(view, frame, step->caller ? step->caller->frame : NULL, state.noise);
        if (state.noise == NOISE_WITH_CALLERS)
            state.stack = root;
        bool is_shown = !state.noise && (frame->kind == FRAME_NOTE || view_shows(view, frame));
        if (is_shown && state.shows_frame && view_replaces_caller(view, frame, step->caller->frame))
            state.stack = state.stack->caller;
        state.shows_frame = is_shown && add_frame(builder, &state, frame);
        if (frame->plumbing)
            state.interpreter = frame->module;
        state.has_python |= frame->kind == FRAME_PYTHON;
        stacks[step->id] = state;
    }
    return state.stack;
}

/* For people, a Python stack that is whole keeps its place even if native frames are missing. */
static bool keeps_place(const struct call_tree_builder *builder, const struct profile_row *row)
{
    return builder->folds_interpreter && row->foreign_frame &&
           row->foreign_frame->kind == FRAME_PYTHON;
}

/* Returns the notes that go outside the row's outermost frame, as a stack, or NULL for none. */
static const struct stack *root_notes(struct call_tree_builder *builder,
                                      const struct profile_row *row)
{
    SCOPED_ARENA(scratch);
    const struct call_tree_options *options = builder->options;
    struct stack_table *table = builder->table;
    const struct stack *root = NULL;
    enum frame_mode mode = options->view.frames;
    if (options->by)
        root = stack_table_note(
            table, root,
            profile_process_label(builder->profile, row->thread, options->by, &scratch)
                ?: "[no rank]");
    if (options->by_thread)
        root = stack_table_note(
            table, root,
            arena_printf(&scratch, "thread %s",
                         profile_thread_label(builder->profile, row->thread, &scratch)));
    if (row->thread->task_kind)
        root = stack_table_note(table, root, "[suspended tasks]");
    if ((row->flags.native_truncated && mode != FRAMES_PYTHON && !keeps_place(builder, row)) ||
        (row->flags.python_truncated && mode != FRAMES_NATIVE))
        root = stack_table_note(table, root, "[incomplete stack]");
    return root;
}

static bool ends_in_system_code(const struct stack *stack)
{
    return stack && stack->frame->kind == FRAME_NATIVE &&
           frame_origin(stack->frame) >= SYSTEM_NATIVE;
}

/* Replaces the C library's frames at the end of the stack by what they mean. */
static const struct stack *fold_end(struct call_tree_builder *builder,
                                    const struct profile_row *row, const struct stack *stack)
{
    struct stack_table *table = builder->table;
    /* Computing in the C library is its own time, and waiting in it is its caller's. */
    if ((row->kind == TIME_NATIVE || row->kind == TIME_IO) && ends_in_system_code(stack) &&
        stack->caller) {
        bool guessed = builder->certainty.items[stack->id] == FOUND_BY_GUESS;
        stack = push_marked(table, stack->caller, stack->frame, row->kind == TIME_IO);
        note_certainty(builder, stack, guessed);
    }
    while (row->kind != TIME_NATIVE && row->kind != TIME_IO && ends_in_system_code(stack) &&
           stack->caller)
        stack = stack->caller;
    if (row->kind == TIME_GIL || profile_row_collects_garbage(row))
        stack = without_internals(stack);
    if (profile_row_collects_garbage(row))
        stack = stack_table_note(table, stack, "[garbage collection]");
    if (row->flags.native_truncated && keeps_place(builder, row))
        stack = push_note(table, stack,
                          row->flags.read_running ? "[native frames not read]"
                                                  : "[incomplete native stack]");
    return stack;
}

static const struct stack *convert_row(struct call_tree_builder *builder,
                                       const struct profile_row *row)
{
    const struct view *view = &builder->options->view;
    const struct stack *root = root_notes(builder, row);
    const char *note = view->for_people ? time_kind_wordings[row->kind].note : NULL;
    if (row->flags.unsampled)
        return stack_table_note(builder->table, root, time_kind_wordings[TIME_UNSAMPLED].note);
    const struct stack *stack = convert_stack(builder, row->stack, root);
    if (stack == root)
        stack =
            stack_table_note(builder->table, root,
                             view->frames == FRAMES_PYTHON ? "[no Python frames]" : "[no frames]");
    if (builder->folds_interpreter)
        stack = fold_end(builder, row, stack);
    return note ? push_note(builder->table, stack, note) : stack;
}

static const char *library_of(const struct frame *frame, struct arena *arena)
{
    if (frame_origin(frame) == STANDARD_PYTHON)
        return "the standard library";
    if (frame->kind == FRAME_PYTHON)
        return (frame->file ? frame_package_text(frame, arena) : NULL) ?: "the interpreter";
    return frame->module ? text_basename(frame->module) : "generated code";
}

static const struct stack *convert_to_line(struct call_tree_builder *builder,
                                           const struct profile_row *row)
{
    SCOPED_ARENA(scratch);
    const struct frame *frame =
        builder->profile->has_own_code ? row->own_frame : row->foreign_frame;
    if (frame)
        return stack_table_push(builder->table, NULL, convert_frame(builder, frame));
    const char *note = row->flags.unsampled ? time_kind_wordings[TIME_UNSAMPLED].note
                                            : "[in threads whose frames were not read]";
    if (row->foreign_frame)
        note = arena_printf(&scratch, "[in %s, with no code of yours]",
                            library_of(row->foreign_frame, &scratch));
    return stack_table_note(builder->table, NULL, note);
}

struct call_tree call_tree_build(const struct profile *profile,
                                 const struct call_tree_options *options)
{
    struct call_tree tree = {0};
    struct stack_table *table = &tree.table;
    SCOPED_ARENA(scratch);
    struct call_tree_builder builder = {.profile = profile,
                                        .options = options,
                                        .folds_interpreter = options->view.for_people &&
                                                             options->view.frames == FRAMES_MIXED,
                                        .table = table,
                                        .arena = &scratch};
    builder.frames =
        arena_alloc(&scratch, (profile->stacks.frames.count + 1) * sizeof(*builder.frames));
    if (!options->own_lines)
        builder.stacks =
            arena_alloc(&scratch, (profile->stacks.stacks.count + 1) * sizeof(*builder.stacks));
    tree.rows = arena_alloc(&table->arena, profile->rows.count * sizeof(struct stack *));
    FOR_EACH (row, &profile->rows) {
        if (!options->without_tasks || !(*row)->thread->task_kind)
            tree.rows[(*row)->index] =
                options->own_lines ? convert_to_line(&builder, *row) : convert_row(&builder, *row);
    }

    call_tree_add_up(&tree, profile);
    for (size_t id = 0; id < builder.certainty.count; id++)
        tree.certainty[id] = builder.certainty.items[id];
    return tree;
}

void call_tree_add_up(struct call_tree *tree, const struct profile *profile)
{
    struct stack_table *table = &tree->table;
    size_t count = table->stacks.count;
    tree->certainty = arena_alloc(&table->arena, count + 1);
    tree->self = arena_alloc(&table->arena, (count + 1) * sizeof(int64_t));
    tree->total = arena_alloc(&table->arena, (count + 1) * sizeof(int64_t));
    FOR_EACH (row, &profile->rows) {
        if (tree->rows[(*row)->index])
            tree->self[tree->rows[(*row)->index]->id] += (*row)->time;
    }
    /* A stack's ID is greater than its caller's, so each total is complete before it is passed
     * on. */
    for (size_t id = count; id > 0; id--) {
        const struct stack *caller = table->stacks.items[id - 1]->caller;
        tree->total[id] += tree->self[id];
        tree->total[caller ? caller->id : 0] += tree->total[id];
    }
}

void call_tree_clear(struct call_tree *tree)
{
    stack_table_clear(&tree->table);
}
