/* Perf events on the threads of a target: timers, hardware breakpoints and watchpoints. An event
 * changes nothing in the target, and ends when its descriptor is closed. With one, a thread can be
 * sampled without a stop, or be sent a signal at a point where that disturbs no system call. */
#ifndef LWPSTACK_TRACE_PERF_H
#define LWPSTACK_TRACE_PERF_H

#include <signal.h>

#include "lwpstack/target.h"

/* What all events share (perf_event.c). */

enum perf_access {
    PERF_ACCESS_NONE,
    PERF_ACCESS_USER,   /* a thread can be sampled only while it is in user mode */
    PERF_ACCESS_KERNEL, /* a thread can also be sampled while it is in the kernel */
};

/* Returns what the kernel allows lwpstack. The first call can take some tens of milliseconds, while
 * the kernel switches perf events on, so make it while no thread is held. */
enum perf_access perf_access(void);
/* From now on, each time the event fires it sends `signal` to the thread. */
bool perf_send_signal(int perf_fd, pid_t tid, int signal);

/* Whether the signal came from the perf event that has this descriptor in the process that armed
 * it. The kernel uses SI_SIGIO for a signal that has codes of its own, as SIGCHLD does. */
static inline bool perf_sent_signal(int perf_fd, const siginfo_t *info)
{
    bool from_event = (info->si_signo == SIGURG || info->si_signo == SIGWINCH) &&
                      (info->si_code == POLL_IN || info->si_code == POLL_HUP);
    from_event |= info->si_signo == SIGCHLD && info->si_code == SI_SIGIO;
    return perf_fd >= 0 && from_event && info->si_fd == perf_fd;
}

/* Timers (perf_timer.c). A timer fires after every 50 microseconds of CPU time that its thread
 * uses, and then takes a sample. That slows the thread, so a timer must run only briefly. */

enum perf_timer_kind {
    PERF_TIMER_USER_MODE, /* fires only in user mode */
    PERF_TIMER_ANY_MODE,  /* needs PERF_ACCESS_KERNEL */
    /* Fires in any mode that is allowed, and also copies the stack. It can be started only once. */
    PERF_TIMER_STACK,
    PERF_TIMER_STREAM, /* see perf_timer_start_stream */
};

/* A zeroed timer is closed. */
struct perf_timer {
    void *ring; /* the buffer of samples, or NULL if the timer is closed */
    size_t ring_size;
    int fd;
    enum perf_timer_kind kind;
    bool started;
    size_t stack_bytes; /* how much of the stack a sample has */
    uint64_t seen;      /* how much of the buffer perf_timer_latest_sample has been through */
};

/* A thread's state in user mode. If it was in the kernel, that is the state at its entry. */
struct perf_sample {
    struct registers registers;
    bool in_syscall;
    struct region stack; /* for PERF_TIMER_STACK: up to 60 KiB from the stack pointer */
};

/* Opens the timer unless it is open. Returns false if the kernel refuses. */
bool perf_timer_open(struct perf_timer *timer, enum perf_timer_kind kind, pid_t tid);
/* Discards the samples of an open timer, and starts it unless it runs. Each sample then sends the
 * thread `signal`. If that is 0, each sends the calling tracer SIGCHLD, which ends stop_sleep. */
bool perf_timer_start(struct perf_timer *timer, pid_t tid, int signal);
/* These three accept a timer that is not started, or not open. */
void perf_timer_stop(struct perf_timer *timer);
void perf_timer_close(struct perf_timer *timer);
/* Stops the timer, and closes it too if many are open. */
void perf_timer_put_aside(struct perf_timer *timer);
/* Whether the timer has fired since it was started. */
bool perf_timer_fired(const struct perf_timer *timer);
/* Whether its samples since then differ, which shows that the thread ran between them. */
bool perf_timer_saw_progress(const struct perf_timer *timer);
/* For PERF_TIMER_STACK: whether the thread may have mapped something at `address` while the timer
 * ran. */
bool perf_timer_saw_mapping(const struct perf_timer *timer, remote_addr address);
/* Returns the first sample of a timer that has fired. Its stack lasts until the timer is
 * closed. No register is known if the sample is not of a 64-bit thread. */
struct perf_sample perf_timer_sample(const struct perf_timer *timer);
/* Returns the CPU time that the thread has used in all, while the timer was running. */
int64_t perf_timer_cpu_time(const struct perf_timer *timer);

/* Opens and starts a timer that runs until it is closed, with a long period. It signals nobody, so
 * it costs the thread one interrupt for each sample. Returns false if the kernel refuses, as it
 * does for more than 60 KiB of the stack. */
bool perf_timer_start_stream(struct perf_timer *timer, pid_t tid, int64_t period,
                             size_t stack_bytes);
/* Returns such a timer's latest sample, and discards the others. There is none if a later one may
 * have been lost, or if the thread has since mapped code. The stack is copied to `arena`. */
struct perf_sample perf_timer_latest_sample(struct perf_timer *timer, struct arena *arena);
/* Whether it has written anything since the last call of that. */
bool perf_timer_has_new_sample(const struct perf_timer *timer);

/* Hardware breakpoints and watchpoints (hw_breakpoint.c). Each fires once, and only in user mode.
 * The functions that open one return a descriptor that the caller closes, or -1. */

/* Records that the thread has reached `address`. */
int hw_breakpoint_open(pid_t tid, remote_addr address);
/* Records that the thread has written to any of the four bytes at `address`. */
int hw_watchpoint_open(pid_t tid, remote_addr address);
/* Opens a breakpoint that does nothing until hw_breakpoint_enable. */
int hw_breakpoint_open_disabled(pid_t tid, remote_addr address);
bool hw_breakpoint_enable(int breakpoint_fd);
/* For either kind. Also returns true if the count cannot be read. */
bool hw_breakpoint_was_hit(int breakpoint_fd);

#endif
