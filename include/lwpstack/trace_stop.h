/* Stops and releases threads. Only work that runs in a tracer may stop a thread. If a watcher
 * traces the process, these functions ask the watcher to hold the thread instead. */
#ifndef LWPSTACK_TRACE_STOP_H
#define LWPSTACK_TRACE_STOP_H

#include "lwpstack/trace.h"

/* Attaches to the thread, so that it is held when it next stops, or sets `gone`. The thread is then
 * LWP_STOPPING, and this may be called again. `perf_fd`, or -1, is the perf event whose signal is
 * to stop the thread. That signal is not delivered. Fails with ERROR_TRACED if a process other than
 * a watcher traces the thread, or if the watcher will not hold it. */
struct error *stop_attach(struct tracer *tracer, struct target *target, struct lwp *lwp,
                          int perf_fd);
/* Makes an attached thread stop, wherever it is. That can cut a system call short. */
void stop_interrupt(struct tracer *tracer, struct lwp *lwp);
/* Attaches to the thread and interrupts it. For a postmortem target, this only copies the saved
 * thread into `lwp`. */
struct error *stop_request(struct tracer *tracer, struct target *target, struct lwp *lwp);
/* Returns whether an attached thread has stopped, without waiting. If so, it is now LWP_STOPPED and
 * its registers are filled in. If a watcher has let the thread go, it is now LWP_NOT_HELD. */
bool stop_poll(struct tracer *tracer, struct target *target, struct lwp *lwp);
/* Returns the present state letter of an attached thread, and sets `gone` if it has exited. */
char stop_check_state(struct target *target, struct lwp *lwp);
/* Sleeps for at most `timeout`, and less if an attached thread stops or a perf timer fires. */
void stop_sleep(struct tracer *tracer, int64_t timeout);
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
/* The kernel shows a watched thread in state t even if job control has stopped it. This asks the
 * watcher, and changes the state to T if so. */
void stop_check_group_stop(struct tracer *tracer, struct lwp *lwp);

/* Reads one word of the target's memory with ptrace, through libunwind-ptrace. The calling tracer
 * must itself have seized and stopped the thread. */
bool stop_peek_word(pid_t tid, remote_addr from, uint64_t *word);

/* Opens a process that a watcher holds at its crash, as a postmortem target. `*target` must be
 * closed even after an error. */
struct error *held_crash_open(struct tracer *tracer, const struct fatal_signal *fatal_signal,
                              struct target **target);

#endif
