/* Waits for a tracer, and kills it when it is out of time and at a safe point.
 *
 * The tracer is meanwhile using the thread-local storage of the waiting thread. So nothing here may
 * allocate, or make a call that can fail and set errno. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracer.h"

/* Each check can take the processor from one of the target's threads for a moment. */
#define CHECK_INTERVAL (50 * MILLISECOND)
/* How long past its deadline a tracer that cannot be ended safely counts as stuck. */
#define STUCK_TIME (2 * SECOND)

/* wait4 is called directly, because the C library's wrapper may touch thread-local storage. */
static bool reap(pid_t pid, int *status, int flags)
{
    long reaped = syscall(SYS_wait4, pid, status, __WALL | flags, NULL);
    if (reaped < 0)
        abort();
    return reaped;
}

bool tracer_await(pid_t pid, _Atomic int *running, struct watchdog *watchdog, bool gives_up,
                  int *status)
{
    /* This counts checks, so it stands still while lwpstack and the tracer are frozen together. */
    int64_t overdue = 0;
    while (!gives_up || overdue < STUCK_TIME) {
        futex_wait_keeping_errno(running, 1, CHECK_INTERVAL);
        /* Before Linux 4.8, the kernel does not clear the word of a process that a signal kills. */
        if (reap(pid, status, *running ? WNOHANG : 0))
            return true;
        watchdog->now = clock_now();
        if (watchdog_claim(watchdog))
            kill(pid, SIGKILL);
        int64_t deadline = watchdog->deadline;
        overdue = deadline && watchdog->now > deadline ? overdue + CHECK_INTERVAL : 0;
    }
    return false;
}

void futex_wait_keeping_errno(_Atomic int *word, int value, int64_t timeout)
{
    struct timespec span = clock_timespec(timeout);
    _Atomic remote_addr sp;
    arch_futex_wait(word, value, &span, &sp);
}
