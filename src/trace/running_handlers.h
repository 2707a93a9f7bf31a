/* Follows a watched thread through the signal handlers that have interrupted its system calls.
 *
 * This is needed only with `arch.settles_calls_early`. A thread that has just returned from such a
 * handler then has the same registers as one whose call has just been cut. But its EINTR or short
 * count is the program's own, and the call's first argument is gone for good. So the watcher must
 * see the return, and resumes the thread with PTRACE_SYSCALL until then. */
#ifndef LWPSTACK_TRACE_RUNNING_HANDLERS_H
#define LWPSTACK_TRACE_RUNNING_HANDLERS_H

#include "call_repair.h"

struct running_handlers {
    int count;
    int stops_left;           /* a handler can leave by longjmp, so it is not followed for ever */
    bool returning;           /* the thread has entered rt_sigreturn */
    bool may_have_missed_one; /* the thread may be in a handler that is not being followed */
};

/* For a thread that has just become a tracee. */
void running_handlers_start(struct running_handlers *handlers, pid_t tid);
/* Whether the registers of a stop may be those that such a handler has just returned to. If so, the
 * program has had that very result of the call before. */
bool running_handlers_missed_return(struct running_handlers *handlers, pid_t tid,
                                    const struct regset *registers);
/* Must be called at each stop, with the signal that the thread is going to get. Returns whether the
 * thread has just returned from a handler. */
bool running_handlers_update(struct running_handlers *handlers, pid_t tid, enum repair_stop stop,
                             int signal, const struct regset *registers);

#endif
