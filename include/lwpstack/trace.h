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

/* Runs `work` in a new tracer and waits for it. The tracer is killed after `limit`, which gives
 * ERROR_TIMEOUT; what `work` was changing may then only be freed. */
struct error *tracer_run(pid_t pid, int64_t limit, tracer_work *work, void *context);

/* Starts the time limit afresh, for long work that is about to hold. 0 is none, for work that has
 * released all threads: the tracer then ends if lwpstack does. */
void tracer_set_limit(struct tracer *tracer, int64_t limit);

/* What a tracer may take on top of --timeout before it is killed. */
#define HOLD_ALLOWANCE (2 * SECOND)

/* Holding threads. Only for work that runs in a tracer. */

/* Asks the thread to stop, or sets `gone`. */
struct error *hold_request(struct tracer *tracer, struct target *target, struct lwp *lwp);
/* Waits until the thread has stopped or gone, or until `deadline`. One that is found in state D
 * is waited for only until `deadline_if_stuck`. */
void hold_await(struct tracer *tracer, struct target *target, struct lwp *lwp, int64_t deadline,
                int64_t deadline_if_stuck);
/* Lets the thread go, with any signal that was due. If it stays LWP_STOPPING, only the tracer's
 * exit frees it, and that must follow at once. */
void hold_release(struct tracer *tracer, struct lwp *lwp);
/* After the last release. */
void hold_finish(struct tracer *tracer);

/* Reads one word of a process through libunwind-ptrace. The thread must be one that this tracer has
 * seized and stopped. */
bool hold_peek_word(pid_t tid, remote_addr from, uint64_t *word);

/* Opens a process that a watcher holds at its crash, as a still target. */
struct error *held_crash_open(struct tracer *tracer, const struct fatality *fatality,
                              struct target **target);

/* The watcher: a process of ours that stays attached to others, and passes their signals on. It
 * holds a process that is about to crash, and lends threads to any lwpstack that wants them. It
 * sends us SIGCHLD when it has news, and lets go of everything when we end. */

struct watcher;

/* With `descendants`, it also watches the processes that are born to those it watches. */
struct error *watcher_start(bool descendants, struct watcher **watcher);
void watcher_stop(struct watcher *watcher);
struct error *watcher_add(struct watcher *watcher, pid_t pid);
/* No more are added, so it ends with the last of them. */
void watcher_seal(struct watcher *watcher);

enum watcher_news {
    WATCHER_QUIET,
    WATCHER_CRASH,
    WATCHER_FINISHED,
    WATCHER_LOST,
};

/* It does not wait. */
enum watcher_news watcher_read_news(struct watcher *watcher, struct fatality *crash);
/* Lets a crash take its course. */
void watcher_let_die(struct watcher *watcher, pid_t pid);

/* A tripwire notes that a thread has come to an address. It is a counter of the processor's, which
 * changes nothing in the target and ends with its descriptor. -1 where the kernel allows none. */
int tripwire_open(pid_t tid, remote_addr address);
bool tripwire_is_tripped(int tripwire);

#endif
