/* Stops and releases threads. Only work that runs in a tracer may stop a thread. If a watcher
 * traces the process, these functions ask the watcher to hold the thread instead. */
#ifndef LWPSTACK_TRACE_STOP_H
#define LWPSTACK_TRACE_STOP_H

#include "lwpstack/trace.h"

/* Asks the thread to stop and returns without waiting, or sets `gone`. Fails with ERROR_TRACED if a
 * process other than a watcher traces the thread, or if the watcher will not hold it. For a
 * postmortem target, this only copies the saved thread into `lwp`. */
struct error *stop_request(struct tracer *tracer, struct target *target, struct lwp *lwp);
/* Waits until the thread has stopped or exited, or until `deadline`. If the thread is found in
 * state D (uninterruptible sleep), the wait already ends at `deadline_if_stuck`. Once the thread
 * has stopped, it is LWP_STOPPED and its registers are filled in. */
void stop_await(struct tracer *tracer, struct target *target, struct lwp *lwp, int64_t deadline,
                int64_t deadline_if_stuck);
/* Releases the thread, and passes on any signal that the stop intercepted. If the thread is still
 * LWP_STOPPING afterwards, only the tracer's exit can release it, so the work must return at
 * once. */
void stop_release(struct tracer *tracer, struct lwp *lwp);
/* Sleeps before another attempt on a process that something else traces. Another profiler detaches
 * within milliseconds. The length is random, so that two that have collided do not collide
 * again. */
void stop_pause_before_retry(void);
/* Closes the connection to the watcher, if there is one. Call this after the last stop_release. */
void stop_finish(struct tracer *tracer);

/* Reads one word of the target's memory with ptrace, through libunwind-ptrace. The calling tracer
 * must itself have seized and stopped the thread. */
bool stop_peek_word(pid_t tid, remote_addr from, uint64_t *word);

/* Opens a process that a watcher holds at its crash, as a postmortem target. `*target` must be
 * closed even after an error. */
struct error *held_crash_open(struct tracer *tracer, const struct fatal_signal *fatal_signal,
                              struct target **target);

#endif
