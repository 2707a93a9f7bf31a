/* A recording takes its signals between writes. If a write blocks, as on a pipe that nobody reads,
 * a signal that has waited a while breaks the output instead. */
#include <errno.h>
#include <unistd.h>

#include "cli.h"

#define CHECK_EVERY SECOND

static void break_output_if_asked(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    int saved = errno, ends[2];
    sigset_t pending;
    sigpending(&pending);
    bool asked = sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
                 sigismember(&pending, SIGHUP);
    /* The write starts again, and finds a pipe with no reader. */
    if (asked && info->si_code == SI_TIMER && pipe(ends) == 0) {
        dup2(ends[1], info->si_value.sival_int);
        close(ends[0]);
        close(ends[1]);
    }
    errno = saved;
}

void stall_guard_init(struct stall_guard *guard, int fd)
{
    struct sigaction action = {.sa_sigaction = break_output_if_asked,
                               .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_int = fd};
    guard->ready = sigaction(SIGALRM, &action, NULL) == 0 &&
                   timer_create(CLOCK_MONOTONIC, &event, &guard->timer) == 0;
}

void stall_guard_set(struct stall_guard *guard, bool writing)
{
    struct timespec period = clock_timespec(writing ? CHECK_EVERY : 0);
    if (guard->ready)
        timer_settime(guard->timer, 0, &(struct itimerspec){period, period}, NULL);
}
