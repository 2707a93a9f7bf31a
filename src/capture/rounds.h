/* What the rounds of a capture (capture.c) share with the stopping of their threads
 * (round_stops.c). */
#ifndef LWPSTACK_CAPTURE_ROUNDS_H
#define LWPSTACK_CAPTURE_ROUNDS_H

#include "stop_attempt.h"

/* The state of one call of capture_run. */
struct capture_rounds {
    struct tracer *tracer;
    struct capture *capture;
    struct target *target;
    struct interpreter *python;
    struct stop_policy policy;
    int current;          /* the number of the round, from 0 */
    int64_t timeout_left; /* how much longer, in all, the rounds may wait for stops */
    int64_t held_since;   /* when the first of the threads now held stopped, or 0 */
    int64_t held_waiting; /* how much of the time since then was spent waiting for stops */
    /* Some threads were released early; one of them held the GIL. */
    bool any_released, gil_holder_released;
};

static inline bool is_at_stage(const struct thread_capture *captured, unsigned stage)
{
    return captured->stage == stage && !captured->lwp.gone;
}

static inline bool any_at_stage(const struct capture *capture, unsigned stage)
{
    FOR_EACH (captured, &capture->threads) {
        if (is_at_stage(*captured, stage))
            return true;
    }
    return false;
}

/* Prepares to read the thread where it sleeps or, failing that, while it runs. */
void rounds_ready_without_stop(struct capture_rounds *rounds, struct thread_capture *captured);
/* Chooses how the thread is read, and begins to stop it if that is the choice. */
struct error *rounds_prepare_thread(struct capture_rounds *rounds, struct thread_capture *captured);
/* Waits until no attempt is under way, or until the threads that are held have waited too long. */
struct error *rounds_await_stops(struct capture_rounds *rounds);

#endif
