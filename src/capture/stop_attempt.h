/* Stops one thread by the method that the policy has chosen. Nothing here waits, so that attempts
 * on many threads can be under way at once. */
#ifndef LWPSTACK_CAPTURE_STOP_ATTEMPT_H
#define LWPSTACK_CAPTURE_STOP_ATTEMPT_H

#include "stop_policy.h"

/* After the last two, the thread may still be attached. */
enum attempt_result {
    ATTEMPT_WAITING,
    ATTEMPT_STOPPED,
    ATTEMPT_RETRY,   /* the method does not fit, as when the thread has fallen asleep */
    ATTEMPT_GAVE_UP, /* the thread has exited, stays in the kernel, or did not stop in time */
};

struct attempt_status {
    enum attempt_result result;
    /* While waiting, when the next poll is due at the latest. After a stop, the earliest time at
     * which that can have come. */
    int64_t time;
};

/* `lwp` must be as the policy has just seen it. */
struct error *stop_attempt_begin(struct tracer *tracer, struct capture *capture, struct lwp *lwp,
                                 enum stop_method method);
/* For a thread that lwp_read_sleep_and_runs has just found asleep. One that works in short bursts
 * never stays awake for the probes, so its signal mask is checked in its sleep instead. */
void stop_attempt_learn_mask(struct capture *capture, struct lwp *lwp);
/* Takes the attempt a step further. Any result but ATTEMPT_WAITING ends it. */
struct error *stop_attempt_poll(struct tracer *tracer, struct capture *capture, struct lwp *lwp,
                                int64_t deadline, struct attempt_status *status);

#endif
