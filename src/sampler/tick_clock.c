/* Schedules ticks and counts the missed slots. See tick_clock.h. */
#include "tick_clock.h"

#include <stdlib.h>

/* How long a busy machine may be expected to keep the sampler waiting for a CPU. */
#define MAX_SCHEDULING_DELAY (20 * MILLISECOND)
#define REPEAT_DELAY (5 * MILLISECOND)
#define MAX_REPEATS 10

void tick_clock_set_interval(struct tick_clock *tick_clock, int64_t interval, int64_t now)
{
    tick_clock->interval = interval;
    tick_clock->slot = (uint64_t)(now / interval);
    tick_clock->due = now;
}

void tick_clock_begin(struct tick_clock *tick_clock, int64_t now)
{
    /* A tick that is due at the very end of its slot starts in the next one, but keeps its slot. */
    uint64_t current = (uint64_t)(now / tick_clock->interval);
    if (current <= tick_clock->slot + 1)
        return;
    uint64_t missed = current - tick_clock->slot;
    tick_clock->slot = current;
    tick_clock->late += missed;
    /* The target causes some gaps itself, with a stack that is slow to read or a phase that keeps
     * the CPUs busy. Such a gap counts for the sample before it, or that sample would get too
     * little time. A longer gap has another cause, such as lwpstack being suspended, and counts for
     * no sample. */
    if ((int64_t)(missed - 1) * tick_clock->interval > tick_clock->last_cost + MAX_SCHEDULING_DELAY)
        tick_clock->lost += missed;
}

bool tick_clock_repeat(struct tick_clock *tick_clock, int64_t now)
{
    if (tick_clock->interval < REPEAT_DELAY * MAX_REPEATS)
        return false;
    tick_clock->repeats++;
    if (tick_clock->repeats > MAX_REPEATS)
        return false;
    tick_clock->due = now + REPEAT_DELAY;
    return true;
}

void tick_clock_end(struct tick_clock *tick_clock, int64_t cost)
{
    double fraction = tick_clock->jitter ? erand48(tick_clock->seed) : 0;
    tick_clock->last_cost = cost;
    tick_clock->repeats = 0;
    tick_clock->slot++;
    tick_clock->due = (int64_t)tick_clock->slot * tick_clock->interval +
                      (int64_t)(fraction * (double)tick_clock->interval);
}
