/* Gets the sampler a processor when each tick is due, on a machine that has more threads ready to
 * run than processors. At its usual priority it would wait its turn behind them all, and so miss
 * most ticks, and it could lose its processor while it holds a thread.
 *
 * The same goes for a thread that works in short bursts on the sampler's processor. The scheduler
 * would let each burst end first, and so the thread would always be found asleep. */
#ifndef LWPSTACK_SAMPLER_PRIORITY_H
#define LWPSTACK_SAMPLER_PRIORITY_H

#include "lwpstack/base.h"

enum priority_level {
    PRIORITY_USUAL,
    PRIORITY_SHORT_TURNS,
    PRIORITY_RAISED, /* short turns, and a lower nice value */
};

/* Zero it at first. */
struct priority {
    enum priority_level level;
    bool is_machine_full;
    int64_t check_due;
};

/* Raises or restores the calling thread's priority, as the load and the job call for. Tracers
 * inherit it. One that the user has chosen is left alone. */
void priority_update(struct priority *priority, bool has_bursts);
void priority_restore(struct priority *priority);

#endif
