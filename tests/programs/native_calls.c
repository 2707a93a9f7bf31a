/* A library of long calls for ctypes. It is built with frame pointers, so the caller of `nap`
 * cannot be found without the thread's registers. */
#include <stdint.h>
#include <time.h>
#include <unistd.h>

/* A pass of the loop in `compute` takes well under this many nanoseconds. */
#define GAP_NS 2000

static volatile int wakeups;
volatile int64_t elapsed_ns, stalled_ns;

void nap(void)
{
    for (;;) {
        pause();
        wakeups++;
    }
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Reads the clock for that long, and adds up the times in which the thread did not run. */
void compute(int milliseconds)
{
    int64_t last = now(), end = last + (int64_t)milliseconds * 1000000;
    while (last < end) {
        int64_t gap = now() - last;
        last += gap;
        elapsed_ns += gap;
        stalled_ns += gap > GAP_NS ? gap : 0;
    }
}

/* The statements after the calls keep these two frames on the stack, and apart. */
void native_first(int milliseconds)
{
    compute(milliseconds);
    wakeups += 1;
}

void native_second(int milliseconds)
{
    compute(milliseconds);
    wakeups += 2;
}
