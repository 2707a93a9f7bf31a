/* Repairs the system call that a watched thread was woken from for no reason of its own.
 *
 * The kernel discards a signal that a process ignores, unless the thread is traced. Then the signal
 * wakes the thread, as PTRACE_INTERRUPT does, and its call fails with EINTR or returns a short
 * count. The watcher makes the thread repeat the call, or do the rest of it, and follows that with
 * PTRACE_SYSCALL. In the end the program gets its own registers back, with one result for the whole
 * call. If a signal that the program does notice comes first, it gets the result so far. */
#ifndef LWPSTACK_TRACE_CALL_REPAIR_H
#define LWPSTACK_TRACE_CALL_REPAIR_H

#include "call_timeout.h"
#include "lwpstack/arch.h"
#include "short_transfer.h"

enum repair_phase {
    REPAIR_NONE,
    REPAIR_PENDING, /* the thread is stopped, or is about to enter the call again */
    REPAIR_IN_CALL, /* it has entered the call again */
    /* The call looks interrupted, but its result is the right one. This lasts until the thread's
     * next call, as further stops can come before the program sees the result. */
    REPAIR_FINISHED,
};

/* The state of one thread. A zeroed struct has no repair in progress. */
struct call_repair {
    enum repair_phase phase;
    struct regset registers; /* the program's own, as they were at the first interruption */
    struct system_call call; /* the program's own, with the result so far */
    struct short_transfer transfer;
    struct call_timeout timeout;
    int64_t deadline;   /* when the call times out, counted from its first interruption; or 0 */
    uint64_t signals;   /* the ignored signals that have interrupted it */
    bool blocks;        /* `signals` are blocked while the call runs */
    uint64_t own_mask;  /* the program's signal mask, while `blocks` is set */
    int failures;       /* how often in a row the call has failed with EINTR for no known reason */
    int surplus_signal; /* see short_transfer_surplus_signal */
    bool signalled;     /* the last stop came because a signal had interrupted the repeated call */
    bool doubts_argument; /* see call_repair_doubt_argument */
    /* The last stop found that `call` was cut and cannot be repaired. The caller reports that. */
    bool failed;
};

enum repair_stop {
    REPAIR_AT_SIGNAL,     /* a signal-delivery-stop */
    REPAIR_AT_INTERRUPT,  /* a stop for PTRACE_INTERRUPT, or for a signal that is not delivered */
    REPAIR_AT_GROUP_STOP, /* job control has stopped the process */
    REPAIR_AT_ENTRY,      /* a syscall-enter-stop */
    REPAIR_AT_EXIT,       /* a syscall-exit-stop */
    REPAIR_AT_OTHER,      /* a stop for a clone or an exec */
};

/* Must be called at each stop, with the thread's registers. Unless the stop is REPAIR_AT_ENTRY, it
 * leaves the thread in a state that is valid if the watcher dies, and changes `registers` to the
 * program's own. `interrupted` says whether PTRACE_INTERRUPT was sent since the last stop.
 * `*signal` is the signal to deliver, and becomes 0 if that must not happen. */
void call_repair_handle_stop(struct call_repair *repair, pid_t tid, enum repair_stop stop,
                             bool interrupted, int *signal, struct regset *registers);
/* Must be called just before a stopped thread is resumed. Returns whether that must be done with
 * PTRACE_SYSCALL. */
bool call_repair_prepare_resume(const struct call_repair *repair, pid_t tid);
/* Must be called just before a stopped thread is detached. */
void call_repair_prepare_detach(struct call_repair *repair, pid_t tid);
/* Says that the thread is not returning from a call, although its registers may look so. */
void call_repair_keep_result(struct call_repair *repair);
/* Says that this may be so at the stop that is handled next. The kernel would then have kept a
 * wrong first argument, so a call that looks cut is reported, and is not repaired. */
void call_repair_doubt_argument(struct call_repair *repair);
/* Whether the thread would be harmed if the watcher exited now, or when it is next resumed. */
bool call_repair_needs_watcher(const struct call_repair *repair);
/* Frees the state and zeroes it. A thread that is stopped keeps its result so far. */
void call_repair_clear(struct call_repair *repair);

#endif
