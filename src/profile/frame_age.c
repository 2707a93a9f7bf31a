/* Whether a thread is still in the same place. Plumbing does not count: an evaluator's address
 * changes all the time while the Python line on top of it does not. */
#include "live_profile.h"

static size_t depth_without_plumbing(const struct stack *stack)
{
    size_t depth = 0;
    for (; stack; stack = stack->caller)
        depth += !stack->frame->plumbing;
    return depth;
}

/* The frames of `stack` beyond `base`, innermost first, but for those inlined into the first. */
static frame_refs frames_beyond(const struct stack *stack, const struct stack *base,
                                struct arena *arena)
{
    frame_refs frames = {0};
    for (; stack != base; stack = stack->caller) {
        if (!stack->frame->plumbing && (frames.count || !stack->frame->inlined))
            *LIST_PUSH(arena, &frames) = stack->frame;
    }
    return frames;
}

size_t stay_shared_depth(const struct stack *a, const struct stack *b)
{
    const struct stack *base = a;
    for (const struct stack *other = b; base != other;) {
        if (base && (!other || base->depth >= other->depth))
            base = base->caller;
        else
            other = other->caller;
    }
    SCOPED_ARENA(scratch);
    frame_refs left = frames_beyond(a, base, &scratch), right = frames_beyond(b, base, &scratch);
    size_t depth = depth_without_plumbing(base);
    for (; left.count && right.count; depth++) {
        const struct frame *one = left.items[--left.count], *other = right.items[--right.count];
        /* Within the innermost native function a thread has not moved. In any other frame, another
         * line or call is another place. */
        bool innermost = !left.count && !right.count && one->kind != FRAME_PYTHON;
        if (one != other && !(innermost && other->kind == one->kind &&
                              one->function == other->function && one->module == other->module))
            break;
    }
    return depth;
}

int64_t thread_stats_unchanged_since(const struct thread_stats *activity, size_t depth)
{
    const struct stack *stack = activity->track.sample.stack;
    while (stack && stack->depth > depth)
        stack = stack->caller;
    /* Plumbing is taken to be as young as what it calls. */
    size_t counted = depth_without_plumbing(stack) + (!stack || stack->frame->plumbing);
    size_t last = activity->frame_ages.count - 1;
    while (last && activity->frame_ages.items[last].depth > counted)
        last--;
    return activity->frame_ages.items[last].since;
}
