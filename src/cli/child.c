/* Signals during sampling, and the command that was launched for it. */
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "cli.h"

static void await_all(sigset_t *awaited)
{
    /* Our own writes raise the first two. */
    static const int left_out[] = {SIGPIPE, SIGXFSZ, SIGWINCH, SIGURG};
    sigfillset(awaited);
    for (size_t i = 0; i < COUNT_OF(left_out); i++)
        sigdelset(awaited, left_out[i]);
}

void child_prepare(struct child *child, enum child_bond bond)
{
    bool will_launch = bond != CHILD_NONE;
    *child = (struct child){.mirrored = bond == CHILD_STAND_IN};
    sigemptyset(&child->awaited);
    sigaddset(&child->awaited, SIGINT);
    sigaddset(&child->awaited, SIGTERM);
    sigaddset(&child->awaited, SIGCHLD);
    /* A blocked signal is queued even if it is ignored, which would undo nohup. */
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN)
        sigaddset(&child->awaited, SIGHUP);
    static const int for_the_command[] = {SIGQUIT, SIGUSR1, SIGUSR2};
    for (size_t i = 0; will_launch && i < COUNT_OF(for_the_command); i++)
        sigaddset(&child->awaited, for_the_command[i]);
    if (bond == CHILD_STAND_IN)
        await_all(&child->awaited);

    /* With these two blocked, a write that fails returns an error. */
    sigset_t blocked = child->awaited;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &child->original_mask);
    if (will_launch)
        witness_start(&child->witness, &child->awaited);
}

static void collect(struct child *child)
{
    if (waitpid(child->pid, &child->status, WNOHANG | (child->mirrored ? WUNTRACED : 0)) !=
        child->pid)
        return;
    child->exited = !WIFSTOPPED(child->status);
    /* Whoever sends SIGSTOP to the command alone will not send SIGCONT to us. */
    if (!child->exited && WSTOPSIG(child->status) != SIGSTOP)
        signal_raise_default(WSTOPSIG(child->status));
}

enum child_news child_await(struct child *child, int64_t longest)
{
    struct timespec span = clock_timespec(longest > 0 ? longest : 0);
    siginfo_t info;
    int signal = sigtimedwait(&child->awaited, &info, &span);
    if (signal <= 0)
        return CHILD_NO_NEWS;
    if (signal == SIGCHLD) {
        if (child->pid && !child->exited)
            collect(child);
        return child->exited ? CHILD_EXITED : CHILD_NO_NEWS;
    }
    /* What the command sends to its parent is not meant for itself. */
    if (child->pid && !child->exited && info.si_pid != child->pid &&
        !witness_saw(&child->witness, signal))
        kill(child->pid, signal);
    bool asked = signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
    child->asked_to_end |= asked;
    return asked ? CHILD_ASKED_TO_END : CHILD_NO_NEWS;
}

int child_finish(struct child *child)
{
    while (!child->exited)
        child_await(child, HOUR);
    witness_stop(&child->witness);
    if (WIFEXITED(child->status))
        return WEXITSTATUS(child->status);

    /* Our core must not take the place of the command's. */
    int fatal = WTERMSIG(child->status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);
    signal_raise_default(fatal);
    return 128 + fatal;
}
