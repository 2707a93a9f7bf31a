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

#endif
