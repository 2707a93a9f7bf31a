/* Finds the threads, such as heartbeats, that wake on a timer but cannot end another thread's wait,
 * because their code can reach neither its object nor any pipe or lock that leads to another
 * process. */
#include "wait_scan.h"

/* With more threads on timers than this, the search would hold up the dump. */
#define MAX_CANDIDATES 16
#define FIRST_ORDINARY_FD 3

static bool lasts_for_ever(const struct waiter *waiter)
{
    return waiter->wait && waiter->wait->timeout != TIMEOUT_SET;
}

static bool is_awaited_fd(struct wait_scan *scan, int fd)
{
    FOR_EACH (other, &scan->context->waiters) {
        if (lasts_for_ever(other) && other->wait->socket && (int)other->lwp.arguments[0] == fd)
            return true;
    }
    const char *name = target_fd_name(scan->context->target, fd, &scan->scratch);
    return fd >= FIRST_ORDINARY_FD && name && text_starts_with(name, "pipe:[");
}

static bool reads_from_lwpstack(struct wait_scan *scan, const struct waiter *waiter, int fd)
{
    if (waiter->wait->role != ROLE_LWPSTACK)
        return false;
    thread_id_list writers = process_wait_descriptor_owners(scan, (struct awaited_fd){.fd = fd});
    return own_process_is_sole_owner(scan, &writers);
}

static bool is_bystander(struct wait_scan *scan, const struct waiter *waiter,
                         const struct pystack *stack)
{
    struct pyreach reach = python_reach(scan->context->python, stack);
    if (!reach.complete || reach.has_process_lock)
        return false;
    FOR_EACH (other, &scan->context->waiters) {
        if (lasts_for_ever(other) && address_list_has(&reach.objects, other->wait->address))
            return false;
    }
    FOR_EACH (fd, &reach.fds) {
        if (is_awaited_fd(scan, *fd) && !reads_from_lwpstack(scan, waiter, *fd))
            return false;
    }
    return true;
}

/* A wait on an object that was not found could be on any that a thread reaches. */
static bool has_known_object(const struct wait *wait)
{
    return wait->kind < WAIT_PYTHON_LOCK || wait->address || wait->owners.count;
}

void bystanders_find(struct wait_scan *scan)
{
    LIST(struct waiter *) candidates = {0};
    bool any_blocked = false;
    FOR_EACH (waiter, &scan->context->waiters) {
        struct thread thread = *waiter->thread;
        thread.wait = waiter->wait;
        if (thread_waits_on_timer(&thread) && waiter_is_idle(scan, waiter))
            *LIST_PUSH(&scan->scratch, &candidates) = waiter;
        if (lasts_for_ever(waiter) && !has_known_object(waiter->wait))
            return;
        any_blocked = any_blocked || (lasts_for_ever(waiter) && !waiter_is_idle(scan, waiter));
    }
    if (!scan->context->python || !any_blocked || candidates.count > MAX_CANDIDATES)
        return;
    FOR_EACH (candidate, &candidates) {
        const struct pystack *stack = python_wait_current_stack(scan, *candidate);
        (*candidate)->bystander = stack && is_bystander(scan, *candidate, stack);
    }
}
