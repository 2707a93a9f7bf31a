/* The fd closer: a process that shares lwpstack's file descriptors, and closes them after its exit.
 *
 * It is needed only once a tracer has been killed or is stuck. A tracer that a file server keeps
 * from dying would hold lwpstack's pipes open, so that their readers never saw the end. And a
 * killed tracer can leave a file open whose closing waits for the server, which would block
 * lwpstack's own exit if lwpstack were the last to use the descriptors. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracer.h"

#define STACK_BYTES 65536
#define CHECK_INTERVAL (25 * MILLISECOND)
/* The descriptors that lwpstack inherits or opens at its start are below this. */
#define FD_LIMIT 1024

void fd_close_pipes_and_sockets(int except)
{
    for (int fd = STDERR_FILENO + 1; fd < FD_LIMIT; fd++) {
        /* fstat would ask the file's server. */
        int type;
        socklen_t size = sizeof(type);
        if (fd != except && (fcntl(fd, F_GETPIPE_SZ) >= 0 ||
                             getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0))
            close(fd);
    }
}

/* Until lwpstack has gone, this makes no call that could write to their shared thread-local
 * storage. */
static int closer_main(void *parent)
{
    setpgid(0, 0);
    prctl(PR_SET_NAME, "fd-closer");
    _Atomic int never_woken = 0;
    while (getppid() == (pid_t)(intptr_t)parent)
        futex_wait_keeping_errno(&never_woken, 0, CHECK_INTERVAL);
    fd_close_pipes_and_sockets(-1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        syscall(SYS_close, fd);
    return 0;
}

void fd_closer_start(void)
{
    static _Alignas(16) char stack[STACK_BYTES];
    static atomic_bool started;
    if (atomic_exchange(&started, true))
        return;
    sigset_t all, old_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old_mask);
    started = clone(closer_main, stack + sizeof(stack), CLONE_VM | CLONE_FILES,
                    (void *)(intptr_t)getpid()) > 0;
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
}
