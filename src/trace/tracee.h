/* A tracee is one thread that the watcher traces. This header has what the three files behind
 * watcher_tracees.h share, and nothing else includes it. */
#ifndef LWPSTACK_TRACE_TRACEE_H
#define LWPSTACK_TRACE_TRACEE_H

#include <uthash.h>

#include "call_repair.h"
#include "running_handlers.h"
#include "watcher_tracees.h"

/* The longest time that a crash, or a thread for a client, is held. */
#define HOLD_TIMEOUT (30 * SECOND)

struct tracee {
    pid_t tid, pid;               /* `pid` is 0 until a new thread's first stop */
    bool stopped, by_job_control; /* `by_job_control` means that the stop is a group-stop */
    bool interrupted;        /* PTRACE_INTERRUPT was sent, and the thread has not stopped since */
    bool maybe_woken;        /* it was interrupted by interrupt_woken_threads */
    bool unwanted;           /* it is detached at the first stop where that does no harm */
    bool dependent;          /* see call_repair_needs_watcher */
    int signal;              /* the signal to deliver when the thread is resumed, or 0 */
    struct regset registers; /* the program's own, as they were at the last stop */
    struct call_repair repair;
    struct running_handlers handlers;
    struct signal_info handled[MAX_HANDLED_SIGNALS]; /* see struct fatal_signal */
    int client;            /* the client that the thread is held for, or 0 */
    int64_t hold_deadline; /* when that hold expires */
    int perf_fd;           /* during that hold: see struct watcher_request; -1 if there is none */
    UT_hash_handle hh;
};

/* A process that is kept stopped because one of its threads has received a fatal signal. */
struct crash_hold {
    pid_t pid, tid; /* `tid` is the crashing thread, and 0 once that has been released */
    int64_t deadline;
};

/* watcher_tracees.c: stopping and resuming. */

/* Returns NULL if the thread is not traced. */
struct tracee *tracee_find(const struct tracee_set *set, pid_t tid);
/* Frees the entry of a thread that has exited or was detached. Accepts NULL. */
void tracee_remove(struct tracee_set *set, struct tracee *tracee);
/* Makes the thread stop, unless it is stopped. */
void tracee_interrupt(struct tracee *tracee);
/* Resumes a stopped thread, unless it is held. If the thread is detached instead, this frees it. */
void tracee_resume(struct tracee_set *set, struct tracee *tracee);
/* Sends an event to the watcher's parent. Returns false if the parent cannot be told. */
bool tracee_set_report(const struct tracee_set *set, const struct watcher_event *event);

/* watcher_crashes.c: holds on crashed processes. */

/* Returns NULL if the process is not held for a crash. */
struct crash_hold *crash_hold_find(const struct tracee_set *set, pid_t pid);
/* If the thread has stopped for a crash signal, records the signal if it has a handler, or holds
 * the process if the signal will kill it. */
void crash_hold_if_fatal(struct tracee_set *set, struct tracee *tracee);
/* Ends the crash holds whose time is up. Returns the next deadline, or INT64_MAX. */
int64_t crash_holds_expire(struct tracee_set *set, int64_t now);

/* watcher_clients.c: holds for clients. */

/* Ends the client holds whose time is up, and resumes every stopped thread that has no hold.
 * Returns the next deadline, or INT64_MAX. */
int64_t client_holds_expire(struct tracee_set *set, int64_t now);

#endif
