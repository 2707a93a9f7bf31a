/* The threads that a watcher traces. All of this runs in the watcher's process, and never blocks.
 */
#ifndef LWPSTACK_TRACE_WATCHER_TRACEES_H
#define LWPSTACK_TRACE_WATCHER_TRACEES_H

#include "watcher_protocol.h"

/* Zeroed but for the first two, it is empty. */
struct tracee_set {
    bool follow_forks;
    int event_fd; /* where each crash is written, as a struct fatality */
    struct tracee *tracees;
    struct arena arena;
    LIST(struct crash_hold) crashes;
    size_t client_holds;
    unsigned events_handled;
};

/* 0, or a value of errno and the thread that it is about. */
int tracee_set_attach(struct tracee_set *set, pid_t pid, pid_t *failed_tid);

enum tracee_set_state {
    TRACEE_SET_IDLE,
    TRACEE_SET_BUSY, /* there may be more to do at once */
    TRACEE_SET_EMPTY,
};

/* Sees to the threads that have stopped or died. */
enum tracee_set_state tracee_set_handle_events(struct tracee_set *set);
/* Ends the holds whose time is up, and returns when the next one's will be, or 0. */
int64_t tracee_set_expire(struct tracee_set *set);
void tracee_set_release_crash(struct tracee_set *set, pid_t pid);

/* Loans. A borrower is any number above 0. */
int tracee_set_handle_hold_request(struct tracee_set *set, int client,
                                   const struct watcher_request *request,
                                   struct watcher_reply *reply);
void tracee_set_release_client(struct tracee_set *set, int client);

#endif
