/* Repeats one kind of work and times it: timed_work SCENE. It prints the wall time and the CPU time
 * of one round, in nanoseconds. */
#include <signal.h>
#include <time.h>

#include "scene.h"

static long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void report(void (*task)(void), int rounds)
{
    long wall = now(CLOCK_MONOTONIC), own = now(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < rounds; i++)
        task();
    printf("%ld %ld\n", (now(CLOCK_MONOTONIC) - wall) / rounds,
           (now(CLOCK_THREAD_CPUTIME_ID) - own) / rounds);
}

static void count(void)
{
    for (int i = 0; i < 1000000; i++)
        KEEP_FRAME();
}

static void shrug(int signal)
{
    (void)signal;
}

static void raise_one(void)
{
    raise(SIGUSR1);
}

static void *leave(void *unused)
{
    return unused;
}

static void start_one(void)
{
    pthread_join(start_thread_on(leave, NULL), NULL);
}

static void computing(void)
{
    report(count, 2000);
}

static void signals(void)
{
    signal(SIGUSR1, shrug);
    report(raise_one, 10000);
}

static void threads(void)
{
    report(start_one, 3000);
}

SCENES({"computing", computing}, {"signals", signals}, {"threads", threads})
