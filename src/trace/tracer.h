/* What the files of `trace` share about the tracer. */
#ifndef LWPSTACK_TRACE_TRACER_H
#define LWPSTACK_TRACE_TRACER_H

#include <time.h>

#include "lwpstack/trace.h"

struct tracer {
    tracer_work *work;
    void *context;
    pid_t caller;
    timer_t watchdog;
    int64_t timeout, deadline;
    int seize_count;
    /* The connection to the watcher that traces the process being stopped, or -1. */
    int watcher_fd;
    uint32_t request_serial;
    bool finished;
    struct error *error;
};

/* Why PTRACE_SEIZE refused the thread, or NULL if it has gone. `*other_tracer` is who traces it, or
 * 0. */
struct error *stop_explain_seize_failure(struct target *target, struct lwp *lwp,
                                         pid_t *other_tracer);

/* Makes sure that the tracer reaps the threads that die while it holds them. */
void tracer_before_seizing(struct tracer *tracer);
/* The same for any other process that seizes threads. */
void tracer_set_reaping(bool enabled);

#endif
