/* Functions that crash, survive a fault or spin, for Python to call through ctypes. */
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "scene.h"

/* NOLINTBEGIN(clang-analyzer-*,misc-no-recursion): these faults are the point. */
static int *volatile nowhere;
static volatile int zero;

FRAME void null(void)
{
    nowhere[2] = 1; /* line: null */
}

FRAME static void *give_up(void *unused)
{
    abort();
    return unused;
}

FRAME void abort_in_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, give_up, NULL);
    pthread_join(thread, NULL);
    KEEP_FRAME();
}

FRAME void double_free(void)
{
    void *volatile block = malloc(40);
    free(block);
    free(block);
    KEEP_FRAME();
}

FRAME void bad_jump(void)
{
    void (*volatile function)(void) = (void (*)(void))0xdead0000;
    function();
    KEEP_FRAME();
}

FRAME void overflow(void)
{
    volatile char room[2000];
    room[0] = 0;
    if (!zero)
        overflow();
    room[1] = room[0];
}

FRAME void divide(void)
{
    zero = 7 / zero;
}

FRAME void illegal(void)
{
    __asm__ volatile(UNDEFINED_INSTRUCTION);
}

FRAME void trap(void)
{
    __builtin_trap();
}

FRAME void past_the_file(void)
{
    *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0) = 1;
}
/* NOLINTEND(clang-analyzer-*,misc-no-recursion) */

static sigjmp_buf way_out;

static void recover(int signal)
{
    siglongjmp(way_out, signal);
}

/* Faults and recovers, as a language's virtual machine does. Returns how many faults it
 * survived. */
FRAME int survive(int times)
{
    volatile int survived = 0;
    struct sigaction before;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover}, &before);
    for (volatile int i = 0; i < times; i++) {
        if (sigsetjmp(way_out, 1))
            survived++;
        else
            null();
    }
    sigaction(SIGSEGV, &before, NULL);
    return survived;
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

/* A handler like Open MPI's. The signal that it raises is blocked until the handler returns. */
void handle_and_return(void)
{
    signal(SIGSEGV, raise_again);
}

static void report_and_abort(int number)
{
    (void)number;
    survive(3);
    abort();
}

/* A handler like the JVM's, which survives more faults of its own and then aborts. */
void handle_and_abort(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_and_abort, .sa_flags = SA_NODEFER},
              NULL);
}

FRAME void compute(int milliseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 <
           milliseconds);
}

FRAME void spin(void)
{
    while (!zero)
        sched_yield();
}
