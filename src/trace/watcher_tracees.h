/* The threads that a watcher traces, and the holds on them. A hold keeps one thread stopped for a
 * client, or a whole process stopped at its crash. All of this runs in the watcher's process, and
 * none of it waits for a thread to stop. The sockets are left to watcher.c. */
#ifndef LWPSTACK_TRACE_WATCHER_TRACEES_H
#define LWPSTACK_TRACE_WATCHER_TRACEES_H

#include "lwpstack/trace_watcher.h"
#include "watcher_protocol.h"

/* To make an empty set, fill in the first three members, and zero the rest. */
struct tracee_set {
    bool follow_forks; /* also trace the children of traced processes */
    int event_fd;      /* the pipe to which each struct watcher_event is written */
    /* The PID of a thread that depends on the watcher (see the end of this file), or 0. It is in
     * memory that the parent can still read if the watcher is killed. */
    volatile pid_t *dependent;
    struct tracee *tracees; /* a hash table by TID */
    struct arena arena;
    LIST(struct crash_hold) crashes;
    size_t client_holds; /* how many threads are held for clients */
    unsigned events_handled, cut_calls;
    bool reported_race;           /* see WATCHER_SIGNAL_RACE */
    int64_t last_stop;            /* when a thread last stopped */
    int64_t next_call_deadline;   /* no repeated call times out before this; 0 before the first */
    bool closing, cuts_transfers; /* see the end of this file */
};

/* Seizes every thread of a process. Returns 0 or an errno value, which is ESRCH if the process has
 * exited. After any other error, `*failed_tid` is the thread that could not be seized, and
 * others may have been seized. The caller must then try again, or call tracee_set_detach. */
int tracee_set_attach(struct tracee_set *set, pid_t pid, pid_t *failed_tid);
/* Interrupts the threads of a process, and detaches each when it has stopped. */
void tracee_set_detach(struct tracee_set *set, pid_t pid);

enum tracee_set_state {
    TRACEE_SET_IDLE,  /* nothing is left to do until the next SIGCHLD */
    TRACEE_SET_BUSY,  /* more events may be pending, so call again without sleeping */
    TRACEE_SET_EMPTY, /* no thread is traced */
};

/* Handles the threads that have stopped or died. A stopped thread is resumed unless it is held. */
enum tracee_set_state tracee_set_handle_events(struct tracee_set *set);
/* Ends the holds and the repeated calls whose deadline has passed. Returns the next deadline, or
 * INT64_MAX. */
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

/* Closing. The watcher's exit releases every thread without waking it. But a thread that is doing
 * the rest of a transfer depends on the watcher to put its result right, and one in which signals
 * are blocked depends on it to unblock them. */

/* Releases the held crashes, reports no more of them, and from now on detaches each thread that
 * stops, unless a thread of its process depends on the watcher. */
void tracee_set_start_closing(struct tracee_set *set);
/* Whether any thread was interrupted and has not stopped yet, so that its call may need repair. */
bool tracee_set_awaits_stop(const struct tracee_set *set);
/* Makes each unfinished transfer return its count so far, so that the watcher can exit. */
void tracee_set_cut_transfers(struct tracee_set *set);

#endif
