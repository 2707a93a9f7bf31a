/* The watcher: a long-lived helper process that stays attached to other processes and passes their
 * signals on. It holds a process that is about to crash. It also holds threads for its clients,
 * which are the tracers of any lwpstack that reads a watched process. It sends its parent SIGCHLD
 * when it has an event to report, and releases everything when its parent ends. */
#ifndef LWPSTACK_TRACE_WATCHER_H
#define LWPSTACK_TRACE_WATCHER_H

#include "lwpstack/target.h"

struct watcher;

/* Forks a watcher. With `follow_forks`, it also watches the children that watched processes create.
 * `*watcher` must be passed to watcher_stop even after an error. */
struct error *watcher_start(bool follow_forks, struct watcher **watcher);

/* Ends the watcher, which releases all its processes, and frees the handle. Accepts NULL. Returns
 * the watcher's PID if it stays behind to finish a system call, and otherwise 0. It then exits
 * after that call. SIGTERM makes it exit sooner, and the call then returns a short count. */
pid_t watcher_stop(struct watcher *watcher);
/* Checks that a process can be read, and has the watcher attach to all its threads or to none. With
 * a NULL `watcher`, it only checks. */
struct error *watcher_add(struct watcher *watcher, pid_t pid);
/* Tells the watcher that no more processes will be added, so that it exits after the last one. */
void watcher_finish_adding(struct watcher *watcher);

enum watcher_event_kind {
    WATCHER_NO_EVENT, /* no event is pending */
    WATCHER_CRASH,    /* the watcher holds a process that has received a fatal signal */
    WATCHER_CUT_CALL, /* being traced has cut a system call, which could not be repaired */
    /* Ignored signals come so fast that a call may be cut without the watcher seeing it. This is
     * reported only once. */
    WATCHER_SIGNAL_RACE,
    WATCHER_FINISHED, /* the watcher has exited, as no watched process is left */
    WATCHER_LOST,     /* the watcher has died unexpectedly */
};

struct watcher_event {
    enum watcher_event_kind kind;
    struct fatal_signal crash; /* for WATCHER_CRASH */
    /* The process that the event is about, unless it is a crash. For WATCHER_LOST, it is one whose
     * call the watcher was finishing, or 0. */
    pid_t pid;
    long syscall;   /* for WATCHER_CUT_CALL: the call's number */
    int64_t result; /* and what it returned, which is a count or -EINTR */
};

/* Returns the next event without blocking. */
struct watcher_event watcher_read_event(struct watcher *watcher);
/* Delivers the fatal signal to a process that the watcher holds at its crash. */
void watcher_release_crash(struct watcher *watcher, pid_t pid);

/* Whether the kernel shows enough of an interrupted call for it to be repeated (registers.c). If
 * not, a watcher would harm its processes. */
bool watcher_can_repair_calls(void);

#endif
