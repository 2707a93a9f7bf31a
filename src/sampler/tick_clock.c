#include "tick_clock.h"

#include <stdlib.h>

/* What a busy machine may keep us waiting. */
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
    /* A tick that is due at the very end of its slot still gets it. */
    uint64_t current = (uint64_t)(now / tick_clock->interval);
    if (current <= tick_clock->slot + 1)
        return;
    uint64_t missed = current - tick_clock->slot;
    tick_clock->slot = current;
    tick_clock->late += missed;
    /* A stack that is slow to read, or a phase that keeps the processors busy, causes its own gaps.
     * They count for the sample before them, or it would weigh too little. A longer gap has another
     * cause, like lwpstack being suspended, and one sample must not stand for it. */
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
