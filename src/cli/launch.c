/* Launches the command that is to be sampled or watched. The command keeps lwpstack's session and
 * process group, and gets the signal settings that lwpstack was started with.
 *
 * Parent and child talk over a close-on-exec socket pair. If there is a hook, the child says that
 * it is ready, and waits for the parent's answer. If exec then fails, the child sends its errno. If
 * exec succeeds, the parent reads end of file. */
#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

static bool send_int(int socket_fd, int value)
{
    return send(socket_fd, &value, sizeof(value), MSG_NOSIGNAL) == sizeof(value);
}

static bool receive_int(int socket_fd, int *value)
{
    return TEMP_FAILURE_RETRY(read(socket_fd, value, sizeof(*value))) == sizeof(*value);
}

static bool become(struct launch_user user)
{
    return !user.uid || (setgroups(0, NULL) == 0 && setgid(user.gid) == 0 && setuid(user.uid) == 0);
}

static void exec_command(const struct launch *launch, int socket_fd)
{
    int ignored;
    for (int fd = STDIN_FILENO; launch->terminal >= 0 && fd <= STDERR_FILENO; fd++) {
        if (isatty(fd))
            dup2(launch->terminal, fd);
    }
    /* Yama lets lwpstack trace its own child, but the tracer and the watcher are siblings of the
     * command. This allows lwpstack's descendants too, and so saves going through the ancestor
     * thread. */
    prctl(PR_SET_PTRACER, getppid());
    if (launch->hook && send_int(socket_fd, 0))
        receive_int(socket_fd, &ignored);
    sigprocmask(SIG_SETMASK, launch->mask, NULL);
    if (become(launch->user))
        execvp(launch->command[0], launch->command);
    _exit(send_int(socket_fd, errno) ? 0 : 1);
}

struct error *launch_command(const struct launch *launch, pid_t *pid)
{
    int sockets[2], exec_errno;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return error_from_errno("cannot run %s", launch->command[0]);
    int parent_end CLEANUP(fd_close) = sockets[0], child_end CLEANUP(fd_close) = sockets[1];
    /* With SIGCHLD ignored, the exit status would be thrown away. */
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
    *pid = fork();
    if (*pid < 0)
        return error_from_errno("cannot run %s", launch->command[0]);
    if (*pid == 0) {
        fd_close(&parent_end);
        signal(SIGCHLD, inherited);
        exec_command(launch, child_end);
    }
    fd_close(&child_end);
    if (launch->hook && receive_int(parent_end, &exec_errno)) {
        launch->hook(launch->context, *pid);
        send_int(parent_end, 0);
    }
    if (!receive_int(parent_end, &exec_errno))
        return NULL;
    waitpid(*pid, NULL, 0);
    errno = exec_errno;
    struct error *error = error_from_errno("cannot run %s", launch->command[0]);
    error->kind = exec_errno == ENOENT ? ERROR_NO_PROCESS : ERROR_PERMISSION;
    return error;
}
