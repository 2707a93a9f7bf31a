/* Decides which waits a signal handler of the process could end. */
#include <signal.h>

#include "lwpstack/procfs.h"
#include "wait_scan.h"

/* Python always catches SIGINT, so only the main thread's code can show that it has a handler of
 * its own. */
static bool names_sigint(struct wait_scan *scan)
{
    FOR_EACH (waiter, &scan->context->waiters) {
        if (waiter->thread->tid != scan->context->process.pid || !waiter->still_blocked)
            continue;
        const struct pystack *stack = python_wait_current_stack(scan, waiter);
        return stack && python_stack_uses_name(scan->context->python, stack, "SIGINT");
    }
    return false;
}

void signal_handlers_find(struct wait_scan *scan)
{
    scan->handled_signals = target_handled_signals(scan->context->target);
    scan->handles_signals = scan->handled_signals || (scan->context->python && names_sigint(scan));
}

/* Python's signal handlers do not run while the thread sleeps in native code, and a native handler
 * can post a semaphore but not signal a condition variable. A server's handlers do not feed a queue
 * or finish a future on which one request waits. */
bool signal_handler_may_end(const struct wait_scan *scan, const struct waiter *waiter,
                            const struct wait *wait)
{
    if (!scan->handles_signals)
        return false;
    if (wait->kind == WAIT_SEMAPHORE || wait->kind == WAIT_PYTHON_LOCK ||
        wait->kind == WAIT_PYTHON_EVENT)
        return true;
    return wait->kind >= WAIT_PYTHON_LOCK && !thread_is_in_task(waiter->thread);
}

/* The kernel does not show whether an alarm is set. */
bool signal_alarm_may_end(const struct wait_scan *scan, const struct waiter *waiter,
                          const struct wait *wait)
{
    const struct wait_context *context = scan->context;
    return context->python && waiter->thread->tid == context->process.pid &&
           wait->timeout == TIMEOUT_NONE && wait->owners.count && !wait_is_on_futex(wait) &&
           scan->handled_signals & procfs_signal_bit(SIGALRM);
}
