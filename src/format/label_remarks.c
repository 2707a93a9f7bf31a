/* The remarks that head a profile for people: on idle time, and on what holds the whole job
 * back. */
#include "lwpstack/format.h"
#include "profile_printer.h"

/* A cost is worth a remark if it is over one part in this many of the time. */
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
        return "every thread was idle nearly all the time, so idle time is shown";
    const char *whole = arena_printf(arena, "%zu idle thread%s", idle, idle == 1 ? "" : "s");
    const char *partial =
        arena_printf(arena, "%s in which %zu %s%s idle", clock_format_duration(arena, others_time),
                     others, idle ? "other" : "thread", others == 1 ? " was" : "s were");
    return arena_printf(arena, "set aside: %s%s%s; %s includes them", idle ? whole : "",
                        idle && others ? ", and " : "", others ? partial : "", remedy);
}

const char *label_queued_time(const struct profile *profile, struct arena *arena)
{
    int64_t queued = 0, cpu = 0, throttled = 0, busy = 0;
    int quota = 0;
    FOR_EACH (thread, &profile->threads) {
        queued += (*thread)->queued;
        cpu += (*thread)->times[MODE_CPU];
        busy += (*thread)->task_kind ? 0 : (*thread)->times[MODE_WALL] - (*thread)->idle;
        throttled += (*thread)->quota_percent ? (*thread)->queued : 0;
        quota = quota ?: (*thread)->quota_percent;
    }
    bool is_throttled = throttled >= queued / 2;
    if (queued <= (is_throttled ? cpu : busy) / NOTABLE_PART ||
        queued < profile->weight / NOTABLE_PART / 5)
        return NULL;
    const char *cause = "this job and other programs need more processors than there are";
    if (is_throttled)
        cause = arena_printf(arena, "a CPU quota of %d%% throttles the job", quota);
    return arena_printf(arena, "%s: %s on a processor, %s waiting for one", cause,
                        clock_format_duration(arena, cpu), clock_format_duration(arena, queued));
}

static const char *label_collection(const struct profile *profile, struct arena *arena)
{
    int64_t collecting = 0, whole = 0;
    FOR_EACH (row, &profile->rows) {
        collecting += profile_row_collects_garbage(*row) ? (*row)->time : 0;
        whole += (*row)->thread->task_kind ? 0 : (*row)->time;
    }
    if (collecting <= whole / NOTABLE_PART)
        return NULL;
    return arena_printf(arena, "%.0f%% of the time is Python's garbage collection",
                        percent_of(collecting, whole));
}

static const char *label_unseen_awaits(const struct profile *profile, struct arena *arena)
{
    bool is_needed = profile->options.mode == MODE_WALL && profile->has_own_code;
    FOR_EACH (thread, &profile->threads)
        is_needed &= !(*thread)->task_kind;
    struct location_totals loops =
        is_needed ? profile_loop_totals(profile, arena) : (struct location_totals){0};
    if (loops.idle <= loops.whole / 2)
        return NULL;
    return arena_printf(arena,
                        "the event loop waited for %.0f%% of its time; record with --tasks to see "
                        "what its tasks await",
                        percent_of(loops.idle, loops.whole));
}

text_list label_warnings(const struct profile *profile, struct arena *arena)
{
    const char *all[] = {label_unseen_awaits(profile, arena), label_queued_time(profile, arena),
                         label_collection(profile, arena)};
    text_list warnings = {0};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i])
            *LIST_PUSH(arena, &warnings) = all[i];
    }
    return warnings;
}
