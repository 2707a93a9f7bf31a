/* The watchdog: decides when a tracer (trace.h) has to end, and lets it end only at a safe point.
 *
 * A tracer shares lwpstack's heap, so killing it inside malloc would damage lwpstack. The safe
 * points are the system calls that are wrapped in BLOCKING, and clock_sleep. */
#ifndef LWPSTACK_BASE_WATCHDOG_H
#define LWPSTACK_BASE_WATCHDOG_H

#include "lwpstack/base.h"

/* Makes a system call that can block on the target or its files, or that waits for the target, and
 * yields its value and errno. A tracer that is out of time ends here, before or during the call.
 * Outside a tracer this only makes the call.
 *
 * `call` must be one bare system call. Neither it nor its arguments may allocate, use a stream or
 * take a lock, which rules out opendir, fopen and arena_printf. All that lwpstack keeps after the
 * tracer must be safe to free at this point. */
#define BLOCKING(call)                                                                             \
    ({                                                                                             \
        watchdog_enter_call();                                                                     \
        __auto_type result_ = (call);                                                              \
        watchdog_leave_call();                                                                     \
        result_;                                                                                   \
    })

/* The two halves of BLOCKING. They make no system call, and leave errno alone. */
void watchdog_enter_call(void);
void watchdog_leave_call(void);

/* The state that a tracer shares with the process that waits for it. */
struct watchdog {
    /* Counts the entries into and the exits from BLOCKING calls, so it is odd during a call. */
    _Atomic uint64_t crossings;
    _Atomic int64_t deadline; /* 0 for none */
    _Atomic int64_t now;      /* the waiting process advances this, so the tracer reads no clock */
    _Atomic bool holds_threads;
};

/* Sets the watchdog of this thread's BLOCKING calls, or NULL for none. Returns the previous one. */
struct watchdog *watchdog_install(struct watchdog *watchdog);
/* Whether the caller runs in a tracer. */
bool watchdog_is_installed(void);
/* Returns whether the tracer is out of time and inside a BLOCKING call. If so, it will never get
 * past that call, and the caller may kill it. */
bool watchdog_claim(struct watchdog *watchdog);
/* Whether the tracer is inside a BLOCKING call, or was when it died. */
bool watchdog_in_call(const struct watchdog *watchdog);

/* While this is set, every tracer is out of time, though one that holds threads first gets a moment
 * to release them itself. It is for quitting, and any thread may set it. */
void watchdog_set_cancelled(bool cancelled);
bool watchdog_is_cancelled(void);

/* Calls `function`, which opens a file of the target. Not even SIGKILL ends a request that a FUSE
 * server has read, and a tracer that cannot die cannot release its threads. So while the tracer
 * holds threads, a child process that shares its memory makes the call, with no safe point. */
void watchdog_run_killably(void (*function)(void *), void *context);

#endif
