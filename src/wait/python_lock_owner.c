/* Infers who holds a threading.Lock, which records no owner, from the `with` blocks that threads
 * are in. Any thread may release a Lock, and some programs use that as a signal, so no owner is
 * named where other code could release the lock. */
#include "wait_scan.h"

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
    uses->other_thread_may_release |= !blocked && stack->frames.count > 1;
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

static const struct waiter *only_thread_in_with_block(const struct python_lock_uses *uses,
                                                      remote_addr lock)
{
    const struct waiter *only = NULL;
    FOR_EACH (block, &uses->with_blocks) {
        if (block->lock != lock)
            continue;
        if (only && only != block->waiter)
            return NULL;
        only = block->waiter;
    }
    return only;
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

void python_lock_infer_owner(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct wait_context *context = scan->context;
    const struct python_lock_uses *uses = get_lock_uses(scan);
    const struct waiter *holder = only_thread_in_with_block(uses, wait->address);
    /* Calling acquire() on a lock that is held is also a way to wait until another thread, or a
     * signal handler, releases it. Python runs signal handlers only in the main thread. */
    bool calls_acquire =
        python_calls_acquire(context->python, python_wait_current_stack(scan, waiter));
    bool may_await_signal_handler = calls_acquire &&
                                    waiter->thread->tid == target_facts(context->target)->pid &&
                                    target_handles_signals(context->target);
    /* Nothing can end the wait of a process's only thread. Either the lock's holder is gone, or, if
     * there never was another thread, the waiter holds the lock itself. */
    bool alone = context->waiters.count == 1 && wait->timeout == TIMEOUT_NONE &&
                 !may_await_signal_handler && owners_no_new_threads(scan);
    if (holder == waiter && calls_acquire &&
        (uses->other_thread_may_release || may_await_signal_handler))
        holder = NULL;
    if (holder && !may_be_released(uses, wait->address, holder, waiter))
        owner_add_thread(scan, wait, holder);
    else if (alone && (target_facts(context->target)->forked || was_ever_threaded(scan)))
        wait->orphaned = owner_orphan_cause(scan);
    else if (alone)
        owner_add_thread(scan, wait, waiter);
    wait->inferred = wait->owners.count || wait->orphaned;
}
