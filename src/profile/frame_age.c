/* Looks up how long a thread's frames have been unchanged. Plumbing frames do not count, because
 * the address in the interpreter's eval loop changes all the time while the Python line stays the
 * same. */
#include "live_profile.h"
#include "lwpstack/model_progress.h"

int64_t thread_stats_unchanged_since(const struct thread_stats *stats, size_t depth)
{
    const struct stack *stack = stats->track.sample.stack;
    while (stack && stack->depth > depth)
        stack = stack->caller;
    /* A plumbing frame gets the age of the next frame inwards that is not plumbing. */
    size_t counted = stack_depth_without_plumbing(stack);
    if (!stack || stack->frame->plumbing)
        counted++;
    size_t last = stats->frame_ages.count - 1;
    while (last && stats->frame_ages.items[last].depth > counted)
        last--;
    return stats->frame_ages.items[last].since;
}
