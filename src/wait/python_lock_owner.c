/* Infers who holds a threading.Lock, which records no owner, from the `with` blocks that threads
 * are in and from the code that would release it. Any thread may release a Lock, and some programs
 * use that as a signal, so a thread that calls `acquire` is given more benefit of the doubt. */
#include <string.h>

#include "wait_scan.h"

/* How much of a stack is searched for the file whose lock its thread holds. */
#define OWNER_STACK_BYTES 65536

/* A thread that is inside a `with` block on a lock. */
struct lock_with_block {
    remote_addr lock;
    const struct waiter *waiter;
};

/* A thread with a frame whose code could call release() on a lock. */
struct lock_release {
    struct pyrelease site;
    const struct waiter *waiter;
    bool awaits_same_lock; /* the thread is itself blocked on that lock, with no timeout */
};

/* What all threads of the process do with locks. */
struct python_lock_uses {
    LIST(struct lock_with_block) with_blocks;
    LIST(struct lock_release) releases;
    /* Some thread is not blocked for good, and what it will call next is not known. */
    bool other_thread_may_release;
};

static void collect_lock_uses(struct wait_scan *scan, const struct waiter *waiter,
                              const struct pystack *stack)
{
    struct interpreter *python = scan->context->python;
    struct python_lock_uses *uses = scan->lock_uses;
    address_list entered = python_entered_locks(python, stack);
    FOR_EACH (lock, &entered)
        *LIST_PUSH(&scan->scratch, &uses->with_blocks) = (struct lock_with_block){*lock, waiter};
    bool blocked = waiter->still_blocked && syscall_is_untimed_futex(waiter);
    remote_addr awaited =
        blocked ? python_awaited_lock(python, stack, waiter->lwp.arguments[0]).address : 0;
    pyrelease_list releases = python_releases(python, stack);
    FOR_EACH (release, &releases)
        *LIST_PUSH(&scan->scratch, &uses->releases) = (struct lock_release){
            .site = *release, .waiter = waiter, .awaits_same_lock = release->lock == awaited};
    uses->other_thread_may_release |= !blocked && !waiter->bystander && stack->frames.count > 1;
}

static const struct python_lock_uses *get_lock_uses(struct wait_scan *scan)
{
    if (scan->lock_uses)
        return scan->lock_uses;
    scan->lock_uses = arena_alloc(&scan->scratch, sizeof(*scan->lock_uses));
    FOR_EACH (waiter, &scan->context->waiters) {
        const struct pystack *stack = python_wait_current_stack(scan, waiter);
        if (stack)
            collect_lock_uses(scan, waiter, stack);
    }
    return scan->lock_uses;
}

/* Counts the threads that are inside a `with` block on the lock, and sets `*holder` to the last. */
static size_t count_with_blocks(const struct python_lock_uses *uses, remote_addr lock,
                                const struct waiter **holder)
{
    size_t count = 0;
    FOR_EACH (block, &uses->with_blocks) {
        if (block->lock == lock && (!count || *holder != block->waiter)) {
            *holder = block->waiter;
            count++;
        }
    }
    return count;
}

/* Whether some code could release the lock, so that `holder` is not surely its owner. A thread that
 * is blocked on the lock cannot release it, except that the holder may have done so earlier, inside
 * its `with` block. Module-level code can reach every global lock, so it counts only against the
 * strongest claim: that a thread waits for itself. */
static bool may_be_released(const struct python_lock_uses *uses, remote_addr lock,
                            const struct waiter *holder, const struct waiter *waiter)
{
    FOR_EACH (release, &uses->releases) {
        if (release->site.lock == lock &&
            (!release->awaits_same_lock || release->waiter == holder) &&
            (!release->site.in_module || holder == waiter))
            return true;
    }
    return false;
}

/* Whether the process has ever had a second thread, or may have: only glibc from 2.32 tells. */
static bool was_ever_threaded(const struct wait_scan *scan)
{
    static const char *const symbol = "__libc_single_threaded";
    FOR_EACH (module, modules_list(scan->context->modules)) {
        remote_addr address = 0;
        char single_threaded = 0;
        if (text_starts_with(text_basename(module_path(*module)), "libc.so"))
            module_find_symbols(*module, &symbol, 1, true, &address);
        if (address &&
            target_read(scan->context->target, address, &single_threaded, sizeof(single_threaded)))
            return !single_threaded;
    }
    return true;
}

/* Whether the thread may have acquired the lock by hand, or may release it. A frame that waits for
 * the lock has not got it, but one of its callers may have. */
static bool may_hold(const struct lock_release *release, remote_addr lock)
{
    const struct pyrelease *site = &release->site;
    return site->lock == lock && (!release->awaits_same_lock ||
                                  (!site->is_innermost && site->acquires && site->in_block));
}

static bool is_owner(const struct wait *wait, const struct waiter *waiter)
{
    FOR_EACH (owner, &wait->owners) {
        if (owner->tid == waiter->thread->tid && !owner->task)
            return true;
    }
    return false;
}

/* Whether a thread other than the owners is at work, and so could hold the lock out of sight. */
static bool other_thread_is_active(struct wait_scan *scan, const struct wait *wait)
{
    FOR_EACH (other, &scan->context->waiters) {
        bool blocked = other->still_blocked && syscall_is_untimed_futex(other);
        if (!blocked && !is_owner(wait, other) && !waiter_is_idle(scan, other))
            return true;
    }
    return false;
}

/* Makes owners of the threads whose code would release the lock. Returns whether there are any,
 * even if they are too doubtful to be named. */
static bool add_releasing_threads(struct wait_scan *scan, struct wait *wait)
{
    bool acquires = false, in_block = false;
    FOR_EACH (release, &get_lock_uses(scan)->releases) {
        if (!may_hold(release, wait->address))
            continue;
        acquires |= release->site.acquires;
        in_block |= release->site.acquires && release->site.in_block;
        if (!is_owner(wait, release->waiter))
            owner_add_thread(scan, wait, release->waiter);
    }
    bool found = wait->owners.count;
    if (!acquires || (!in_block && other_thread_is_active(scan, wait)))
        wait->owners.count = 0;
    return found;
}

/* A thread in an event loop can have a suspended task that holds a lock, and the server of a
 * multiprocessing Manager holds locks for its clients. */
static bool has_only_plain_library_code(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame_role(frame) == FRAME_FORKS)
            break;
        const char *file = frame->kind == FRAME_PYTHON ? frame->file : "";
        if (frame_origin(frame) == OWN_PYTHON || strstr(file, "asyncio/") ||
            strstr(file, "gevent/") || strstr(file, "trio/") || strstr(file, "uvloop/") ||
            strstr(file, "/managers.py"))
            return false;
    }
    return true;
}

/* Whether no other thread can be the holder. In a forked process that goes for an idle thread of a
 * library, if the lock is a mutex: such a thread holds none between two tasks. */
static bool no_thread_can_hold(struct wait_scan *scan, const struct wait *wait, bool as_mutex)
{
    FOR_EACH (other, &scan->context->waiters) {
        if (other->bystander || (other->wait && other->wait->address == wait->address &&
                                 other->wait->timeout == TIMEOUT_NONE))
            continue;
        if (!waiter_is_idle(scan, other))
            return false;
        bool runs_python = thread_innermost_python(other->thread);
        if (runs_python && !(as_mutex && scan->context->process.forked &&
                             has_only_plain_library_code(other->thread)))
            return false;
    }
    return owners_no_new_threads(scan);
}

static void infer_for_plain_lock(struct wait_scan *scan, const struct waiter *waiter,
                                 const struct pystack *stack, struct wait *wait)
{
    struct wait_context *context = scan->context;
    const struct python_lock_uses *uses = get_lock_uses(scan);
    const struct waiter *holder = NULL;
    size_t holders = count_with_blocks(uses, wait->address, &holder);
    bool as_mutex = python_awaits_as_mutex(context->python, stack, wait->address);
    /* Python runs signal handlers only in the main thread. */
    bool may_await_handler =
        !as_mutex && waiter->thread->tid == context->process.pid && scan->handles_signals;
    /* A thread that the dump shows in the same wait has got the lock since. */
    if (holders == 1 && holder != waiter && syscall_is_untimed_futex(holder) &&
        holder->lwp.arguments[0] == waiter->lwp.arguments[0])
        return;
    if (holders == 1) {
        bool may_await_signal =
            holder == waiter && (uses->other_thread_may_release || may_await_handler);
        if (as_mutex ||
            (!may_await_signal && !may_be_released(uses, wait->address, holder, waiter)))
            owner_add_thread(scan, wait, holder);
    }
    remote_addr task = holders ? 0 : task_holding_lock(scan, wait->address);
    if (task && as_mutex)
        owner_add_task(scan, wait, task);
    if (holders || task || may_await_handler || add_releasing_threads(scan, wait) ||
        wait->timeout != TIMEOUT_NONE || !no_thread_can_hold(scan, wait, as_mutex))
        return;
    /* Either the lock's holder is gone, or, if there never was another thread, the waiter holds the
     * lock itself. */
    if (context->process.forked || was_ever_threaded(scan))
        wait->orphaned = owner_orphan_cause(scan);
    else
        owner_add_thread(scan, wait, waiter);
}

/* After a fork, a new thread often gets the thread pointer of one that did not come along, and so
 * seems to own that thread's RLocks. */
static bool has_owner_by_chance(struct wait_scan *scan, const struct wait *wait)
{
    if (!scan->context->process.forked || wait->owners.count != 1 ||
        wait->owners.items->tid == scan->context->process.pid)
        return false;
    const struct python_lock_uses *uses = get_lock_uses(scan);
    const struct waiter *holder = NULL;
    FOR_EACH (release, &uses->releases) {
        if (may_hold(release, wait->address) && is_owner(wait, release->waiter))
            return false;
    }
    FOR_EACH (other, &scan->context->waiters) {
        if (is_owner(wait, other))
            return waiter_is_idle(scan, other) &&
                   !count_with_blocks(uses, wait->address, &holder) &&
                   (other->bystander || has_only_plain_library_code(other->thread));
    }
    return false;
}

/* The same goes for the lock of a buffered file, whose true owner is inside a call on the file. The
 * new thread has the old one's stack too, with its stale pointers, but no call on a file is idle in
 * a sleep or on a futex. */
static bool is_in_call_on(struct wait_scan *scan, const struct waiter *owner, remote_addr file)
{
    if (!owner->sleep_state.asleep)
        return true;
    if (waiter_is_idle(scan, owner) &&
        (owner->wait->kind == WAIT_SLEEP || wait_is_on_futex(owner->wait)))
        return false;
    address_list pointers = waiter_stack_pointers(scan, owner, OWNER_STACK_BYTES);
    return address_list_has(&pointers, file);
}

static void check_buffer_owner(struct wait_scan *scan, const struct waiter *waiter,
                               struct wait *wait)
{
    FOR_EACH (other, &scan->context->waiters) {
        if (!is_owner(wait, other) || other == waiter || is_in_call_on(scan, other, wait->address))
            continue;
        wait->owners.count = 0;
        wait->inferred = waiter_is_idle(scan, other);
        wait->orphaned = wait->inferred ? ORPHANED_BY_FORK : NOT_ORPHANED;
    }
}

void python_lock_infer_owner(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    if (wait->kind < WAIT_PYTHON_LOCK && wait->role != ROLE_BUFFER_LOCK)
        return;
    const struct pystack *stack = python_wait_current_stack(scan, waiter);
    bool is_finalizing =
        waiter->lwp.thread_pointer &&
        python_finalizing_thread(scan->context->python) == waiter->lwp.thread_pointer;
    if (wait->kind == WAIT_PYTHON_LOCK && !wait->role && stack) {
        infer_for_plain_lock(scan, waiter, stack, wait);
        wait->inferred = wait->owners.count || wait->orphaned;
    } else if (wait->kind == WAIT_PYTHON_RLOCK && has_owner_by_chance(scan, wait)) {
        wait->owners.count = 0;
        wait->orphaned = ORPHANED_BY_FORK;
        wait->inferred = true;
    } else if (wait->role == ROLE_BUFFER_LOCK && scan->context->process.forked) {
        check_buffer_owner(scan, waiter, wait);
    }
    if (is_finalizing && wait->timeout == TIMEOUT_NONE && !is_owner(wait, waiter)) {
        wait->orphaned = ORPHANED_BY_SHUTDOWN;
        wait->inferred &= wait->owners.count != 0;
    }
}
