#include "tick_clock.h"

#include <stdlib.h>

/* What a busy machine may keep us waiting. */
#define SCHEDULING_DELAY (20 * MILLISECOND)
#define REPEAT_AFTER (5 * MILLISECOND)
#define MAX_REPEATS 10

void metronome_set_interval(struct metronome *metronome, int64_t interval, int64_t now)
{
    metronome->interval = interval;
    metronome->slot = (uint64_t)(now / interval);
    metronome->due = now;
}

void metronome_begin(struct metronome *metronome, int64_t now)
{
    /* A tick that is due at the very end of its slot still gets it. */
    uint64_t current = (uint64_t)(now / metronome->interval);
    if (current <= metronome->slot + 1)
        return;
    uint64_t missed = current - metronome->slot;
    metronome->slot = current;
    metronome->late += missed;
    /* A stack that is slow to read, or a phase that keeps the processors busy, causes its own gaps.
     * They count for the sample before them, or it would weigh too little. A longer gap has another
     * cause, like lwpstack being suspended, and one sample must not stand for it. */
    if ((int64_t)(missed - 1) * metronome->interval > metronome->last_cost + SCHEDULING_DELAY)
        metronome->lost += missed;
}

bool metronome_repeat(struct metronome *metronome, int64_t now)
{
    if (metronome->interval < REPEAT_AFTER * MAX_REPEATS || ++metronome->repeats > MAX_REPEATS)
        return false;
    metronome->due = now + REPEAT_AFTER;
    return true;
}

void metronome_end(struct metronome *metronome, int64_t cost)
{
    double within = metronome->jitter ? erand48(metronome->seed) : 0;
    metronome->last_cost = cost;
    metronome->repeats = 0;
    metronome->due = (int64_t)++metronome->slot * metronome->interval +
                     (int64_t)(within * (double)metronome->interval);
}
