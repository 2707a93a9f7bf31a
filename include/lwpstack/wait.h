/* Finds out what each thread of a process waits for, and who can end that wait (its owners).
 *
 * This happens after the stacks were captured, and stops no thread. There are two passes: the wait
 * scan describes each wait, and the confirmation checks that it has lasted. Both make reads that
 * can block, so they must run in a tracer; capture/wait_passes.c sees to that. Finding deadlocks
 * among the waits is left to diagnose.h. */
#ifndef LWPSTACK_WAIT_H
#define LWPSTACK_WAIT_H

#include "lwpstack/python_tasks.h"
#include "lwpstack/target_activity.h"

/* One thread, which may or may not turn out to be waiting. */
struct waiter {
    /* Set by the caller. */
    const struct thread *thread;
    struct lwp lwp;               /* as it was when `thread` was captured */
    const struct pystack *python; /* its Python frames from then, or NULL if they have been freed */
    bool in_syscall;              /* the frames of `thread` are those of the syscall in `lwp` */
    int64_t sleep_length;         /* from wait_read_sleep_length, or 0 */
    struct last_run last_run;     /* from before the capture stopped the thread, if it did */

    /* Set by waits_scan. */
    struct wait *wait; /* NULL if the thread was not waiting */
    /* The scan found the thread still asleep where it was captured. Only then does the wait have
     * what must be read from the process's memory: a name, an owner, a timeout's length. */
    bool still_blocked;
    bool awaits_gil;
    bool bystander, keeps_gil;    /* as in struct thread */
    const counter_list *counters; /* as in struct thread */
    const number_list *group;
    bool linked;            /* waits_link has looked for the holder of its lock */
    struct lwp sleep_state; /* as the scan found it, for lwp_has_run to compare with */
};

typedef LIST(struct waiter) waiter_list;

/* The process that both passes work on. The caller sets every field but the last two. */
struct wait_context {
    struct target *target;
    struct modules *modules;
    struct interpreter *python; /* or NULL */
    struct process process;     /* as it was captured */
    int64_t resleep_timeout;    /* the longest wait for released threads to fall asleep again */
    waiter_list waiters;        /* all threads of the process */
    struct pytasks *tasks;      /* what was read of the tasks of `process` */
    /* No other rank is read, so no finding needs the slow search for data under way. The process
     * then counts as one that may be sending. */
    bool is_alone;
    bool confirms_tasks; /* the confirmation reads them again, which takes time */
    /* Processes can share one cache, but the confirmation needs another than the scan had. */
    struct host_cache *host_cache;
    struct arena *arena;     /* holds the waits */
    bool sending;            /* set by waits_scan, as in struct world */
    struct wait *task_waits; /* set by waits_scan: one for each task of `process` */
};

/* Returns the length of the relative nanosleep that the thread is in, or 0. Call it before stopping
 * the thread, since a stop can overwrite the length with the time that is left. */
int64_t wait_read_sleep_length(struct target *target, const struct lwp *lwp);

/* The wait scan: fills in the second half of each struct waiter. */
void waits_scan(struct wait_context *context);

typedef LIST(struct wait_context *) wait_context_list;

/* Whether a thread waits for a lock of multiprocessing, whose holder can be in any process. */
bool waits_need_link(const wait_context_list *contexts);
/* Finds the holders of those locks among the scanned processes. A second call, which must come
 * before the confirmation, keeps only the results that it finds again. */
void waits_link(const wait_context_list *contexts);

/* The confirmation: sets `confirmed` on each wait that has lasted since the scan, with the same
 * owners. A cycle of confirmed waits existed at one moment, provided that every process in it was
 * scanned before any was confirmed. */
void waits_confirm(struct wait_context *context);

/* Whether every thread of the process sleeps in a syscall that can be part of a deadlock. It reads
 * only /proc, and so is a cheap test of whether a neighbour is worth dumping. */
bool waits_may_be_stuck(pid_t pid);

#endif
