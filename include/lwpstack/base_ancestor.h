/* The ancestor thread: a thread of lwpstack's main process that acts for a tracer.
 *
 * With Yama's ptrace_scope at 1, as on Ubuntu, only an ancestor of a process may trace it or read
 * it. lwpstack is an ancestor of all that a launched command starts, but a tracer (trace.h) is a
 * process of its own, and so only their sibling. The command itself lets it in with PR_SET_PTRACER,
 * which its children do not inherit. For those, the calls that Yama checks are made here. */
#ifndef LWPSTACK_BASE_ANCESTOR_H
#define LWPSTACK_BASE_ANCESTOR_H

#include <sys/types.h>

#include "lwpstack/base.h"

#define ANCESTOR_CONTEXT_MAX_BYTES 2048

/* Starts the thread. Call it once, from lwpstack's main process. */
void ancestor_start(void);
/* The PID of that process, or 0 if the thread was not started. */
pid_t ancestor_pid(void);
/* Calls `function` in that thread, with a copy of `context`, and copies the result back. The caller
 * is a tracer and can end meanwhile, as in BLOCKING. So the context must not point to its stack or
 * heap, and `function`, which can be cut short too, must not use the heap. */
void ancestor_trace(void (*function)(void *context), void *context, size_t size);
/* The same for a function that only opens or reads a file of /proc. It runs in a second thread. */
void ancestor_read(void (*function)(void *context), void *context, size_t size);
/* For a function of ancestor_trace: counts a thread that it has attached to (1) or detached from
 * (-1). */
void ancestor_count_tracee(int change);
/* Releases every thread that is still attached, by replacing the ancestor thread with a new one.
 * Call it whenever a tracer has ended. It neither blocks nor uses the heap. */
void ancestor_release_tracees(void);
/* Does the same from a tracer that is about to return, and waits. Its caller may be suspended. */
void ancestor_finish(void);
/* Whether a tracer has had to wait since `time`, by clock_now, because lwpstack was suspended. */
bool ancestor_was_suspended_since(int64_t time);
/* Call these around suspending lwpstack. The first waits briefly until no thread is attached. */
void ancestor_pause(void);
void ancestor_resume(void);

#endif
