/* Jobs whose running threads would notice a careless stop. Each answers a line of input with two
 * counts: its rounds of work so far, and how many of them went wrong. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "scene.h"

#define TRANSFER_BYTES (1 << 20)
#define SPARE_SIGNALS 3

static atomic_long rounds, faults, handled;
static char buffer[64 << 20];
static const int ignored_by_default[SPARE_SIGNALS] = {SIGURG, SIGWINCH, SIGCHLD};

static long setting(const char *name, long fallback)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : fallback;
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

static void file_sends(void)
{
    int fd = start_reader(1), file = memfd_create("data", 0);
    require(ftruncate(file, TRANSFER_BYTES) == 0, "ftruncate");
    start_thread_on(answer, NULL);
    for (;; compute(300))
        count(sendfile(fd, file, &(off_t){0}, TRANSFER_BYTES) != TRANSFER_BYTES);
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

static void *write_once(void *descriptor)
{
    compute(300);
    count(write(*(int *)descriptor, buffer, TRANSFER_BYTES) != TRANSFER_BYTES);
    return NULL;
}

static void thread_for_each_write(void)
{
    int fd = start_reader(0);
    start_thread_on(answer, NULL);
    for (;;)
        pthread_join(start_thread_on(write_once, &fd), NULL);
}

/* The pipe is never read, so the write stays blocked unless a signal goes to its thread. */
static void *write_and_block(void *unused)
{
    int ends[2];
    require(pipe(ends) == 0, "pipe");
    count(write(ends[1], buffer, TRANSFER_BYTES) != TRANSFER_BYTES);
    return unused;
}

/* The kernel gives each signal to the main thread, unless that thread is stopped. */
static void signals_beside_a_write(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    signal(SIGALRM, note_signal);
    start_thread_on(write_and_block, NULL);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    start_thread_on(answer, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    for (;; count(0)) {
        /* A signal that comes during the handler would go to another thread. */
        long before = handled;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500}, NULL);
        while (handled == before)
            compute(10);
    }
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
    for (long i = 0; i < setting("SIGNALS", 1) && i < SPARE_SIGNALS; i++)
        sigaddset(&set, ignored_by_default[i]);
    return set;
}

/* The job sends itself real signals too, and each must arrive exactly once. */
static void handles(void)
{
    for (long i = 0; i < setting("SIGNALS", 1) && i < SPARE_SIGNALS; i++)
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

/* The thread defers all signals in a critical section, and then takes those that have come. */
static void defers_all(void)
{
    sigset_t all, before;
    sigfillset(&all);
    start_thread_on(answer, NULL);
    for (;; compute(400)) {
        sigprocmask(SIG_BLOCK, &all, &before);
        compute(100);
        count(sigtimedwait(&all, NULL, &(struct timespec){0}) >= 0);
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
}

SCENES({"file-sends", file_sends}, {"thread-for-each-write", thread_for_each_write},
       {"signals-beside-a-write", signals_beside_a_write}, {"defers-all", defers_all},
       {"pipe-writes", pipe_writes}, {"socket-sends", socket_sends}, {"random-reads", random_reads},
       {"waking-reads", waking_reads}, {"writes-beside-children", writes_beside_children},
       {"sudden-transfer", sudden_transfer}, {"handles", handles}, {"blocks", blocks},
       {"waits", waits})
