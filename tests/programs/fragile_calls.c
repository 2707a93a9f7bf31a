/* Jobs whose running threads would notice a careless stop. Each answers a line of input with two
 * counts: its rounds of work so far, and how many of them went wrong. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "scene.h"

#define TRANSFER_BYTES (1 << 20)

static atomic_long rounds, faults, handled;
static char buffer[64 << 20];
static const int ignored_by_default[] = {SIGURG, SIGWINCH, SIGCHLD};

static long setting(const char *name, long fallback)
{
    return getenv(name) ? strtol(getenv(name), NULL, 10) : fallback;
}

/* Computes without a system call. */
FRAME static void compute(long microseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 <
             microseconds);
}

static void *answer(void *unused)
{
    say("ready");
    while (await_line())
        dprintf(STDOUT_FILENO, "%ld %ld\n", rounds, faults);
    _exit(0);
    return unused;
}

static void count(int went_wrong)
{
    faults += went_wrong != 0;
    rounds++;
}

/* Returns a descriptor whose other end a child process drains. */
static int start_reader(int use_socket)
{
    int ends[2];
    require((use_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0, "pipe");
    /* The reader is a grandchild, so that the job has no children. */
    if (fork() == 0) {
        close(ends[1]);
        if (fork() == 0) {
            while (read(ends[0], buffer, 1 << 16) > 0)
                continue;
        }
        _exit(0);
    }
    wait(NULL);
    close(ends[0]);
    return ends[1];
}

static void pipe_writes(void)
{
    int fd = start_reader(0);
    start_thread_on(answer, NULL);
    for (;; compute(setting("WORK_US", 300)))
        count(write(fd, buffer, TRANSFER_BYTES) != TRANSFER_BYTES);
}

static void socket_sends(void)
{
    int fd = start_reader(1);
    start_thread_on(answer, NULL);
    for (;; compute(setting("WORK_US", 300)))
        count(send(fd, buffer, TRANSFER_BYTES, 0) != TRANSFER_BYTES);
}

FRAME static void random_reads(void)
{
    int fd = open("/dev/urandom", O_RDONLY);
    long size = setting("BYTES", TRANSFER_BYTES / 4);
    start_thread_on(answer, NULL);
    for (;; compute(setting("WORK_US", 300)))
        count(read(fd, buffer, (size_t)size) != size);
}

/* The thread sleeps in a call that restarts, and starts a transfer the moment that it wakes. */
static void waking_reads(void)
{
    start_thread_on(answer, NULL);
    for (;; usleep(20))
        count(getrandom(buffer, 1 << 15, 0) != 1 << 15);
}

/* Children exit all the time. Their SIGCHLD is ignored, unless the thread is traced. */
static void writes_beside_children(void)
{
    int fd = start_reader(0);
    start_thread_on(answer, NULL);
    for (;; compute(300)) {
        if (fork() == 0) {
            compute(rounds % 7 * 100);
            _exit(0);
        }
        compute(200);
        count(write(fd, buffer, TRANSFER_BYTES) != TRANSFER_BYTES);
        wait(NULL);
    }
}

static void note_signal(int number)
{
    (void)number;
    handled++;
}

/* Nothing announces the first transfer, which comes when the job gets SIGUSR1. */
static void sudden_transfer(void)
{
    signal(SIGUSR1, note_signal);
    start_thread_on(answer, NULL);
    while (!handled)
        compute(100);
    for (;; compute(20000))
        count(getrandom(buffer, sizeof(buffer), 0) != sizeof(buffer));
}

/* The first SIGNALS of those that are ignored by default. */
static sigset_t chosen_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (long i = 0; i < setting("SIGNALS", 1); i++)
        sigaddset(&set, ignored_by_default[i]);
    return set;
}

/* The job sends itself real signals too, and each must arrive exactly once. */
static void handles(void)
{
    for (long i = 0; i < setting("SIGNALS", 1); i++)
        signal(ignored_by_default[i], note_signal);
    start_thread_on(answer, NULL);
    for (long sent = 1;; sent++) {
        compute(100);
        raise(SIGURG);
        count(handled != sent);
    }
}

static void blocks(void)
{
    sigset_t set = chosen_signals(), pending;
    sigprocmask(SIG_BLOCK, &set, NULL);
    start_thread_on(answer, NULL);
    for (;; compute(100)) {
        sigemptyset(&pending);
        sigpending(&pending);
        count(!sigisemptyset(&pending));
    }
}

/* While the thread is in sigtimedwait, /proc shows the signals as unblocked. */
static void waits(void)
{
    sigset_t set = chosen_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
    start_thread_on(answer, NULL);
    for (;; compute(200))
        count(sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = 20000}) >= 0 ||
              errno != EAGAIN);
}

SCENES({"pipe-writes", pipe_writes}, {"socket-sends", socket_sends}, {"random-reads", random_reads},
       {"waking-reads", waking_reads}, {"writes-beside-children", writes_beside_children},
       {"sudden-transfer", sudden_transfer}, {"handles", handles}, {"blocks", blocks},
       {"waits", waits})
