/* Starting a command to be sampled. It keeps our session, process group and signal settings. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

static bool pass(int line, int cause)
{
    return send(line, &cause, sizeof(cause), MSG_NOSIGNAL) == sizeof(cause);
}

static bool take(int line, int *cause)
{
    return TEMP_FAILURE_RETRY(read(line, cause, sizeof(*cause))) == sizeof(*cause);
}

static void become_command(const struct launch *launch, int line)
{
    int cause;
    for (int fd = STDIN_FILENO; launch->terminal >= 0 && fd <= STDERR_FILENO; fd++) {
        if (isatty(fd))
            dup2(launch->terminal, fd);
    }
    /* Yama would allow us, as its parent, but not our tracer. */
    prctl(PR_SET_PTRACER, getppid());
    if (launch->hook && pass(line, 0))
        take(line, &cause);
    sigprocmask(SIG_SETMASK, launch->mask, NULL);
    execvp(launch->command[0], launch->command);
    _exit(!pass(line, errno));
}

struct error *launch_command(const struct launch *launch, pid_t *pid)
{
    int ends[2], cause;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno("cannot run %s", launch->command[0]);
    int ours CLEANUP(fd_close) = ends[0], theirs CLEANUP(fd_close) = ends[1];
    /* With SIGCHLD ignored, the exit status would be thrown away. */
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
    *pid = fork();
    if (*pid < 0)
        return error_from_errno("cannot run %s", launch->command[0]);
    if (*pid == 0) {
        fd_close(&ours);
        signal(SIGCHLD, inherited);
        become_command(launch, theirs);
    }
    fd_close(&theirs);
    if (launch->hook && take(ours, &cause)) {
        launch->hook(launch->context, *pid);
        pass(ours, 0);
    }
    if (!take(ours, &cause))
        return NULL;
    waitpid(*pid, NULL, 0);
    errno = cause;
    struct error *error = error_from_errno("cannot run %s", launch->command[0]);
    error->kind = cause == ENOENT ? ERROR_NO_PROCESS : ERROR_PERMISSION;
    return error;
}
