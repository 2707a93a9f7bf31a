/* Stops threads. This is the only folder that calls ptrace. */
#ifndef LWPSTACK_TRACE_H
#define LWPSTACK_TRACE_H

#include "lwpstack/target.h"

/* The tracer: a short-lived process that shares our memory and descriptors.
 *
 * Whatever holds a thread, or could block on the target, runs in it. Its exit releases every
 * thread, even one that never reached its stop. It finishes its work if lwpstack is killed or
 * suspended meanwhile. */

struct tracer;

typedef struct error *tracer_work(struct tracer *tracer, void *context);

/* Runs `work` in a new tracer and waits for it. The tracer is killed after `timeout`, which gives
 * ERROR_TIMEOUT; what `work` was changing may then only be freed. */
struct error *tracer_run(pid_t pid, int64_t timeout, tracer_work *work, void *context);

/* Starts the time limit afresh, for long work that is about to hold. 0 is none, for work that has
 * released all threads: the tracer then ends if lwpstack does. */
void tracer_set_timeout(struct tracer *tracer, int64_t timeout);

/* What a tracer may take on top of --timeout before it is killed. */
#define TRACER_EXTRA_TIME (2 * SECOND)

/* Holding threads. Only for work that runs in a tracer. */

/* Asks the thread to stop, or sets `gone`. */
struct error *stop_request(struct tracer *tracer, struct target *target, struct lwp *lwp);
/* Waits until the thread has stopped or gone, or until `deadline`. One that is found in state D
 * is waited for only until `deadline_if_stuck`. */
void stop_await(struct tracer *tracer, struct target *target, struct lwp *lwp, int64_t deadline,
                int64_t deadline_if_stuck);
/* Lets the thread go, with any signal that was due. If it stays LWP_STOPPING, only the tracer's
 * exit frees it, and that must follow at once. */
void stop_release(struct tracer *tracer, struct lwp *lwp);
/* Sleeps before another attempt on a process that has a tracer already. Another profiler lets go
 * within milliseconds. The time is random, so that two which have collided do not collide again. */
void stop_pause_before_retry(void);
/* After the last release. */
void stop_finish(struct tracer *tracer);

/* Reads one word of a process through libunwind-ptrace. The thread must be one that this tracer has
 * seized and stopped. */
bool stop_peek_word(pid_t tid, remote_addr from, uint64_t *word);

/* Opens a process that a watcher holds at its crash, as a still target. */
struct error *held_crash_open(struct tracer *tracer, const struct fatal_signal *fatal_signal,
                              struct target **target);

/* The watcher: a process of ours that stays attached to others, and passes their signals on. It
 * holds a process that is about to crash, and lends threads to any lwpstack that wants them. It
 * sends us SIGCHLD when it has news, and lets go of everything when we end. */

struct watcher;

/* With `follow_forks`, it also watches the processes that are born to those it watches. */
struct error *watcher_start(bool follow_forks, struct watcher **watcher);
void watcher_stop(struct watcher *watcher);
struct error *watcher_add(struct watcher *watcher, pid_t pid);
/* No more are added, so it ends with the last of them. */
void watcher_finish_adding(struct watcher *watcher);

enum watcher_event {
    WATCHER_QUIET,
    WATCHER_CRASH,
    WATCHER_FINISHED,
    WATCHER_LOST,
};

/* It does not wait. */
enum watcher_event watcher_read_event(struct watcher *watcher, struct fatal_signal *crash);
/* Lets a crash take its course. */
void watcher_release_crash(struct watcher *watcher, pid_t pid);

/* A tripwire notes that a thread has come to an address. It is a counter of the processor's, which
 * changes nothing in the target and ends with its descriptor. -1 where the kernel allows none. */
int hw_breakpoint_open(pid_t tid, remote_addr address);
bool hw_breakpoint_was_hit(int breakpoint_fd);

#endif
