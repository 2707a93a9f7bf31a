/* Asks the kernel for the stops and exits of traced threads, without collecting them where it can.
 * A signal that a thread has stopped for is then delivered even if its tracer is killed. */
#ifndef LWPSTACK_TRACE_WAIT_EVENTS_H
#define LWPSTACK_TRACE_WAIT_EVENTS_H

#include <signal.h>

#include "lwpstack/base.h"

/* Looks for an event of the thread `tid`, or with 0 of any. `info->si_pid` is 0 if there is none.
 * Returns false if there is no such tracee. */
bool wait_events_peek(pid_t tid, siginfo_t *info);
/* Collects the stop that wait_events_peek has reported, so that it is not reported again. */
void wait_events_collect_stop(pid_t tid);
/* Reaps the tracees that have died. It may be called in a signal handler. */
void wait_events_reap(void);
/* Drops the events that an earlier tracer has left. */
void wait_events_forget(void);

#endif
