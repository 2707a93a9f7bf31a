/* What is kept about stopping the threads of one inferior, from one capture to the next: what each
 * thread has been seen to do, and the perf events on it. */
#ifndef LWPSTACK_CAPTURE_STOP_HISTORY_H
#define LWPSTACK_CAPTURE_STOP_HISTORY_H

#include <uthash.h>

#include "long_calls.h"
#include "lwpstack/base_address_table.h"
#include "lwpstack/capture.h"
#include "stop_risk.h"

/* How far an attempt to stop a thread has got. See stop_attempt.c. */
enum attempt_phase {
    PHASE_FAILED,       /* it could not begin, and the thread is to be judged again */
    PHASE_LOCATING,     /* a timer is to show whether the thread is in a system call */
    PHASE_PROBING,      /* a timer is to show that the thread gets to user mode */
    PHASE_AWAIT_RETURN, /* a breakpoint is to stop the thread when its system call returns */
    PHASE_AWAIT_TIMER,  /* a timer is to stop the thread */
    PHASE_INTERRUPTED,
};

struct stop_attempt {
    enum attempt_phase phase;
    bool thread_is_fragile; /* it has lately been in calls that a stop would cut short */
    int signal;             /* the signal that is to stop it */
    uint64_t sleeps;        /* from struct lwp_signals, before the probe */
    uint64_t preemptions;   /* likewise */
    int quiet_probes;       /* how many probes in a row have passed with no sleep */
    int64_t phase_start, next_check;
    int64_t cpu_time;  /* the timer's reading at the first check of this phase, or -1 */
    int64_t last_poll; /* when the thread was last known not to have stopped */
};

struct thread_history {
    pid_t tid;
    struct stop_risk risk;
    struct call_sites *sites;      /* NULL until it is needed */
    enum stop_effect sleep_effect; /* for the call that it slept in when it was last seen */
    bool has_run, had_children;    /* it has been seen running; it has been seen with children */
    bool must_be_childless;        /* it was judged safe to attach to only as it had no child */

    uint64_t stops;       /* how often lwpstack has stopped it */
    uint64_t call_misses; /* how often in a row PHASE_LOCATING has found it in no system call */

    bool burst_missed; /* it has fallen asleep while a tick was stopping it */

    uint64_t unusable_signals; /* those that it has been seen to block, or to wait for */
    int64_t mask_checked;      /* when its own signal mask was last read, or 0 */
    /* Until this time, no perf event is used to stop it, since that was not possible. */
    int64_t no_perf_until;
    int64_t late_stop_delay; /* the delay that its last late stop caused; see stop_attempt.c */
    struct perf_timer user_timer, any_timer;
    /* For perf_stack.c. Its samples lie in the timer's buffer. */
    struct perf_timer stack_timer;
    int breakpoint_fds[4]; /* hardware breakpoints and watchpoints, or -1 */
    struct stop_attempt attempt;
    struct long_call long_call;
    UT_hash_handle hh;
};

struct stop_history {
    struct thread_history *threads;
    /* The process's CPU time when it was opened, or after lwpstack last woke its threads. */
    int64_t cpu_time;
    bool active; /* one of its threads has run of its own accord since it was opened */
    /* When a thread was last seen asleep in a call that a stop would spoil, or 0: any thread, and
     * one other than the main thread. These outlast the threads' own histories. */
    int64_t fragile_sleep_seen, fragile_worker_seen;
    /* The latest result of target_children_faults, and the process's CPU time when that value was
     * first read. */
    uint64_t children_faults;
    int64_t cpu_time_at_reaping;
    /* For long_calls.c: hashes of Python frames together with the native calls that they made. */
    struct address_table known_pairs;
    struct arena pair_arena;
    bool lacks_totals; /* it was captured while idle, with no need to read its threads' totals */
    bool has_perf;     /* an earlier capture found that perf events are allowed */
};

struct stop_history *stop_history_new(struct target *target);
/* Accepts NULL. */
void stop_history_free(struct stop_history *history);
/* Returns the thread's history, which is new if it had none. */
struct thread_history *stop_history_of(struct stop_history *history, pid_t tid);
void stop_history_forget(struct stop_history *history, pid_t tid);
/* Ends all that the perf events are doing to stop one thread, or every thread. */
void thread_history_disarm(struct thread_history *thread);
void stop_history_disarm(struct stop_history *history);

#endif
