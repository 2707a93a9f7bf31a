/* Finds out whether a system call may be tried at all. */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/base.h"

/* Under a filter, a child process makes the call first. Its arguments are invalid, so it returns at
 * once. The child is made without fork, whose handlers take locks that another thread may hold. */
bool seccomp_call_is_fatal(long number)
{
    if (prctl(PR_GET_SECCOMP) <= 0)
        return false;
    pid_t child = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(number, NULL, 0, -1, -1, 0, -1);
        syscall(SYS_exit_group, 0);
    }
    int status;
    return child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) < 0 || status;
}
