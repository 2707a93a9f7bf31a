/* Stops threads and releases them, without harm to the target. This is the only folder that calls
 * ptrace. The caller decides which threads may be stopped, and reads them through target.h. */
#ifndef LWPSTACK_TRACE_H
#define LWPSTACK_TRACE_H

#include "lwpstack/target.h"

/* The tracer: a short-lived helper process that shares lwpstack's memory and file descriptors.
 *
 * Code that holds a thread, or that could block on the target, runs in a tracer. The tracer's exit
 * releases every thread, even one that never reached its stop. If lwpstack is killed or suspended
 * meanwhile, the tracer still finishes its work. */

struct tracer;

typedef struct error *tracer_work(struct tracer *tracer, void *context);

/* Runs `work` in a new tracer, waits for it, and returns its error. `pid` serves only for messages.
 * After `timeout`, unless that is 0, the tracer is killed and the result is ERROR_TIMEOUT. Any data
 * that `work` was changing may then be inconsistent, and may only be freed. */
struct error *tracer_run(pid_t pid, int64_t timeout, tracer_work *work, void *context);

/* Restarts the tracer's timeout. Long-running work calls this before it stops threads. A timeout of
 * 0 means none, and is for work that has released all threads: the tracer then dies if lwpstack
 * does. */
void tracer_set_timeout(struct tracer *tracer, int64_t timeout);

/* How much longer than --timeout a tracer may run before it is killed. */
#define TRACER_EXTRA_TIME (2 * SECOND)

/* Stopping threads. Only work that runs in a tracer may stop a thread. If a watcher traces the
 * process, these functions ask the watcher to hold the thread instead. */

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

/* The watcher: a long-lived helper process that stays attached to other processes and passes their
 * signals on. It holds a process that is about to crash. It also holds threads for its clients,
 * which are the tracers of any lwpstack that reads a watched process. It sends its parent SIGCHLD
 * when it has an event to report, and releases everything when its parent ends. */

struct watcher;

/* Forks a watcher. With `follow_forks`, it also watches the children that watched processes create.
 * `*watcher` must be passed to watcher_stop even after an error. */
struct error *watcher_start(bool follow_forks, struct watcher **watcher);
/* Ends the watcher, which releases all its processes, and frees the handle. Accepts NULL. */
void watcher_stop(struct watcher *watcher);
/* Has the watcher attach to every thread of a process. */
struct error *watcher_add(struct watcher *watcher, pid_t pid);
/* Tells the watcher that no more processes will be added, so that it exits after the last one. */
void watcher_finish_adding(struct watcher *watcher);

enum watcher_event {
    WATCHER_NO_EVENT, /* no event is pending */
    WATCHER_CRASH,    /* the watcher holds a process that has received a fatal signal */
    WATCHER_FINISHED, /* the watcher has exited, as no watched process is left */
    WATCHER_LOST,     /* the watcher has died unexpectedly */
};

/* Returns the next event without blocking. For WATCHER_CRASH, it fills in `*crash`. */
enum watcher_event watcher_read_event(struct watcher *watcher, struct fatal_signal *crash);
/* Delivers the fatal signal to a process that the watcher holds at its crash. */
void watcher_release_crash(struct watcher *watcher, pid_t pid);

/* Hardware breakpoints. One of these only records that a thread has reached an address. It is a
 * perf event, which changes nothing in the target and ends when its descriptor is closed. */

/* Returns a descriptor that the caller closes, or -1 if the kernel allows no breakpoint. */
int hw_breakpoint_open(pid_t tid, remote_addr address);
/* Also returns true if the breakpoint's count cannot be read. */
bool hw_breakpoint_was_hit(int breakpoint_fd);

#endif
