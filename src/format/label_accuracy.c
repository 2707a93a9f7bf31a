/* Says when a profile's shares cannot be taken at face value. On a busy machine, the moment of a
 * sample depends on what the job does, and the scheduler's account of each thread reveals that. */
#include "lwpstack/format.h"
#include "profile_printer.h"

/* Each of these is worth a remark if it is over one part in this many of the time. */
#define LOST_PART 20
#define LATE_PART 5
#define MISSED_CPU_PART 20
#define QUEUED_PART 10
/* A thread counts as sleeping between its work if it sleeps for one part in this many of that. */
#define SLEEP_PART 10
/* Chance explains a shortfall of samples up to this many standard deviations. */
#define DEVIATIONS 3

/* A sampler that shares the job's processor gets it most easily while the job sleeps. Returns by
 * what percentage the samples fall short of the CPU time, or 0 if that matters little. */
static double missed_cpu_percent(const struct profile *profile)
{
    int64_t cpu = 0, sampled = 0;
    FOR_EACH (item, &profile->all_rows) {
        const struct profile_row *row = *item;
        if (!row->thread->task_kind && row->flags.state == 'R' && !row->flags.queued) {
            cpu += row->times[MODE_CPU];
            sampled += row->times[MODE_WALL];
        }
    }
    int64_t missed = cpu - sampled;
    double variance = (double)cpu * (double)profile->interval;
    bool is_chance = (double)missed * (double)missed <= DEVIATIONS * DEVIATIONS * variance;
    return missed > profile->total / MISSED_CPU_PART && !is_chance ? percent_of(missed, cpu) : 0;
}

/* A safe stop comes only once its thread runs again. So the wait for a processor that follows a
 * sleep counts for the code after that sleep. A thread that never sleeps waits evenly anywhere. */
static bool queues_after_sleeps(const struct profile *profile, struct arena *arena)
{
    int64_t *asleep = arena_alloc(arena, profile->threads.count * sizeof(*asleep));
    FOR_EACH (row, &profile->all_rows) {
        if ((*row)->flags.state != 'R')
            asleep[(*row)->thread->index] += (*row)->times[MODE_WALL];
    }
    int64_t queued = 0;
    FOR_EACH (thread, &profile->threads) {
        if (asleep[(*thread)->index] > (*thread)->times[MODE_CPU] / SLEEP_PART)
            queued += (*thread)->queued;
    }
    return queued > profile->total / QUEUED_PART;
}

/* Returns NULL if the shares are not rough. */
static const char *why_rough(const struct profile *profile, struct arena *arena)
{
    if (profile->late - min_u64(profile->lost, profile->late) > profile->slots / LATE_PART)
        return arena_printf(arena, "%.0f%% of the ticks were late",
                            percent_of((int64_t)profile->late, (int64_t)profile->slots));
    double missed = missed_cpu_percent(profile);
    if (missed > 0)
        return arena_printf(arena, "the samples missed %.0f%% of the CPU time", missed);
    return queues_after_sleeps(profile, arena) ? "threads that sleep also waited for a processor"
                                               : NULL;
}

const char *label_accuracy(const struct profile *profile, struct arena *arena)
{
    const char *cause = why_rough(profile, arena);
    const char *rough = cause ? arena_printf(arena, "%s, so shares are rough", cause) : NULL;
    if (profile->lost <= profile->slots / LOST_PART)
        return rough;
    return arena_printf(arena, "%.0f%% of the time was not sampled%s%s",
                        percent_of((int64_t)profile->lost, (int64_t)profile->slots),
                        rough ? "; " : "", rough ?: "");
}
