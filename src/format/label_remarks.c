/* The remarks on a profile that every view for people makes: on idle time, and on waiting for a
 * processor. */
#include "lwpstack/format.h"

/* Waiting for a processor is worth a remark if it is over one part in this many of the CPU time. */
#define NOTABLE_PART 10

const char *label_idle_time(const struct profile *profile, const char *remedy, struct arena *arena)
{
    size_t idle = 0, others = 0;
    int64_t others_time = 0;
    FOR_EACH (item, &profile->threads) {
        const struct profile_thread *thread = *item;
        if (thread->task_kind || !thread->idle)
            continue;
        bool is_idle = profile_thread_is_idle(thread);
        idle += is_idle;
        others += !is_idle;
        others_time += is_idle ? 0 : thread->idle;
    }
    if (profile->options.mode != MODE_WALL || profile->options.shows_idle || (!idle && !others))
        return NULL;
    if (!profile->hides_idle)
        return "every thread was idle, so idle time is shown";
    const char *whole = arena_printf(arena, "%zu idle thread%s", idle, idle == 1 ? "" : "s");
    const char *partial =
        arena_printf(arena, "%s in which %zu %s%s idle", clock_format_duration(arena, others_time),
                     others, idle ? "other" : "thread", others == 1 ? " was" : "s were");
    return arena_printf(arena, "set aside: %s%s%s; %s includes them", idle ? whole : "",
                        idle && others ? ", and " : "", others ? partial : "", remedy);
}

const char *label_queued_time(const struct profile *profile, struct arena *arena)
{
    int64_t queued = 0, cpu = 0, throttled = 0;
    int quota = 0;
    FOR_EACH (thread, &profile->threads) {
        queued += (*thread)->queued;
        cpu += (*thread)->times[MODE_CPU];
        throttled += (*thread)->quota_percent ? (*thread)->queued : 0;
        quota = quota ?: (*thread)->quota_percent;
    }
    if (queued <= cpu / NOTABLE_PART || queued < profile->weight / (5 * NOTABLE_PART))
        return NULL;
    const char *cause = "more threads are ready than there are processors";
    if (throttled >= queued / 2)
        cause = arena_printf(arena, "a CPU quota of %d%% throttles the job", quota);
    return arena_printf(arena, "%s: %s on a processor, %s waiting for one", cause,
                        clock_format_duration(arena, cpu), clock_format_duration(arena, queued));
}
