/* The tracer's state, and the helpers for seizing threads that the tracer and the watcher share. */
#ifndef LWPSTACK_TRACE_TRACER_H
#define LWPSTACK_TRACE_TRACER_H

#include <time.h>

#include "lwpstack/trace_stop.h"

struct tracer {
    tracer_work *work;
    void *context;
    pid_t caller;              /* lwpstack's PID */
    timer_t watchdog;          /* kills the tracer at `deadline` */
    int64_t timeout, deadline; /* both are 0 if there is no timeout */
    int seize_count; /* how many threads it has tried to seize since the timeout was last set */
    /* The connection to the watcher that traces the process being stopped, or -1. */
    int watcher_fd;
    uint32_t request_serial; /* the serial number of the last request to the watcher */
    bool finished;           /* the tracer ran to its end, and was not killed */
    struct error *error;
};

/* Returns an error that says why PTRACE_SEIZE failed, or NULL if the thread has exited. Sets
 * `*other_tracer` to the thread's TracerPid, which is 0 if nothing traces it. */
struct error *stop_explain_seize_failure(struct target *target, struct lwp *lwp,
                                         pid_t *other_tracer);

/* Must be called before a thread is seized. It starts the reaping timer when that is needed. */
void tracer_before_seizing(struct tracer *tracer);
/* Starts or stops a SIGALRM timer that reaps dead tracees, without which PTRACE_SEIZE can deadlock
 * with an exec in the target. The watcher calls this directly. */
void tracer_set_reaping(bool enabled);

#endif
