/* Starting a command to be sampled. It keeps our session, process group and signal settings. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/sampler.h"

struct error *sampler_launch(char *const *command, const sigset_t *mask, int terminal, pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno("cannot run %s", command[0]);
    int from_child CLEANUP(fd_close) = ends[0], to_parent CLEANUP(fd_close) = ends[1];
    /* With SIGCHLD ignored, the exit status would be thrown away. */
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
    *pid = fork();
    if (*pid < 0)
        return error_from_errno("cannot run %s", command[0]);
    if (*pid == 0) {
        signal(SIGCHLD, inherited);
        sigprocmask(SIG_SETMASK, mask, NULL);
        for (int fd = STDIN_FILENO; terminal >= 0 && fd <= STDERR_FILENO; fd++) {
            if (isatty(fd))
                dup2(terminal, fd);
        }
        /* Yama would allow us, as its parent, but not our tracer. */
        prctl(PR_SET_PTRACER, getppid());
        execvp(command[0], command);
        int cause = errno;
        _exit(write(to_parent, &cause, sizeof(cause)) < 0);
    }
    fd_close(&to_parent);
    int cause;
    if (read(from_child, &cause, sizeof(cause)) != sizeof(cause))
        return NULL;
    waitpid(*pid, NULL, 0);
    errno = cause;
    struct error *error = error_from_errno("cannot run %s", command[0]);
    error->kind = cause == ENOENT ? ERROR_NO_PROCESS : ERROR_PERMISSION;
    return error;
}
