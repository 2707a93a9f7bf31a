/* Handles lwpstack's signals while it samples or watches, forwards them to the launched command,
 * and waits for that command to exit. */
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "cli.h"
#include "lwpstack/base_ancestor.h"
#include "lwpstack/base_watchdog.h"

/* A request to quit that comes this soon after another is the same request. */
#define REPEAT_WINDOW (50 * MILLISECOND)

static void fill_forwardable_signals(sigset_t *handled)
{
    /* lwpstack's own writes raise SIGPIPE and SIGXFSZ. The other two are ignored by default. */
    static const int excluded[] = {SIGPIPE, SIGXFSZ, SIGWINCH, SIGURG};
    sigfillset(handled);
    for (size_t i = 0; i < COUNT_OF(excluded); i++)
        sigdelset(handled, excluded[i]);
}

void child_prepare(struct child *child, enum child_mode mode)
{
    bool will_launch = mode != CHILD_NONE;
    *child = (struct child){.only_waits = mode == CHILD_FORWARD_ALL,
                            .mirrors_stops = mode == CHILD_FORWARD_ALL};
    sigset_t quitting = quit_signals(true);
    child->handled = quitting;
    sigaddset(&child->handled, SIGCHLD);
    static const int forwarded_only[] = {SIGQUIT, SIGUSR1, SIGUSR2};
    for (size_t i = 0; will_launch && i < COUNT_OF(forwarded_only); i++)
        sigaddset(&child->handled, forwarded_only[i]);
    if (mode == CHILD_FORWARD_ALL)
        fill_forwardable_signals(&child->handled);

    /* With SIGPIPE and SIGXFSZ blocked, a failed write returns an error and does not kill lwpstack.
     */
    sigset_t blocked = child->handled;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &child->original_mask);
    if (will_launch)
        signal_probe_start(&child->signal_probe, &child->handled);
    emergency_plan.child = child;
    quit_deadline_init(&quitting);
}

static void poll_child_status(struct child *child)
{
    int flags = WNOHANG | (child->mirrors_stops ? WUNTRACED : 0);
    /* A ptrace stop is reported too, if the ancestor thread has attached to the command. */
    siginfo_t info = {0};
    if (ancestor_pid() && (waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOWAIT | flags) != 0 ||
                           !info.si_pid || info.si_code == CLD_TRAPPED))
        return;
    if (waitpid(child->pid, &child->status, flags) != child->pid)
        return;
    child->exited = !WIFSTOPPED(child->status);
    /* Stop along with the command, except for SIGSTOP: whoever sent that to the command alone will
     * not send SIGCONT to lwpstack. */
    if (!child->exited && WSTOPSIG(child->status) != SIGSTOP)
        signal_raise_default(WSTOPSIG(child->status));
}

static void note_quit_request(struct child *child)
{
    child->quit_requested = true;
    child->quit_time = clock_now();
    /* Tracers may have been cancelled to get the signal forwarded. `watch` still needs them, as the
     * command can crash on its way out. */
    if (child->only_waits)
        watchdog_set_cancelled(false);
    else
        quit_deadline_start();
}

enum child_event child_wait_event(struct child *child, int64_t timeout)
{
    struct timespec interval = clock_timespec(timeout > 0 ? timeout : 0);
    siginfo_t info;
    int signal = sigtimedwait(&child->handled, &info, &interval);
    if (signal <= 0)
        return CHILD_NO_EVENT;
    if (signal == SIGCHLD) {
        if (child->pid && !child->exited)
            poll_child_status(child);
        return child->exited ? CHILD_EXITED : CHILD_NO_EVENT;
    }
    bool is_quit_signal = signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
    if (is_quit_signal)
        note_quit_request(child);
    /* Forward the signal, unless the command sent it to its parent or has received it too. */
    if (child->pid && !child->exited && info.si_pid != child->pid &&
        !signal_probe_received(&child->signal_probe, signal))
        kill(child->pid, signal);
    return is_quit_signal ? CHILD_QUIT_REQUESTED : CHILD_NO_EVENT;
}

void child_take_repeated_signals(struct child *child)
{
    int64_t left = child->quit_time + REPEAT_WINDOW - clock_now();
    if (child->quit_requested && left > 0)
        clock_sleep(left);
    while (quit_signal_is_pending())
        child_wait_event(child, 0);
}

void child_end_work(struct child *child)
{
    child->only_waits = true;
    quit_deadline_stop();
}

bool child_is_running(struct child *child)
{
    if (!child->exited)
        poll_child_status(child);
    return !child->exited;
}

int child_finish(struct child *child)
{
    child_end_work(child);
    /* After emergency_exit has stopped the main thread, a SIGCHLD that it took is lost. */
    if (!child->exited)
        poll_child_status(child);
    while (!child->exited)
        child_wait_event(child, HOUR);
    signal_probe_stop(&child->signal_probe);
    if (WIFEXITED(child->status))
        return WEXITSTATUS(child->status);

    /* Die of the same signal, but dump no core, which could overwrite the command's. */
    int fatal_signal = WTERMSIG(child->status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);
    signal_raise_default(fatal_signal);
    return 128 + fatal_signal; /* the shell's convention, in case the signal did not kill */
}
