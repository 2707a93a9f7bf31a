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
    int stops_left; /* a handler can leave by longjmp, so it is not followed for ever */
    bool returning; /* the thread has entered rt_sigreturn */
    /* Unless this is 0, the thread may be in a handler that is not being followed. It is the
     * signals that were blocked then. */
    uint64_t unfollowed_mask;
};

enum missed_return {
    NO_RETURN_MISSED,
    RETURN_MISSED, /* the program has had this very result of the call before */
    RETURN_MAY_BE_MISSED,
};

/* For a thread that was running before it became a tracee, or the only thread of a forked child. */
void running_handlers_start(struct running_handlers *handlers, pid_t tid);
/* Whether the registers of a stop are those that an unfollowed handler has just returned to. */
enum missed_return running_handlers_missed_return(struct running_handlers *handlers, pid_t tid,
                                                  const struct regset *registers);
/* Must be called at each stop, with the signal that the thread is going to get. Returns whether the
 * thread has just returned from a handler. */
bool running_handlers_update(struct running_handlers *handlers, pid_t tid, enum repair_stop stop,
                             int signal, const struct regset *registers);

#endif
