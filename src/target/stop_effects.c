/* What a ptrace stop, or a signal, does to each system call. */
#include <sys/socket.h>
#include <unistd.h>

#include "backend.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_activity.h"

bool syscall_replaces_mask(long syscall, const uint64_t *arguments)
{
    switch (syscall) {
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return true;
    case SYS_ppoll:
        return arguments[3];
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_io_uring_enter:
        return arguments[4];
    case SYS_pselect6:
    case SYS_io_pgetevents:
        return arguments[5];
    default:
        return false;
    }
}

/* This assumes that a read is from a pipe. */
static enum stop_effect effect_of_call(const struct lwp *lwp)
{
    switch (lwp->syscall) {
    case -1: /* in no system call: the thread is stopped, or in a page fault */
        return lwp->state == 'T' || lwp->state == 't' ? STOP_RESTARTS : STOP_MAY_FAIL;
    case SYS_futex:
    case SYS_futex_waitv:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_select:
    case SYS_pselect6:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_restart_syscall:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_msgrcv:
    case SYS_read:
    case SYS_readv:
        return STOP_RESTARTS;
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
        return STOP_SHORT_COUNT;
    case SYS_recvfrom:
        return lwp->arguments[3] & MSG_WAITALL ? STOP_SHORT_COUNT : STOP_MAY_INTERRUPT;
    case SYS_recvmsg:
        return lwp->arguments[2] & MSG_WAITALL ? STOP_SHORT_COUNT : STOP_MAY_INTERRUPT;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_io_getevents:
    case SYS_io_pgetevents:
    case SYS_io_uring_enter:
        return STOP_INTERRUPTS;
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvmmsg:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
    case SYS_msgsnd:
    case SYS_flock:
    case SYS_fcntl:
        return STOP_MAY_INTERRUPT;
    default:
        return STOP_MAY_FAIL;
    }
}

enum stop_effect lwp_stop_effect(struct target *target, const struct lwp *lwp)
{
    if (lwp->syscall != SYS_read && lwp->syscall != SYS_readv)
        return effect_of_call(lwp);
    /* Only a read from a pipe is known to restart. A read from a socket with a timeout fails with
     * EINTR, and a read from a device may. A file that keeps its reader asleep may be on FUSE. */
    char path[64], link[8] = "";
    snprintf(path, sizeof(path), "%d/fd/%d", lwp->tid, (int)lwp->arguments[0]);
    if (BLOCKING(readlinkat(target->task_dir_fd, path, link, sizeof(link) - 1)) <= 0)
        return STOP_MAY_INTERRUPT;
    if (text_starts_with(link, "pipe:"))
        return effect_of_call(lwp);
    return *link == '/' && !text_starts_with(link, "/dev/") ? STOP_MAY_FAIL : STOP_MAY_INTERRUPT;
}
