/* Gets the sampler a processor when each tick is due, on a machine that has more threads ready to
 * run than processors. At its usual priority it would wait its turn behind them all, and so miss
 * most ticks, and it could lose its processor while it holds a thread. */
#ifndef LWPSTACK_SAMPLER_PRIORITY_H
#define LWPSTACK_SAMPLER_PRIORITY_H

#include "lwpstack/base.h"

/* Zero it at first. */
struct priority {
    bool is_raised;
    int64_t check_due;
};

/* Raises or restores the calling thread's priority, as the machine's load calls for. Tracers
 * inherit it. One that the user has chosen is left alone. */
void priority_update(struct priority *priority);
void priority_restore(struct priority *priority);

#endif
