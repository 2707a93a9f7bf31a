/* Finds the holder of a lock of multiprocessing. The lock is a semaphore in a file that the
 * processes map, and it records no owner. But each process has a SemLock object for it, which
 * counts how often that process holds it. If no process that maps the file holds the lock, its
 * holder has died. A semaphore that is no lock can be released by any of those processes. */
#include "wait_scan.h"

/* What the processes say about one semaphore. */
struct semaphore_holders {
    struct mapping file;
    thread_id_list holders;
    bool all_answered; /* the SemLock of each process that maps the file was found */
    bool searched_host, others_may_map;
};

struct lock_link {
    const wait_context_list *contexts;
    struct arena scratch;
    LIST(struct semaphore_holders) semaphores;
};

static bool awaits_process_lock(const struct waiter *waiter)
{
    return waiter->wait && (waiter->wait->role == ROLE_PROCESS_LOCK ||
                            waiter->wait->role == ROLE_PROCESS_SEMAPHORE);
}

bool waits_need_link(const wait_context_list *contexts)
{
    FOR_EACH (context, contexts) {
        FOR_EACH (waiter, &(*context)->waiters) {
            if (awaits_process_lock(waiter) && target_has_procfs((*context)->target))
                return true;
        }
    }
    return false;
}

static bool is_same_file(const struct mapping *a, const struct mapping *b)
{
    return a->inode == b->inode && a->device == b->device;
}

/* The address of the semaphore in this process, or 0. */
static remote_addr semaphore_in(const struct wait_context *context, const struct mapping *file)
{
    FOR_EACH (mapping, target_mappings(context->target)) {
        if (is_same_file(mapping, file))
            return mapping->start;
    }
    return 0;
}

static void add_holder(struct lock_link *link, const struct wait_context *context,
                       remote_addr thread_pointer, struct semaphore_holders *semaphore)
{
    struct thread_id holder = {.host = context->process.host,
                               .pid = context->process.pid,
                               .name = process_command(&context->process, context->arena)};
    FOR_EACH (waiter, &context->waiters) {
        if (thread_pointer && waiter->lwp.thread_pointer == thread_pointer) {
            holder.tid = waiter->thread->tid;
            holder.name = waiter->thread->name;
        }
    }
    *LIST_PUSH(&link->scratch, &semaphore->holders) = holder;
}

/* The objects that may be the process's SemLock. A forked process has it at the same address as its
 * relatives, and a spawned one must be searched. */
static address_list list_candidates(struct lock_link *link, const struct wait_context *context,
                                    remote_addr known_address, bool searches)
{
    address_list candidates = {0};
    *LIST_PUSH(&link->scratch, &candidates) = known_address;
    for (size_t i = 0; searches && i < context->waiters.count; i++) {
        struct pystack stack =
            python_read_stack(context->python, context->waiters.items[i].lwp.thread_pointer, false);
        struct pyreach reach = python_reach(context->python, &stack);
        FOR_EACH (object, &reach.objects)
            *LIST_PUSH(&link->scratch, &candidates) = *object;
    }
    return candidates;
}

/* Whether a lock that this thread took may be released by another, which waits on a timer. */
static bool may_pass_to_timer(const struct wait_context *context, struct pylock lock)
{
    struct pystack stack = python_read_stack(context->python, lock.owner, false);
    address_list entered = python_entered_locks(context->python, &stack);
    FOR_EACH (waiter, &context->waiters) {
        if (waiter->lwp.thread_pointer != lock.owner && !waiter->bystander && waiter->wait &&
            (waiter->wait->kind == WAIT_SLEEP || waiter->wait->timeout == TIMEOUT_SET))
            return !address_list_has(&entered, lock.address);
    }
    return false;
}

static void ask_process(struct lock_link *link, const struct wait_context *context,
                        remote_addr known_address, bool searches,
                        struct semaphore_holders *semaphore)
{
    remote_addr address = semaphore_in(context, &semaphore->file);
    if (!address || !context->python) {
        semaphore->all_answered &= !address;
        return;
    }
    python_begin_read(context->python, &link->scratch);
    address_list candidates = list_candidates(link, context, known_address, searches);
    struct pylock found = {0};
    for (size_t i = 0; i < candidates.count && !found.owner; i++) {
        struct pylock lock =
            python_read_process_lock(context->python, candidates.items[i], address);
        if (lock.kind)
            found = lock;
    }
    bool any_thread = found.owner && may_pass_to_timer(context, found);
    python_end_read(context->python);
    semaphore->all_answered &= found.kind != PYLOCK_NONE;
    if (found.owner)
        add_holder(link, context, any_thread ? 0 : found.owner, semaphore);
}

static bool may_run_again(const struct wait_context *context)
{
    FOR_EACH (waiter, &context->waiters) {
        if (!waiter->bystander && (!waiter->wait || waiter->wait->timeout != TIMEOUT_NONE))
            return true;
    }
    return target_handled_signals(context->target);
}

/* Lists the processes that could release the semaphore, unless one of them may yet do so anyway. */
static void list_users(struct lock_link *link, struct semaphore_holders *semaphore)
{
    FOR_EACH (context, link->contexts) {
        if (!semaphore_in(*context, &semaphore->file))
            continue;
        if (may_run_again(*context)) {
            semaphore->holders.count = 0;
            return;
        }
        add_holder(link, *context, 0, semaphore);
    }
}

static struct semaphore_holders *find_holders(struct lock_link *link, const struct mapping *file,
                                              const struct wait *wait)
{
    FOR_EACH (known, &link->semaphores) {
        if (is_same_file(&known->file, file))
            return known;
    }
    struct semaphore_holders *semaphore = LIST_PUSH(&link->scratch, &link->semaphores);
    semaphore->file = *file;
    if (wait->role == ROLE_PROCESS_SEMAPHORE) {
        list_users(link, semaphore);
        return semaphore;
    }
    for (int searches = 0; searches <= 1 && !semaphore->holders.count; searches++) {
        semaphore->all_answered = true;
        FOR_EACH (context, link->contexts)
            ask_process(link, *context, wait->address, searches, semaphore);
    }
    return semaphore;
}

static bool knows_every_user(struct lock_link *link, struct semaphore_holders *semaphore)
{
    if (!semaphore->searched_host) {
        id_list known = {0};
        FOR_EACH (context, link->contexts)
            *LIST_PUSH(&link->scratch, &known) = (*context)->process.pid;
        semaphore->others_may_map = proc_others_may_map(&semaphore->file, &known);
        semaphore->searched_host = true;
    }
    return !semaphore->others_may_map;
}

/* A thread that calls `acquire` may be waiting for another process's signal. */
static bool awaits_as_mutex(struct lock_link *link, const struct wait_context *context,
                            const struct waiter *waiter)
{
    python_begin_read(context->python, &link->scratch);
    struct pystack stack = python_read_stack(context->python, waiter->lwp.thread_pointer, false);
    bool as_mutex = stack.frames.count &&
                    python_awaits_as_mutex(context->python, &stack, waiter->wait->address);
    python_end_read(context->python);
    return as_mutex;
}

/* Returns a wait that has only the owners, or the reason why there are none. */
static struct wait find_owners(struct lock_link *link, const struct wait_context *context,
                               const struct waiter *waiter)
{
    struct wait found = {0};
    remote_addr futex = waiter->lwp.arguments[0];
    const struct mapping *file = target_mapping_at(context->target, futex);
    if (!file || !file->inode)
        return found;
    struct semaphore_holders *semaphore = find_holders(link, file, waiter->wait);
    const thread_id_list *holders = &semaphore->holders;
    if (waiter->wait->role == ROLE_PROCESS_SEMAPHORE &&
        (!holders->count || !knows_every_user(link, semaphore)))
        return found;
    /* A child of a bare fork inherits its parent's count, and so seems to hold the lock itself. */
    bool only_itself = holders->count == 1 && holders->items->tid == waiter->thread->tid;
    uint32_t value = 1;
    if ((only_itself || !holders->count) &&
        !(semaphore->all_answered && knows_every_user(link, semaphore) &&
          (!only_itself || awaits_as_mutex(link, context, waiter)) &&
          target_read(context->target, futex, &value, sizeof(value)) && !value))
        return found;
    FOR_EACH (holder, holders)
        *LIST_PUSH(context->arena, &found.owners) = *holder;
    found.orphaned = holders->count ? NOT_ORPHANED : ORPHANED_BY_EXIT;
    return found;
}

void waits_link(const wait_context_list *contexts)
{
    struct lock_link link = {.contexts = contexts};
    FOR_EACH (context, contexts) {
        FOR_EACH (waiter, &(*context)->waiters) {
            struct wait *wait = waiter->wait;
            if (!awaits_process_lock(waiter) ||
                (waiter->linked && !wait->owners.count && !wait->orphaned))
                continue;
            struct wait found = find_owners(&link, *context, waiter);
            if (waiter->linked && !wait_has_same_owners(wait, &found))
                found = (struct wait){0};
            wait->owners = found.owners;
            wait->orphaned = found.orphaned;
            waiter->linked = true;
        }
    }
    arena_clear(&link.scratch);
}
