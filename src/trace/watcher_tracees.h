/* The threads that a watcher traces, and the holds on them. A hold keeps one thread stopped for a
 * client, or a whole process stopped at its crash. All of this runs in the watcher's process, and
 * none of it waits for a thread to stop. The sockets are left to watcher.c. */
#ifndef LWPSTACK_TRACE_WATCHER_TRACEES_H
#define LWPSTACK_TRACE_WATCHER_TRACEES_H

#include "watcher_protocol.h"

/* To make an empty set, fill in `follow_forks` and `event_fd`, and zero the rest. */
struct tracee_set {
    bool follow_forks;      /* also trace the children of traced processes */
    int event_fd;           /* the pipe to which each crash is written, as a struct fatal_signal */
    struct tracee *tracees; /* a hash table by TID */
    struct arena arena;
    LIST(struct crash_hold) crashes;
    size_t client_holds; /* how many threads are held for clients */
    unsigned events_handled;
};

/* Seizes every thread of a process. Returns 0 or an errno value, which is ESRCH if the process has
 * exited. After any other error, `*failed_tid` is the thread that could not be seized. */
int tracee_set_attach(struct tracee_set *set, pid_t pid, pid_t *failed_tid);

enum tracee_set_state {
    TRACEE_SET_IDLE,  /* nothing is left to do until the next SIGCHLD */
    TRACEE_SET_BUSY,  /* more events may be pending, so call again without sleeping */
    TRACEE_SET_EMPTY, /* no thread is traced */
};

/* Handles the threads that have stopped or died. A stopped thread is resumed unless it is held. */
enum tracee_set_state tracee_set_handle_events(struct tracee_set *set);
/* Ends the holds whose deadline has passed. Returns the next deadline, or 0 if there is none. */
int64_t tracee_set_expire(struct tracee_set *set);
/* Delivers the fatal signal of a held crash. The other threads stay stopped until they die of it,
 * or until a short deadline. */
void tracee_set_release_crash(struct tracee_set *set, pid_t pid);

/* Holds for clients. `client` is any number above 0 that identifies one connection. */

/* Carries out one of the requests that any client may make. Fills in the reply's
 * registers, and returns its error code. */
int tracee_set_handle_hold_request(struct tracee_set *set, int client,
                                   const struct watcher_request *request,
                                   struct watcher_reply *reply);
/* Ends all of a client's holds. */
void tracee_set_release_client(struct tracee_set *set, int client);

#endif
