/* Works out for how long each thread has slept. The scheduler records when a thread last ran, by a
 * clock that each processor has for itself and that leaves out stolen time, so the result is a
 * lower bound. */
#include "wait_scan.h"

/* Ages are optional, and must not hold up the dump of thousands of threads. */
#define AGES_TIMEOUT (20 * MILLISECOND)

void wait_ages_read(struct wait_scan *scan)
{
    struct target *target = scan->context->target;
    struct scheduler_clocks clocks = {.arena = &scan->scratch};
    int64_t deadline = clock_now() + AGES_TIMEOUT;
    FOR_EACH (waiter, &scan->context->waiters) {
        if (!target_has_procfs(target) || clock_now() > deadline)
            return;
        if (!waiter->wait || !waiter->still_blocked)
            continue;
        /* An idle thread can still be part of a cycle with another host, or have tasks. */
        bool on_connection = waiter->wait->socket && waiter->wait->socket->remote;
        bool may_have_tasks =
            scan->context->process.tasks.count && wait_is_multiplexed(waiter->wait);
        if (!on_connection && !may_have_tasks && waiter_is_idle(scan, waiter))
            continue;
        struct last_run last =
            waiter->last_run.time ? waiter->last_run : lwp_read_last_run(target, &waiter->lwp);
        waiter->wait->age = scheduler_clocks_since(&clocks, last);
    }
}
