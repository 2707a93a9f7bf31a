/* Ends a tracer that is out of time, but only inside a BLOCKING call. See base_watchdog.h. */
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"

/* The value of `crossings` once the tracer may be killed. It is odd, as during any call. */
#define CLAIMED UINT64_MAX

static _Thread_local struct watchdog *current;

struct watchdog *watchdog_install(struct watchdog *watchdog)
{
    struct watchdog *previous = current;
    current = watchdog;
    return previous;
}

static bool is_out_of_time(const struct watchdog *watchdog)
{
    int64_t deadline = watchdog->deadline;
    return deadline && clock_now() >= deadline;
}

/* AddressSanitizer warns about _exit on a stack that it does not know. */
static void exit_tracer(void)
{
    syscall(SYS_exit_group, 0);
}

void watchdog_enter_call(void)
{
    if (!current)
        return;
    current->crossings++;
    if (is_out_of_time(current))
        exit_tracer();
}

void watchdog_leave_call(void)
{
    if (!current)
        return;
    uint64_t seen = current->crossings;
    if (seen == CLAIMED || !atomic_compare_exchange_strong(&current->crossings, &seen, seen + 1))
        exit_tracer();
}

bool watchdog_claim(struct watchdog *watchdog)
{
    /* The exchange fails if the tracer has left the call, and perhaps moved its deadline. */
    uint64_t seen = watchdog->crossings;
    return seen % 2 && is_out_of_time(watchdog) &&
           atomic_compare_exchange_strong(&watchdog->crossings, &seen, CLAIMED);
}

bool watchdog_in_call(const struct watchdog *watchdog)
{
    return watchdog->crossings % 2;
}
