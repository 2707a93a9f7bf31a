/* System calls. Every number that lwpstack uses has a SYS_ name on every processor, so that all of
 * them can share one table of calls. */
#ifndef LWPSTACK_ARCH_SYSCALLS_H
#define LWPSTACK_ARCH_SYSCALLS_H

#include <sys/syscall.h>

#include "lwpstack/base.h"

/* Old kernel headers lack these numbers, which are the same on all processors. */
#ifndef SYS_io_uring_enter
#define SYS_io_uring_enter 426
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

/* Newer processors have only the successors of these calls, such as ppoll and openat. The numbers
 * here are those of no thread: -1 stands for being in no call. */
#ifndef SYS_poll
#define SYS_poll (-101)
#define SYS_select (-102)
#define SYS_pause (-103)
#define SYS_epoll_wait (-104)
#define SYS_open (-105)
#define SYS_stat (-106)
#define SYS_lstat (-107)
#endif

/* The kernel's internal results that mean "restart the call". A tracer sees them, but the program
 * never does. They differ in what happens if a signal handler runs first. */
#define ERESTARTSYS 512           /* the call fails with EINTR, unless the handler has SA_RESTART */
#define ERESTARTNOINTR 513        /* the call is restarted all the same */
#define ERESTARTNOHAND 514        /* the call fails with EINTR */
#define ERESTART_RESTARTBLOCK 516 /* the same; with no handler it goes on as restart_syscall */

struct system_call {
    long number; /* negative if there is no call */
    uint64_t arguments[6];
    int64_t result; /* an error is the negative of its errno */
};

/* Whether the kernel restarts a call with this result by making it again, with the same number. */
static inline bool syscall_result_repeats(int64_t result)
{
    return result <= -ERESTARTSYS && result >= -ERESTARTNOHAND;
}

/* Returns NULL for an unknown number. */
const char *arch_syscall_name(long syscall);

#endif
