/* The tracer's state, and the helpers for seizing threads that the tracer and the watcher share. */
#ifndef LWPSTACK_TRACE_TRACER_H
#define LWPSTACK_TRACE_TRACER_H

#include <time.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/trace_stop.h"

struct tracer {
    tracer_work *work;
    void *context;
    pid_t caller; /* the PID of the process that waits for the tracer */
    struct watchdog watchdog;
    timer_t last_resort; /* kills the tracer if it still holds threads soon after `deadline` */
    int64_t timeout, deadline; /* both are 0 if there is no timeout */
    int seize_count; /* how many threads it has tried to seize since the timeout was last set */
    /* The connection to the watcher that traces the process being stopped, or -1. */
    int watcher_fd;
    uint32_t request_serial; /* the serial number of the last request to the watcher */
    bool uses_ancestor;      /* it has had the ancestor thread attach to a thread */
    bool finished;           /* the tracer ran to its end, and was not killed */
    struct error *error;
};

/* Returns an error that says why PTRACE_SEIZE failed, or NULL if the thread has exited. Sets
 * `*other_tracer` to the thread's TracerPid, which is 0 if nothing traces it. */
struct error *stop_explain_seize_failure(struct target *target, struct lwp *lwp,
                                         pid_t *other_tracer);

/* Must be called before a thread is seized. From then until the timeout is next set, the tracer
 * counts as holding threads. This also starts the reaping timer when that is needed. */
void tracer_before_seizing(struct tracer *tracer);
/* Starts or stops a SIGALRM timer that reaps dead tracees, without which PTRACE_SEIZE can deadlock
 * with an exec in the target. The watcher calls this directly. */
void tracer_set_reaping(bool enabled);

/* tracer_wait.c */

/* Waits for the tracer to exit, and stores its wait status. `running` is a futex word that the
 * kernel clears at that exit. With `gives_up`, this returns false once the tracer is long past its
 * deadline and still alive. */
bool tracer_await(pid_t pid, _Atomic int *running, struct watchdog *watchdog, bool gives_up,
                  int *status);
/* Sleeps while `*word` is `value`, for at most `timeout`. */
void futex_wait_keeping_errno(_Atomic int *word, int value, int64_t timeout);

#endif
