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

static void take_notes(struct look *look, const struct waiter *waiter, const struct pystack *stack)
{
    struct interpreter *python = look->scene->python;
    struct lock_notes *notes = look->locks;
    address_list entered = python_entered_locks(python, stack);
    FOR_EACH (lock, &entered)
        *LIST_PUSH(&look->scratch, &notes->entries) = (struct entry){*lock, waiter};
    bool blocked = waiter->steady && call_is_untimed_futex(waiter);
    remote_addr awaited =
        blocked ? python_awaited_lock(python, stack, waiter->lwp.arguments[0]).address : 0;
    pyrelease_list releases = python_releases(python, stack);
    FOR_EACH (release, &releases)
        *LIST_PUSH(&look->scratch, &notes->releases) =
            (struct release){*release, waiter, release->lock == awaited};
    notes->has_helper |= !blocked && stack->frames.count > 1;
}

static const struct lock_notes *notes_of(struct look *look)
{
    if (look->locks)
        return look->locks;
    look->locks = arena_alloc(&look->scratch, sizeof(*look->locks));
    FOR_EACH (waiter, &look->scene->waiters) {
        const struct pystack *stack = interpreter_stack_of(look, waiter);
        if (stack)
            take_notes(look, waiter, stack);
    }
    return look->locks;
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

static bool was_ever_threaded(const struct look *look)
{
    static const char *const flag = "__libc_single_threaded";
    FOR_EACH (module, modules_list(look->scene->modules)) {
        remote_addr address = 0;
        char single = 0;
        if (text_starts_with(text_basename(module_path(*module)), "libc.so"))
            module_find_symbols(*module, &flag, 1, true, &address);
        if (address && target_read(look->scene->target, address, &single, sizeof(single)))
            return !single;
    }
    return true;
}

void infer_owner(struct look *look, const struct waiter *waiter, struct wait *wait)
{
    struct wait_scene *scene = look->scene;
    const struct lock_notes *notes = notes_of(look);
    const struct waiter *holder = only_one_inside(notes, wait->address);
    /* A call of acquire on a lock that is taken is also the way to wait for a signal. */
    bool by_hand = python_acquires_by_hand(scene->python, interpreter_stack_of(look, waiter));
    bool awaits_handler = by_hand && waiter->thread->tid == target_facts(scene->target)->pid &&
                          target_handles_signals(scene->target);
    bool alone = scene->waiters.count == 1 && wait->timeout == TIMEOUT_NONE && !awaits_handler &&
                 owners_are_all_known(look);
    if (holder == waiter && by_hand && (notes->has_helper || awaits_handler))
        holder = NULL;
    if (holder && !may_be_released(notes, wait->address, holder, waiter))
        owner_add_thread(look, wait, holder);
    else if (alone && (target_facts(scene->target)->forked || was_ever_threaded(look)))
        wait->orphaned = owner_loss(look);
    else if (alone)
        owner_add_thread(look, wait, waiter);
    wait->inferred = wait->owners.count || wait->orphaned;
}
