/* When ticks are due, and what a slot that gets none counts for. Times are since the start. */
#ifndef LWPSTACK_SAMPLER_TICK_CLOCK_H
#define LWPSTACK_SAMPLER_TICK_CLOCK_H

#include "lwpstack/base.h"

/* Zeroed and given its first three fields, it has a tick due at once. */
struct tick_clock {
    int64_t interval;
    bool jitter;
    unsigned short seed[3];

    uint64_t slot; /* of the next tick */
    int64_t due;
    uint64_t late, lost;
    int64_t last_cost;
    int repeats; /* of the current slot */
};

void tick_clock_set_interval(struct tick_clock *tick_clock, int64_t interval, int64_t now);
/* A tick starts: moves `slot` past those that were missed. */
void tick_clock_begin(struct tick_clock *tick_clock, int64_t now);
/* Instead of ending a tick that failed: has the slot tried again soon, if it is a long one. */
bool tick_clock_repeat(struct tick_clock *tick_clock, int64_t now);
/* `cost` is the time that the tick took because of what the target was doing. */
void tick_clock_end(struct tick_clock *tick_clock, int64_t cost);

#endif
