/* Who holds a plain Python Lock. Any thread may release one, and some programs signal that way. */
#include "wait_scan.h"

/* A thread that is inside a `with` block on a lock. */
struct entry {
    remote_addr lock;
    const struct waiter *waiter;
};

struct release {
    struct pyrelease what;
    const struct waiter *waiter;
    bool waits_for_it;
};

struct lock_notes {
    LIST(struct entry) entries;
    LIST(struct release) releases;
    bool has_helper; /* a thread that can move, and whose next calls we do not know */
};

static void take_notes(struct wait_scan *scan, const struct waiter *waiter,
                       const struct pystack *stack)
{
    struct interpreter *python = scan->context->python;
    struct lock_notes *notes = scan->locks;
    address_list entered = python_entered_locks(python, stack);
    FOR_EACH (lock, &entered)
        *LIST_PUSH(&scan->scratch, &notes->entries) = (struct entry){*lock, waiter};
    bool blocked = waiter->still_blocked && syscall_is_untimed_futex(waiter);
    remote_addr awaited =
        blocked ? python_awaited_lock(python, stack, waiter->lwp.arguments[0]).address : 0;
    pyrelease_list releases = python_releases(python, stack);
    FOR_EACH (release, &releases)
        *LIST_PUSH(&scan->scratch, &notes->releases) =
            (struct release){*release, waiter, release->lock == awaited};
    notes->has_helper |= !blocked && stack->frames.count > 1;
}

static const struct lock_notes *notes_of(struct wait_scan *scan)
{
    if (scan->locks)
        return scan->locks;
    scan->locks = arena_alloc(&scan->scratch, sizeof(*scan->locks));
    FOR_EACH (waiter, &scan->context->waiters) {
        const struct pystack *stack = interpreter_stack_of(scan, waiter);
        if (stack)
            take_notes(scan, waiter, stack);
    }
    return scan->locks;
}

static const struct waiter *only_one_inside(const struct lock_notes *notes, remote_addr lock)
{
    const struct waiter *only = NULL;
    FOR_EACH (entry, &notes->entries) {
        if (entry->lock == lock && only && only != entry->waiter)
            return NULL;
        only = entry->lock == lock ? entry->waiter : only;
    }
    return only;
}

/* The holder may have let go by hand. The code of a module has all its locks at hand, so it counts
 * only against the boldest claim: that a thread waits for itself. */
static bool may_be_released(const struct lock_notes *notes, remote_addr lock,
                            const struct waiter *holder, const struct waiter *waiter)
{
    FOR_EACH (release, &notes->releases) {
        if (release->what.lock == lock && (!release->waits_for_it || release->waiter == holder) &&
            (!release->what.in_module || holder == waiter))
            return true;
    }
    return false;
}

static bool was_ever_threaded(const struct wait_scan *scan)
{
    static const char *const flag = "__libc_single_threaded";
    FOR_EACH (module, modules_list(scan->context->modules)) {
        remote_addr address = 0;
        char single = 0;
        if (text_starts_with(text_basename(module_path(*module)), "libc.so"))
            module_find_symbols(*module, &flag, 1, true, &address);
        if (address && target_read(scan->context->target, address, &single, sizeof(single)))
            return !single;
    }
    return true;
}

void infer_owner(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct wait_context *context = scan->context;
    const struct lock_notes *notes = notes_of(scan);
    const struct waiter *holder = only_one_inside(notes, wait->address);
    /* A call of acquire on a lock that is taken is also the way to wait for a signal. */
    bool by_hand = python_calls_acquire(context->python, interpreter_stack_of(scan, waiter));
    bool awaits_handler = by_hand && waiter->thread->tid == target_facts(context->target)->pid &&
                          target_handles_signals(context->target);
    bool alone = context->waiters.count == 1 && wait->timeout == TIMEOUT_NONE && !awaits_handler &&
                 owners_are_all_known(scan);
    if (holder == waiter && by_hand && (notes->has_helper || awaits_handler))
        holder = NULL;
    if (holder && !may_be_released(notes, wait->address, holder, waiter))
        owner_add_thread(scan, wait, holder);
    else if (alone && (target_facts(context->target)->forked || was_ever_threaded(scan)))
        wait->orphaned = owner_loss(scan);
    else if (alone)
        owner_add_thread(scan, wait, waiter);
    wait->inferred = wait->owners.count || wait->orphaned;
}
