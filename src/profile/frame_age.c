/* Whether a thread is still in the same place. Plumbing does not count: an evaluator's address
 * changes all the time while the Python line on top of it does not. */
#include "live_profile.h"
#include "lwpstack/model_progress.h"

int64_t thread_stats_unchanged_since(const struct thread_stats *stats, size_t depth)
{
    const struct stack *stack = stats->track.sample.stack;
    while (stack && stack->depth > depth)
        stack = stack->caller;
    /* Plumbing is taken to be as young as what it calls. */
    size_t counted = stack_depth_without_plumbing(stack);
    if (!stack || stack->frame->plumbing)
        counted++;
    size_t last = stats->frame_ages.count - 1;
    while (last && stats->frame_ages.items[last].depth > counted)
        last--;
    return stats->frame_ages.items[last].since;
}
