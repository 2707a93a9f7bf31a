/* The facts about a live thread that tell whether a stop could disturb it, and whether one did.
 * Nothing here works on a postmortem target. capture/stop_policy.c draws the conclusions. */
#ifndef LWPSTACK_TARGET_ACTIVITY_H
#define LWPSTACK_TARGET_ACTIVITY_H

#include "lwpstack/target.h"

/* What a ptrace stop, or a signal, does to the system call that a thread is blocked in. */
enum stop_effect {
    STOP_RESTARTS, /* the call restarts, and the program notices nothing */
    /* The call waits for an event. It always fails with EINTR, as epoll_wait does, or it may, as a
     * socket call with a timeout does. lwpstack undoes an EINTR that it sees. */
    STOP_INTERRUPTS,
    STOP_MAY_INTERRUPT,
    STOP_MAY_FAIL,    /* the call does work that can be cancelled, such as a request to FUSE */
    STOP_SHORT_COUNT, /* the call can return a short count */
};

/* Returns the effect on the system call that lwp_read_sleep found. */
enum stop_effect lwp_stop_effect(struct target *target, const struct lwp *lwp);

/* Whether a system call sets a signal mask of its own for as long as it sleeps. */
bool syscall_replaces_mask(long syscall, const uint64_t *arguments);

/* A thread's totals since it started. Those that the kernel does not show are 0. The kernel counts
 * read, write and their kin, but not send and recv. */
struct lwp_activity {
    uint64_t read_bytes, read_calls, written_bytes, write_calls;
    uint64_t disk_bytes;            /* how much it has written to storage */
    int64_t user_time, system_time; /* these advance in steps of 10 ms */
    uint64_t sleeps;                /* as in struct lwp_signals; 0 while `system_time` is */
    int processor;                  /* no total, but the processor that it last ran on */
};

struct lwp_activity lwp_read_activity(struct target *target, pid_t tid);

/* What would happen to a signal for a thread. The masks are made of procfs_signal_bit. */
struct lwp_signals {
    uint64_t blocked, caught, ignored;
    uint64_t pending;     /* for this thread alone */
    uint64_t sleeps;      /* how often the thread has given up its CPU of its own accord */
    uint64_t preemptions; /* how often it has lost its CPU while runnable, as in sched_yield */
    bool traced;
    bool reachable; /* a descriptor that lwpstack owns may send the thread signals */
};

/* Returns false if the thread has exited. */
bool lwp_read_signals(struct target *target, pid_t tid, struct lwp_signals *signals);
/* Whether the thread is the parent of a process. Returns true if the kernel does not tell. */
bool lwp_has_children(struct target *target, pid_t tid);
/* The page faults of the children that the process has reaped. It changes with each such child. */
uint64_t target_children_faults(struct target *target);
/* Returns the CPU time that all threads of the process have used, or 0 if that is unknown. */
int64_t target_cpu_time(const struct target *target);

/* sleep_age.c */

/* When a thread last ran, by the scheduler's clock of the processor that it ran on. */
struct last_run {
    int64_t time; /* 0 if unknown */
    int processor;
};

struct last_run lwp_read_last_run(struct target *target, const struct lwp *lwp);

/* The readings of those clocks so far. Zero it, and set `arena`. */
struct scheduler_clocks {
    struct arena *arena;
    LIST(struct last_run) readings;
};

/* Returns a lower bound of the time since `last`, or 0. To read a clock, the caller is moved to its
 * processor for a moment, so it must be a tracer that holds no thread. */
int64_t scheduler_clocks_since(struct scheduler_clocks *clocks, struct last_run last);

/* cut_calls.c */

/* Whether the system call in `lwp->finished` did less than it would have done without a stop. */
bool lwp_call_was_cut(struct target *target, const struct lwp *lwp);

#endif
