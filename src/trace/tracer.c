/* Starts the tracer process and enforces its timeout. The tracer uses the memory and the
 * thread-local storage of the calling thread, which meanwhile does nothing but wait for it. The
 * caller waits in wait4 and not as in vfork, because that would count towards the load average. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "tracer.h"

#define STACK_SIZE ((size_t)8 << 20)
#define REAP_INTERVAL_US 5000

/* The SIGALRM handler, which breaks a deadlock. A thread that calls exec waits until its dead
 * siblings are reaped, which their tracer must do, while PTRACE_SEIZE waits for the exec. ptrace
 * restarts after any signal and does not return, so the reaping has to happen in a handler. */
static void reap_dead_threads(int signal)
{
    (void)signal;
    int saved = errno;
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 || !info.si_pid ||
            info.si_code == CLD_TRAPPED || waitpid(info.si_pid, NULL, WNOHANG | __WALL) <= 0)
            break;
    }
    errno = saved;
}

void tracer_set_reaping(bool enabled)
{
    struct sigaction action = {.sa_handler = reap_dead_threads, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(enabled ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
    struct timeval period = {.tv_usec = enabled ? REAP_INTERVAL_US : 0};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

void tracer_before_seizing(struct tracer *tracer)
{
    /* The first PTRACE_SEIZE cannot deadlock, since no thread is held yet. */
    if (++tracer->seize_count == 2)
        tracer_set_reaping(true);
}

void tracer_set_timeout(struct tracer *tracer, int64_t timeout)
{
    if (tracer->seize_count > 1)
        tracer_set_reaping(false);
    /* If the caller dies, the kernel clears its TID in the thread-local storage that the tracer
     * shares, and the C library's locks stop working. So a tracer with no timeout dies with its
     * caller. The test of getppid covers a caller that has died already. */
    prctl(PR_SET_PDEATHSIG, timeout ? 0 : SIGKILL);
    if (!timeout && getppid() != tracer->caller)
        _exit(0);
    tracer->seize_count = 0;
    tracer->timeout = timeout;
    tracer->deadline = timeout ? clock_now() + timeout : 0;
    struct itimerspec setting = {.it_value = clock_timespec(timeout)};
    timer_settime(tracer->watchdog, 0, &setting, NULL);
}

/* The timer sends SIGKILL, because a read of the target's memory can block in a way that no other
 * signal ends. */
static struct error *start_watchdog(struct tracer *tracer)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (timer_create(CLOCK_MONOTONIC, &event, &tracer->watchdog) != 0)
        return error_from_errno("cannot set a time limit for the tracer");
    tracer_set_timeout(tracer, tracer->timeout);
    return NULL;
}

static int tracer_main(void *argument)
{
    struct tracer *tracer = argument;
    tracer->error = start_watchdog(tracer);
    if (!tracer->error) {
        /* Leave lwpstack's process group, so that signals for that group miss the tracer. */
        setpgid(0, 0);
        /* The kernel sends SIGCHLD for a stop only if that signal is not ignored. */
        signal(SIGCHLD, SIG_DFL);
        tracer->error = tracer->work(tracer, tracer->context);
    }
    tracer->finished = true;
    return 0;
}

static struct error *explain_death(pid_t pid, int status, const struct tracer *tracer)
{
    if (!tracer->deadline || clock_now() < tracer->deadline)
        return error_new(ERROR_SYSTEM, "cannot read process %d: the tracer died of signal %d", pid,
                         WTERMSIG(status));
    return error_set_remedy(
        error_new(ERROR_TIMEOUT, "cannot read process %d: its memory did not answer within %.1f s",
                  pid, (double)tracer->timeout / SECOND),
        "The process was released unharmed. It may be swapped out or stuck in a driver: see "
        "/proc/%d/task/*/stack, or allow more time with --timeout.",
        pid);
}

struct error *tracer_run(pid_t pid, int64_t timeout, tracer_work *work, void *context)
{
    char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return error_from_errno("cannot start the tracer");
    /* The lowest page is a guard against stack overflow. */
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);

    struct tracer tracer = {
        .work = work, .context = context, .caller = getpid(), .timeout = timeout, .watcher_fd = -1};
    sigset_t all, old_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &old_mask);
    int status = 0;
    pid_t child = clone(tracer_main, stack + STACK_SIZE, CLONE_VM | CLONE_FILES, &tracer);
    /* wait4 is called directly, because the C library's wrapper may touch the thread-local storage
     * that the tracer is using. */
    if (child < 0)
        tracer.error = error_from_errno("cannot start the tracer");
    else if (syscall(SYS_wait4, child, &status, __WALL, NULL) < 0)
        abort();
    if (child >= 0 && !tracer.finished)
        tracer.error = explain_death(pid, status, &tracer);
    /* Descriptors are shared, so the tracer's exit has not closed this one. */
    fd_close(&tracer.watcher_fd);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);

#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(stack, STACK_SIZE);
#endif
    munmap(stack, STACK_SIZE);
    return tracer.error;
}
