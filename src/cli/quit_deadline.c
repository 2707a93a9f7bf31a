/* Makes sure that SIGINT, SIGTERM and SIGHUP end lwpstack within a second.
 *
 * Those signals are blocked while a tracer runs, and `record`, `top` and `watch` take them only
 * between steps of their work. A thread here watches for a step that does not end. It first cancels
 * the tracers, which lets lwpstack finish in the usual way. If that does not help, it ends
 * lwpstack. It is a thread because no signal handler runs while a file server keeps the main thread
 * waiting. */
#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli.h"
#include "lwpstack/base_thread.h"
#include "lwpstack/base_watchdog.h"

#define CANCEL_TIME (250 * MILLISECOND)
#define EXIT_TIME (600 * MILLISECOND)
#define CHECK_INTERVAL (20 * MILLISECOND)
/* Of a longer gap between two checks only this counts, as lwpstack was suspended or had no CPU. */
#define MAX_COUNTED_GAP (2 * CHECK_INTERVAL)

static int signal_fd = -1; /* never read, only polled, so that the signals stay pending */
static int wake_fd = -1;
static _Atomic bool running; /* a signal was taken, and lwpstack has yet to finish */
static _Atomic bool work_allowed;
static clockid_t main_thread_clock;
static sem_t thread_started;

sigset_t quit_signals(bool keep_ignored)
{
    static const int candidates[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        /* A blocked signal is queued even if it is ignored, which would undo nohup. */
        struct sigaction action;
        sigaction(candidates[i], NULL, &action);
        if (action.sa_handler != SIG_IGN || (keep_ignored && candidates[i] != SIGHUP))
            sigaddset(&signals, candidates[i]);
    }
    return signals;
}

bool quit_signal_is_pending(void)
{
    return poll(&(struct pollfd){signal_fd, POLLIN, 0}, 1, 0) > 0;
}

bool quit_deadline_is_running(void)
{
    return running || quit_signal_is_pending();
}

/* Whether the main thread has run since `*cpu_time` was read, which this reads anew. */
static bool main_thread_has_run(struct timespec *cpu_time)
{
    struct timespec before = *cpu_time;
    clock_gettime(main_thread_clock, cpu_time);
    return cpu_time->tv_nsec != before.tv_nsec || cpu_time->tv_sec != before.tv_sec;
}

static void count_down(void)
{
    struct timespec cpu_time = {0};
    int64_t waited = 0;
    while (quit_deadline_is_running()) {
        if (work_allowed && !quit_signal_is_pending() && main_thread_has_run(&cpu_time))
            waited = 0;
        if (waited >= CANCEL_TIME)
            watchdog_set_cancelled(true);
        if (waited >= EXIT_TIME)
            emergency_exit(
                "quitting with the work unfinished; a file or the output may be blocked");
        int64_t start = clock_now();
        clock_sleep(CHECK_INTERVAL);
        waited += min_i64(clock_now() - start, MAX_COUNTED_GAP);
    }
    if (waited >= CANCEL_TIME)
        watchdog_set_cancelled(false);
}

static void *thread_main(void *unused)
{
    sem_post(&thread_started);
    for (;;) {
        struct pollfd sources[] = {{signal_fd, POLLIN, 0}, {wake_fd, POLLIN, 0}};
        eventfd_t count;
        poll(sources, COUNT_OF(sources), -1);
        eventfd_read(wake_fd, &count);
        count_down();
    }
    return unused;
}

void quit_deadline_init(const sigset_t *signals)
{
    signal_fd = signalfd(-1, signals, SFD_CLOEXEC);
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_getcpuclockid(pthread_self(), &main_thread_clock);
    sem_init(&thread_started, 0, 0);
    pthread_t thread;
    /* A thread that is still starting can hold a lock, which a forked child would find held. */
    if (thread_start(&thread, SMALL_STACK_BYTES, thread_main, NULL) == 0)
        TEMP_FAILURE_RETRY(sem_wait(&thread_started));
}

void quit_deadline_start(void)
{
    running = true;
    eventfd_write(wake_fd, 1);
}

void quit_deadline_stop(void)
{
    running = false;
}

void quit_deadline_allow_work(void)
{
    work_allowed = true;
}
