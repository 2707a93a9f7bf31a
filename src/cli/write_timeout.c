/* A recording takes its signals between writes. If a write blocks, as on a pipe that nobody reads,
 * a signal that has waited a while breaks the output instead. */
#include <errno.h>
#include <unistd.h>

#include "cli.h"

#define CHECK_INTERVAL SECOND

static void break_output_if_quitting(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    int saved = errno, ends[2];
    sigset_t pending;
    sigpending(&pending);
    bool quit_pending = sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
                        sigismember(&pending, SIGHUP);
    /* The write starts again, and finds a pipe with no reader. */
    if (quit_pending && info->si_code == SI_TIMER && pipe(ends) == 0) {
        dup2(ends[1], info->si_value.sival_int);
        close(ends[0]);
        close(ends[1]);
    }
    errno = saved;
}

void write_timeout_init(struct write_timeout *write_timeout, int fd)
{
    struct sigaction action = {.sa_sigaction = break_output_if_quitting,
                               .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_int = fd};
    write_timeout->ready = sigaction(SIGALRM, &action, NULL) == 0 &&
                           timer_create(CLOCK_MONOTONIC, &event, &write_timeout->timer) == 0;
}

void write_timeout_arm(struct write_timeout *write_timeout, bool armed)
{
    struct timespec period = clock_timespec(armed ? CHECK_INTERVAL : 0);
    if (write_timeout->ready)
        timer_settime(write_timeout->timer, 0, &(struct itimerspec){period, period}, NULL);
}
