/* Decides when each tick is due, and whether a slot that got no tick is only late or also lost.
 * struct tick in model_ticks.h explains slots and these two counts.
 *
 * This is arithmetic only: the caller reads the clock and sleeps. Times count from the start of
 * sampling. A tick clock owns nothing and needs no cleanup. */
#ifndef LWPSTACK_SAMPLER_TICK_CLOCK_H
#define LWPSTACK_SAMPLER_TICK_CLOCK_H

#include "lwpstack/base.h"

/* Zero it and set the first three fields. The first tick is then due at once. */
struct tick_clock {
    int64_t interval;
    bool jitter;            /* put each tick at a random point of its slot */
    unsigned short seed[3]; /* for erand48 */

    uint64_t slot; /* the slot of the current tick or, between ticks, of the next one */
    int64_t due;
    uint64_t late, lost;
    int64_t last_cost; /* the `cost` of the previous tick */
    int repeats;       /* how often the current slot's tick has been repeated */
};

/* Renumbers the slots by the new interval, and makes a tick due at once. */
void tick_clock_set_interval(struct tick_clock *tick_clock, int64_t interval, int64_t now);
/* Call this when a tick starts. It moves `slot` past any slots that were missed, and counts
 * them. */
void tick_clock_begin(struct tick_clock *tick_clock, int64_t now);
/* Call this before tick_clock_end for a tick that failed. If the interval is long and the slot has
 * repeats left, it makes another tick due soon in the same slot and returns true. The caller must
 * then skip tick_clock_end. */
bool tick_clock_repeat(struct tick_clock *tick_clock, int64_t now);
/* Ends the tick and schedules the next. `cost` is the part of the tick's duration that the target
 * caused, for example by having a stack that is slow to read. */
void tick_clock_end(struct tick_clock *tick_clock, int64_t cost);

#endif
