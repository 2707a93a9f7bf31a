/* The rules by which a thread has moved: by its place, its variables, its whole stack, or a sign
 * that its call has returned. */
#include "lwpstack/model_progress.h"

/* While a thread runs a function's own code, the line that it is caught on is a matter of chance.
 */
static bool is_same_place(const struct place *a, const struct place *b)
{
    if (a->evaluating || b->evaluating)
        return a->without_line == b->without_line;
    return a->with_line == b->with_line;
}

size_t stack_depth_without_plumbing(const struct stack *stack)
{
    size_t depth = 0;
    for (; stack; stack = stack->caller) {
        if (!stack->frame->plumbing)
            depth++;
    }
    return depth;
}

/* The deepest stack that both stacks are built on, or NULL. */
static const struct stack *common_base(const struct stack *a, const struct stack *b)
{
    while (a != b) {
        if (a && (!b || a->depth >= b->depth))
            a = a->caller;
        else
            b = b->caller;
    }
    return a;
}

/* The frames of `stack` above `base`, innermost first. Plumbing is left out, since the evaluator's
 * address changes all the time while the Python line that it runs does not. So are the functions
 * that are inlined into the innermost frame. */
static frame_refs frames_above(const struct stack *stack, const struct stack *base,
                               struct arena *arena)
{
    frame_refs frames = {0};
    for (; stack != base; stack = stack->caller) {
        if (!stack->frame->plumbing && (frames.count || !stack->frame->inlined))
            *LIST_PUSH(arena, &frames) = stack->frame;
    }
    return frames;
}

static bool is_same_native_function(const struct frame *a, const struct frame *b)
{
    return a->kind != FRAME_PYTHON && a->kind == b->kind && a->function == b->function &&
           a->module == b->module;
}

static size_t unchanged_depth(const struct stack *a, const struct stack *b)
{
    SCOPED_ARENA(scratch);
    const struct stack *base = common_base(a, b);
    frame_refs left = frames_above(a, base, &scratch), right = frames_above(b, base, &scratch);
    size_t depth = stack_depth_without_plumbing(base);
    for (; left.count && right.count; depth++) {
        const struct frame *one = left.items[--left.count], *other = right.items[--right.count];
        /* Another address within the innermost native function is no move. In any other frame,
         * another line or call site is one. */
        bool innermost = !left.count && !right.count;
        if (one != other && !(innermost && is_same_native_function(one, other)))
            break;
    }
    return depth;
}

/* Each of the next three compares one part of the observation, and updates that part of the state.
 */

static enum movement compare_place(struct progress_state *state, const struct observation *seen)
{
    struct observation *baseline = &state->baseline;
    bool first = !baseline->has_place;
    bool has_frames = !first && baseline->place.frame && seen->place.frame;
    bool same = !first && is_same_place(&baseline->place, &seen->place);
    if (!same)
        state->seen_asleep = state->seen_running = state->seen_awaiting_gil =
            state->seen_holding_gil = 0;
    state->seen_awaiting_gil += seen->awaits_gil;
    state->seen_holding_gil += seen->holds_gil;
    state->seen_asleep += seen->asleep && !seen->awaits_gil;
    state->seen_running += !seen->asleep && !seen->awaits_gil;
    state->seen_in_bytecode = (same && state->seen_in_bytecode) || seen->in_bytecode;
    state->seen_in_call |= !seen->place.evaluating;
    if (first || state->rule == PROGRESS_SINCE_LAST)
        baseline->place = seen->place;
    baseline->has_place = true;
    if (state->rule == PROGRESS_SINCE_FIRST && !has_frames)
        return MOVEMENT_UNKNOWN;
    return same ? MOVEMENT_NONE : MOVEMENT_MOVED;
}

static enum movement compare_variables(struct progress_state *state, const struct observation *seen)
{
    struct observation *baseline = &state->baseline;
    bool first = !baseline->has_variables;
    bool changed = !first && baseline->variables != seen->variables;
    baseline->variables = seen->variables;
    baseline->has_variables = true;
    if (state->movement != MOVEMENT_MOVED)
        state->variables_changed |= changed;
    if (state->rule == PROGRESS_SINCE_LAST)
        return first || changed ? MOVEMENT_MOVED : MOVEMENT_NONE;
    /* Here the variables can prove a move, but only the place can show that there was none. */
    return state->variables_changed && state->seen_in_call ? MOVEMENT_MOVED : MOVEMENT_UNKNOWN;
}

static enum movement compare_stack(struct progress_state *state, const struct observation *seen)
{
    const struct stack *before = state->baseline.stack;
    state->unchanged_depth = unchanged_depth(before, seen->stack);
    state->baseline.stack = seen->stack;
    state->baseline.has_stack = true;
    bool same = state->unchanged_depth == stack_depth_without_plumbing(before) &&
                state->unchanged_depth == stack_depth_without_plumbing(seen->stack);
    return same ? MOVEMENT_NONE : MOVEMENT_MOVED;
}

/* Without a breakpoint, a thread that uses a processor is given the benefit of the doubt. */
static bool has_call_returned(const struct observation *before, const struct observation *seen)
{
    if (seen->breakpoint != RETURN_NOT_WATCHED)
        return seen->breakpoint == RETURN_HIT;
    return seen->used_cpu && !before->wait_uses_cpu && !seen->wait_uses_cpu;
}

/* The values of enum movement are ordered, and the part that shows the most decides. */
static void add_evidence(struct progress_state *state, enum movement movement)
{
    if (movement > state->movement)
        state->movement = movement;
}

struct progress_state progress_after(const struct progress_state *before,
                                     const struct observation *seen)
{
    struct progress_state state = *before;
    state.movement = MOVEMENT_UNKNOWN;
    if (seen->has_place)
        add_evidence(&state, compare_place(&state, seen));
    if (seen->has_variables)
        add_evidence(&state, compare_variables(&state, seen));
    if (seen->has_stack)
        add_evidence(&state, compare_stack(&state, seen));
    if (has_call_returned(&before->baseline, seen))
        add_evidence(&state, MOVEMENT_CALL_REPEATED);
    state.baseline.wait_uses_cpu = seen->wait_uses_cpu;
    if (state.movement == MOVEMENT_MOVED)
        state.moved_at = seen->time;
    return state;
}

enum thread_progress progress_in_one_place(const struct progress_state *state)
{
    if (state->seen_asleep && state->seen_asleep >= state->seen_running)
        return PROGRESS_POLLING;
    /* A thread that waits for the GIL wakes regularly to ask for it, and can be caught awake. */
    if (!state->seen_holding_gil && state->seen_awaiting_gil > state->seen_running)
        return PROGRESS_STARVED;
    /* Threads that take turns with the GIL are each seen waiting for it most of the time. */
    return state->seen_running ? PROGRESS_SPINNING : PROGRESS_STARVED;
}

static bool is_in_bytecode(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (!frame->plumbing)
            return frame->kind == FRAME_PYTHON && frame != thread->frames.items &&
                   thread->state == 'R';
    }
    return false;
}

struct observation progress_observe(const struct thread *thread, int64_t time)
{
    return (struct observation){.time = time,
                                .has_place = true,
                                .place = place_of(thread),
                                .asleep = thread->state != 'R',
                                .in_bytecode = is_in_bytecode(thread),
                                .awaits_gil = thread->awaits_gil,
                                .holds_gil = thread->holds_gil};
}
