/* Samples a thread that stays in long native calls, with no stop. A perf timer copies its registers
 * and stack about once in each tick, and the tick reads its Python frames from memory. */
#ifndef LWPSTACK_CAPTURE_LONG_CALLS_H
#define LWPSTACK_CAPTURE_LONG_CALLS_H

#include "lwpstack/capture.h"

/* What is kept for one thread. Zeroed, the thread has not been seen in a native call. */
struct long_call {
    uint64_t python_hash; /* of its Python frames when it was last seen running */
    int streak;           /* how often in a row it has been seen in a native call from those */
    struct perf_timer timer;
    int64_t interval; /* that of the ticks, for which the timer was opened */
    int64_t used_at;  /* when a tick last took its stack from the timer, or opened that */
    /* The thread's CPU time when the timer last had a new sample. */
    int64_t sampled_cpu_time;
};

/* Completes each pending thread of a tick that its timer has a sample for. No thread may be held.
 */
void long_calls_sample(struct capture *capture);
/* Takes in the other threads' unwound stacks, and starts or ends their timers. */
void long_calls_learn(struct capture *capture);

#endif
