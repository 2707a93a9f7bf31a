/* Works out for how long each thread has slept. The scheduler records when a thread last ran, by a
 * clock that each processor has for itself and that leaves out stolen time, so the result is a
 * lower bound. */
#include "wait_scan.h"

/* Ages are optional, and must not hold up the dump of thousands of threads. */
#define AGES_TIMEOUT (20 * MILLISECOND)

struct processor_clock {
    int processor;
    int64_t time;
};

typedef LIST(struct processor_clock) processor_clock_list;

static int64_t clock_of(struct wait_scan *scan, processor_clock_list *clocks, int processor)
{
    FOR_EACH (clock, clocks) {
        if (clock->processor == processor)
            return clock->time;
    }
    int64_t time = scheduler_clock_read(processor);
    *LIST_PUSH(&scan->scratch, clocks) = (struct processor_clock){processor, time};
    return time;
}

void wait_ages_read(struct wait_scan *scan)
{
    struct target *target = scan->context->target;
    processor_clock_list clocks = {0};
    int64_t deadline = clock_now() + AGES_TIMEOUT;
    FOR_EACH (waiter, &scan->context->waiters) {
        if (!target_has_procfs(target) || clock_now() > deadline)
            return;
        if (!waiter->wait || !waiter->still_blocked || waiter_is_idle(scan, waiter))
            continue;
        struct last_run last =
            waiter->last_run.time ? waiter->last_run : lwp_read_last_run(target, waiter->lwp.tid);
        int64_t age = last.time ? clock_of(scan, &clocks, last.processor) - last.time : 0;
        waiter->wait->age = age > 0 ? age : 0;
    }
}
