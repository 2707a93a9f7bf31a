/* Lets a signal end lwpstack while a write is blocked.
 *
 * `record` and `top` keep their signals blocked, and take them between writes. A write to a pipe or
 * terminal that nobody reads would therefore hold them off for ever. So a timer runs during writes,
 * and if it finds that lwpstack is to quit, it makes the write fail. */
#include <errno.h>
#include <unistd.h>

#include "cli.h"

#define CHECK_INTERVAL (250 * MILLISECOND)

static void break_output_if_quitting(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    int saved = errno, ends[2];
    /* Replace the descriptor with a pipe that has no reader. The write restarts, and fails with
     * EPIPE. */
    if (quit_deadline_is_running() && info->si_code == SI_TIMER && pipe(ends) == 0) {
        dup2(ends[1], info->si_value.sival_int);
        close(ends[0]);
        close(ends[1]);
    }
    errno = saved;
}

void interruptible_write_init(struct interruptible_write *interruptible_write, int fd)
{
    struct sigaction action = {.sa_sigaction = break_output_if_quitting,
                               .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_int = fd};
    interruptible_write->ready =
        sigaction(SIGALRM, &action, NULL) == 0 &&
        timer_create(CLOCK_MONOTONIC, &event, &interruptible_write->timer) == 0;
}

void interruptible_write_arm(struct interruptible_write *interruptible_write, bool armed)
{
    struct timespec period = clock_timespec(armed ? CHECK_INTERVAL : 0);
    if (interruptible_write->ready)
        timer_settime(interruptible_write->timer, 0, &(struct itimerspec){period, period}, NULL);
}
