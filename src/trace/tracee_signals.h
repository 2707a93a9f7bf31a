/* What signals a traced thread is about to get, or has just handled. Nothing here uses the heap. */
#ifndef LWPSTACK_TRACE_TRACEE_SIGNALS_H
#define LWPSTACK_TRACE_TRACEE_SIGNALS_H

#include "lwpstack/arch.h"

/* One of the masks in the thread's status file, such as "SigCgt". */
uint64_t tracee_signal_mask(pid_t tid, const char *key);
/* Whether a stopped thread is about to get a signal that is not ignored. `intercepted` is the one
 * that it has stopped for, or 0. */
bool tracee_gets_signal(pid_t tid, int intercepted);
/* Whether the thread's signal handlers may run on a stack of their own. */
bool tracee_may_have_alternate_stack(pid_t tid);
/* Whether a signal frame with these very registers lies just below a stopped thread's stack
 * pointer. One does when the thread has just returned from a handler on that stack, and can stay
 * for long. */
bool tracee_has_stale_sigframe(pid_t tid, const struct registers *registers);

#endif
