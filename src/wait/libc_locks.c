/* Recognises the C library's mutexes, rwlocks, condition variables, semaphores, barriers and joins
 * behind a futex wait. A stripped library has no names for the functions that wait, so a lock is
 * also recognised by its contents. Only glibc records owners. */
#include <linux/futex.h>

#include "wait_scan.h"

/* The size of the largest lock, an rwlock. A larger variable only contains the lock, so its name is
 * given with an offset. */
#define LOCK_MAX_BYTES 56
/* The size allowed for glibc's struct pthread, which a thread pointer points to. */
#define STRUCT_PTHREAD_MAX_BYTES 0x900
/* A plain lock's futex word is 0 when free, 1 when locked, and this when it also has waiters. */
#define LOCK_CONTENDED 2
/* The kernel's PID_MAX_LIMIT, which bounds every TID and every count of threads. */
#define TID_LIMIT (1 << 22)
/* All bits that glibc uses in a mutex's `kind`. */
#define MUTEX_KIND_BITS 0x3f3
/* The kinds whose futex word holds the owner's TID: robust and priority-inheriting mutexes. */
#define MUTEX_HAS_TID_IN_WORD 0x30
/* The bits of an rwlock's `readers` that show a writer holding it: WRPHASE and WRLOCKED. */
#define RWLOCK_WRITE_LOCKED 3
#define RWLOCK_READERS_YIELD 6
#define RWLOCK_FLAGS 7
/* An rwlock's `phase_futex` holds only two flag bits. */
#define RWLOCK_PHASE_FUTEX_MAX 3

/* The structs below mirror the first fields of glibc's own. */

struct glibc_mutex {
    uint32_t word, count;
    pid_t owner;
    uint32_t users, kind;
};

struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, padding[2];
    pid_t writer;
};

/* An rwlock before glibc 2.25. Readers sleep on the first futex, and writers on the second. */
struct old_glibc_rwlock {
    uint32_t guard, readers, readers_futex, writers_futex, queued_readers, queued_writers;
    pid_t writer;
};

/* The lock of a stdio FILE. Its owner is a thread pointer. From glibc 2.37, `count` leaves out the
 * first acquisition. */
struct glibc_stream_lock {
    uint32_t word, count;
    remote_addr owner;
};

struct glibc_semaphore {
    uint32_t value, waiters, scope; /* `scope` is FUTEX_PRIVATE_FLAG if it is shared, else 0 */
};

static bool is_plausible_locked_mutex(const struct glibc_mutex *mutex)
{
    if (mutex->owner <= 0 || mutex->owner >= TID_LIMIT || !mutex->users ||
        mutex->users >= TID_LIMIT || mutex->kind & ~MUTEX_KIND_BITS)
        return false;
    if (mutex->kind & MUTEX_HAS_TID_IN_WORD)
        return (pid_t)(mutex->word & FUTEX_TID_MASK) == mutex->owner;
    return mutex->word == 1 || mutex->word == LOCK_CONTENDED;
}

/* Handles a recorded owner that is no thread of this process. A lock in shared memory can be held
 * by another process. Any other lock is orphaned: its owner has exited, or was lost in a fork. */
static void add_owner_outside_process(struct wait_scan *scan, const struct waiter *waiter,
                                      pid_t tid, struct wait *wait)
{
    const struct target_facts *facts = target_facts(scan->context->target);
    const struct mapping *mapping = target_mapping_at(scan->context->target, wait->address);
    pid_t own_pid = facts->inner_pid ?: facts->pid;
    pid_t owner_pid = 0;
    if (!facts->has_inner_ids && target_has_procfs(scan->context->target))
        owner_pid = proc_tgid(tid);
    struct proc_info other;
    struct thread_id owner = {.host = scan->context->process.host, .pid = facts->pid, .tid = tid};
    if (wait->shared && mapping && mapping->shared) {
        /* The TID may be from another PID namespace, so failing to find it proves nothing. */
        if (owner_pid && owner_pid != facts->pid && proc_read_info(owner_pid, &other) &&
            !other.exited)
            *LIST_PUSH(scan->context->arena, &wait->owners) =
                (struct thread_id){.host = owner.host, .pid = owner_pid, .tid = tid};
        return;
    }
    /* An owner that is older than this process, or belongs to its parent, took the lock before the
     * fork. That owner may be the thread that called fork, which lives on as the main thread under
     * a new TID and can still unlock. So the lock is orphaned only if the main thread waits. */
    bool inherited = facts->forked && (tid < own_pid || (owner_pid && owner_pid == facts->ppid));
    if (!owners_no_new_threads(scan) || !owners_know_all_tids(scan) ||
        (inherited && waiter->thread->tid != facts->pid))
        return;
    wait->orphaned = inherited ? ORPHANED_BY_FORK : ORPHANED_BY_EXIT;
    if (inherited && owner_pid == facts->ppid)
        owner.pid = owner_pid;
    *LIST_PUSH(scan->context->arena, &wait->owners) = owner;
}

static void add_owner(struct wait_scan *scan, const struct waiter *waiter, pid_t tid,
                      struct wait *wait)
{
    const struct waiter *owner = owner_by_tid(scan, tid);
    const struct mapping *mapping = target_mapping_at(scan->context->target, wait->address);
    /* Containers that share memory each count their TIDs from 1, so the TID in a shared lock may
     * match a thread of this process by chance. */
    if (owner && wait->shared && mapping && mapping->shared &&
        (owner == waiter || target_facts(scan->context->target)->has_inner_ids))
        return;
    if (owner)
        owner_add_thread(scan, wait, owner);
    else
        add_owner_outside_process(scan, waiter, tid, wait);
}

/* Returns whether the futex is a mutex or a FILE's lock, and adds its owner if it records one. */
static bool describe_mutex(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    bool in_lock_function = waiter_is_in_function(waiter, "pthread_mutex_") ||
                            waiter_is_in_function(waiter, "lll_lock_wait");
    uint64_t operation = arguments[1] & FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)arguments[2];
    /* A waiter on a plain mutex expects LOCK_CONTENDED, and one on a robust mutex expects the bit
     * FUTEX_WAITERS. The other operations are for priority inheritance, and take no such value. */
    bool arguments_match = expected == LOCK_CONTENDED || expected & FUTEX_WAITERS ||
                           (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET);
    union {
        struct glibc_mutex mutex;
        struct glibc_stream_lock stream;
    } lock;
    if (!waiter->still_blocked || !arguments_match ||
        !target_read(scan->context->target, wait->address, &lock, sizeof(lock)))
        return in_lock_function;
    const struct waiter *stream_owner = NULL;
    if (lock.stream.word == LOCK_CONTENDED && (lock.stream.count || in_lock_function))
        stream_owner = owner_by_thread_pointer(scan, lock.stream.owner);
    /* A FILE's lock is recursive, so its owner never waits for it. */
    if (stream_owner && stream_owner != waiter)
        owner_add_thread(scan, wait, stream_owner);
    else if (is_plausible_locked_mutex(&lock.mutex) &&
             (in_lock_function || owner_by_tid(scan, lock.mutex.owner)))
        add_owner(scan, waiter, lock.mutex.owner, wait);
    else
        return in_lock_function;
    return true;
}

/* Returns whether the lock has the old layout. Its count of queued threads, which includes the
 * waiter, is padding in the present one. */
static bool describe_old_rwlock(struct wait_scan *scan, const struct waiter *waiter,
                                struct wait *wait)
{
    struct old_glibc_rwlock lock;
    bool writes = wait->address % sizeof(remote_addr);
    remote_addr start = wait->address - (writes ? offsetof(struct old_glibc_rwlock, writers_futex)
                                                : offsetof(struct old_glibc_rwlock, readers_futex));
    if (!target_read(scan->context->target, start, &lock, sizeof(lock)) ||
        lock.guard > LOCK_CONTENDED || lock.queued_readers >= TID_LIMIT ||
        lock.queued_writers >= TID_LIMIT || !(writes ? lock.queued_writers : lock.queued_readers))
        return false;
    /* A present-day reader that yields to a writer sleeps on the lock's first word. */
    if (!writes && !lock.writer &&
        (waiter->lwp.arguments[2] & RWLOCK_FLAGS) == RWLOCK_READERS_YIELD)
        return false;
    wait->address = start;
    if (waiter->still_blocked && !lock.guard && !lock.readers && lock.writer > 0 &&
        lock.writer < TID_LIMIT)
        add_owner(scan, waiter, lock.writer, wait);
    return true;
}

/* Moves the wait's address to the start of the rwlock, and adds the writer that holds it, if any.
 * Readers are not recorded. */
static void describe_rwlock(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct glibc_rwlock lock;
    remote_addr start = wait->address;
    /* A waiter sleeps on `readers`, `phase_futex` or `writers_futex`. Only the last is not aligned
     * like a pointer. The value that the waiter expects tells the other two apart. */
    if (start % sizeof(remote_addr))
        start -= offsetof(struct glibc_rwlock, writers_futex);
    else if ((uint32_t)waiter->lwp.arguments[2] <= RWLOCK_PHASE_FUTEX_MAX)
        start -= offsetof(struct glibc_rwlock, phase_futex);
    /* musl's layout is another, and its waiters expect a value with the sign bit set. */
    if ((int32_t)waiter->lwp.arguments[2] < 0 || describe_old_rwlock(scan, waiter, wait))
        return;
    wait->address = start;
    if (waiter->still_blocked && target_read(scan->context->target, start, &lock, sizeof(lock)) &&
        (lock.readers & RWLOCK_WRITE_LOCKED) == RWLOCK_WRITE_LOCKED && !lock.padding[0] &&
        !lock.padding[1] && lock.writer > 0 && lock.writer < TID_LIMIT)
        add_owner(scan, waiter, lock.writer, wait);
}

/* Returns whether the wait is a pthread_join, and adds the joined thread as its owner. A joiner
 * sleeps on a word of that thread's struct pthread, which the kernel clears when the thread exits.
 * Without symbols, a join is known by a shared futex whose expected value is that thread's TID. */
static bool describe_join(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    bool in_join_function = waiter_is_in_function(waiter, "pthread_join") ||
                            waiter_is_in_function(waiter, "join_ex") ||
                            waiter_is_in_function(waiter, "join_np");
    if (!in_join_function && !wait->shared)
        return false;
    FOR_EACH (other, &scan->context->waiters) {
        remote_addr pthread = other->lwp.thread_pointer;
        if (pthread && wait->address - pthread < STRUCT_PTHREAD_MAX_BYTES &&
            (in_join_function || owner_by_tid(scan, (pid_t)waiter->lwp.arguments[2]) == other)) {
            owner_add_thread(scan, wait, other);
            return true;
        }
    }
    return in_join_function;
}

static bool is_semaphore(struct wait_scan *scan, const struct waiter *waiter,
                         const struct wait *wait)
{
    if (waiter_is_in_function(waiter, "sem_wait") ||
        waiter_is_in_function(waiter, "sem_timedwait") ||
        waiter_is_in_function(waiter, "sem_clockwait"))
        return true;
    struct glibc_semaphore semaphore;
    const struct frame *innermost = waiter->thread->frames.items;
    return waiter->still_blocked && innermost && frame_origin(innermost) == SYSTEM_NAMELESS &&
           (waiter->lwp.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
           target_read(scan->context->target, wait->address, &semaphore, sizeof(semaphore)) &&
           !semaphore.value && semaphore.waiters && semaphore.waiters < TID_LIMIT &&
           semaphore.scope == (wait->shared ? FUTEX_PRIVATE_FLAG : 0);
}

static enum wait_kind classify_futex(struct wait_scan *scan, const struct waiter *waiter,
                                     struct wait *wait)
{
    if (waiter_is_in_function(waiter, "pthread_rwlock_")) {
        describe_rwlock(scan, waiter, wait);
        return WAIT_RWLOCK;
    }
    /* A thread that was woken from a condition variable locks the mutex again while still inside
     * pthread_cond_wait. It does so with another operation than FUTEX_WAIT_BITSET. */
    bool in_condvar = waiter_is_in_function(waiter, "pthread_cond_");
    if (in_condvar && (waiter->lwp.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET)
        return WAIT_CONDVAR;
    if (waiter_is_in_function(waiter, "pthread_barrier_"))
        return WAIT_BARRIER;
    if (describe_join(scan, waiter, wait))
        return WAIT_JOIN;
    if (describe_mutex(scan, waiter, wait))
        return WAIT_MUTEX;
    if (in_condvar)
        return WAIT_CONDVAR;
    return is_semaphore(scan, waiter, wait) ? WAIT_SEMAPHORE : WAIT_FUTEX;
}

void libc_lock_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    wait->kind = classify_futex(scan, waiter, wait);
    const struct mapping *mapping = target_mapping_at(scan->context->target, wait->address);
    struct object_name *name =
        wait->kind == WAIT_JOIN ? NULL : wait_scan_object_name(scan, wait->address);
    wait->shared &= !mapping || mapping->shared;
    if (name && !name->searched) {
        name->text = modules_name_variable(scan->context->modules, wait->address, LOCK_MAX_BYTES,
                                           scan->context->arena);
        name->searched = true;
    }
    wait->object = name ? name->text : NULL;
}
