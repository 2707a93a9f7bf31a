/* Times one kind of work from inside: chores SCENE. Each prints nanoseconds for one round. */
#include <signal.h>
#include <time.h>

#include "scene.h"

static void report(void (*chore)(void), int rounds)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < rounds; i++)
        chore();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld\n",
           ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / rounds);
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
