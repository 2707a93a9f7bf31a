/* The tracer process. It is started like a vfork child: it borrows the memory and the thread-local
 * storage of its caller, who sleeps until it exits. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "process.h"

#define STACK_SIZE ((size_t)8 << 20)
#define REAP_EVERY_US 5000

struct tracer {
    tracer_work *work;
    void *context;
    int64_t limit;
    bool reaping;
    bool finished;
    struct error *error;
};

/* An exec waits for its dead siblings to be reaped, by us if we hold them, and PTRACE_SEIZE waits
 * for the exec. The call restarts after any signal, so only a handler can break the deadlock. */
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

void tracer_start_reaping(struct tracer *tracer)
{
    if (tracer->reaping)
        return;
    tracer->reaping = true;
    struct sigaction action = {.sa_handler = reap_dead_threads, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    struct itimerval period = {{.tv_usec = REAP_EVERY_US}, {.tv_usec = REAP_EVERY_US}};
    setitimer(ITIMER_REAL, &period, NULL);
}

/* A read of the target's memory can block in a way that only SIGKILL ends. */
static struct error *start_watchdog(struct tracer *tracer)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec limit = {.it_value = clock_timespec(tracer->limit)};
    timer_t watchdog;
    if (timer_create(CLOCK_MONOTONIC, &event, &watchdog) != 0 ||
        timer_settime(watchdog, 0, &limit, NULL) != 0)
        return error_from_errno("cannot set a time limit for the tracer");
    return NULL;
}

static int tracer_main(void *argument)
{
    struct tracer *tracer = argument;
    tracer->error = start_watchdog(tracer);
    if (!tracer->error) {
        /* Out of reach of what is sent to lwpstack's process group. */
        setpgid(0, 0);
        /* A stop is announced only if SIGCHLD is not ignored. */
        signal(SIGCHLD, SIG_DFL);
        tracer->error = tracer->work(tracer, tracer->context);
    }
    tracer->finished = true;
    return 0;
}

static struct error *explain_death(pid_t pid, int status, int64_t limit, int64_t lived)
{
    if (lived < limit)
        return error_new(ERROR_SYSTEM, "cannot read process %d: the tracer died of signal %d", pid,
                         WTERMSIG(status));
    return error_advise(error_new(ERROR_TIMEOUT,
                                  "cannot read process %d: its memory did not answer within %.1f s",
                                  pid, (double)limit / SECOND),
                        "It was let go unharmed. It may be swapped out or stuck in a driver: see "
                        "/proc/%d/task/*/stack, or allow more time with --timeout.",
                        pid);
}

struct error *tracer_run(pid_t pid, int64_t limit, tracer_work *work, void *context)
{
    char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return error_from_errno("cannot start the tracer");
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);

    struct tracer tracer = {.work = work, .context = context, .limit = limit};
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int64_t start = clock_now();
    pid_t child =
        clone(tracer_main, stack + STACK_SIZE, CLONE_VM | CLONE_FILES | CLONE_VFORK, &tracer);
    int status = 0;
    if (child < 0)
        tracer.error = error_from_errno("cannot start the tracer");
    else
        waitpid(child, &status, __WALL);
    if (child >= 0 && !tracer.finished)
        tracer.error = explain_death(pid, status, limit, clock_now() - start);
    sigprocmask(SIG_SETMASK, &before, NULL);

#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(stack, STACK_SIZE);
#endif
    munmap(stack, STACK_SIZE);
    return tracer.error;
}
