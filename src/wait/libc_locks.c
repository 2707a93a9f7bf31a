/* The C library's locks. A stripped library has no names for the functions that wait, so a lock is
 * also known by its contents. Only glibc records owners. */
#include <linux/futex.h>

#include "wait_scan.h"

/* The largest of them is an rwlock. A larger variable only contains the lock. */
#define LARGEST_LOCK 56
#define DESCRIPTOR_SIZE 0x900
#define CONTENDED 2
#define LARGEST_TID (1 << 22)
/* Bits of a mutex's kind. */
#define MUTEX_KIND_BITS 0x3f3
#define MUTEX_HAS_TID_IN_WORD 0x30
/* Bits of an rwlock's first word. */
#define RWLOCK_WRITTEN 3

struct glibc_mutex {
    uint32_t word, count;
    pid_t owner;
    uint32_t users, kind;
};

struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, padding[2];
    pid_t writer;
};

/* That of a FILE. */
struct glibc_stream_lock {
    uint32_t word, count;
    remote_addr owner;
};

struct glibc_semaphore {
    uint32_t value, waiters, scope;
};

static bool is_sound(const struct glibc_mutex *mutex)
{
    bool tid_in_word = mutex->kind & MUTEX_HAS_TID_IN_WORD;
    return mutex->owner > 0 && mutex->owner < LARGEST_TID && mutex->users &&
           mutex->users < LARGEST_TID && !(mutex->kind & ~MUTEX_KIND_BITS) &&
           (tid_in_word ? (pid_t)(mutex->word & FUTEX_TID_MASK) == mutex->owner
                        : mutex->word == 1 || mutex->word == CONTENDED);
}

static void add_absent_owner(struct wait_scan *scan, const struct waiter *waiter, pid_t tid,
                             struct wait *wait)
{
    const struct target_facts *facts = target_facts(scan->context->target);
    const struct mapping *mapping = target_mapping_at(scan->context->target, wait->address);
    pid_t own = facts->inner_pid ?: facts->pid,
          pid = facts->inner_pid || !target_has_procfs(scan->context->target) ? 0 : proc_tgid(tid);
    struct proc_info other;
    struct thread_id owner = {scan->context->host, facts->pid, tid, NULL};
    if (wait->shared && mapping && mapping->shared) {
        /* The TID may also be from another PID namespace, so an absent one proves nothing. */
        if (pid && pid != facts->pid && proc_read_info(pid, &other) && !other.exited)
            *LIST_PUSH(scan->context->arena, &wait->owners) =
                (struct thread_id){owner.host, pid, tid, NULL};
        return;
    }
    /* The thread that called fork goes on under a new TID, with all the locks that it held. */
    bool inherited = facts->forked && (tid < own || (pid && pid == facts->ppid));
    if (!owners_are_all_known(scan) || (inherited && waiter->thread->tid != facts->pid))
        return;
    wait->orphaned = inherited ? ORPHANED_BY_FORK : ORPHANED_BY_EXIT;
    owner.pid = inherited && pid == facts->ppid ? pid : facts->pid;
    *LIST_PUSH(scan->context->arena, &wait->owners) = owner;
}

static void add_owner(struct wait_scan *scan, const struct waiter *waiter, pid_t tid,
                      struct wait *wait)
{
    const struct waiter *owner = owner_by_tid(scan, tid);
    const struct mapping *mapping = target_mapping_at(scan->context->target, wait->address);
    /* Containers that share memory each count their TIDs from 1. */
    if (owner && wait->shared && mapping && mapping->shared &&
        (owner == waiter || target_facts(scan->context->target)->inner_pid))
        return;
    if (owner)
        owner_add_thread(scan, wait, owner);
    else
        add_absent_owner(scan, waiter, tid, wait);
}

static bool describe_mutex(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    const uint64_t *arguments = waiter->lwp.arguments;
    bool named = waiter_is_in(waiter, "pthread_mutex_") || waiter_is_in(waiter, "lll_lock_wait");
    uint64_t operation = arguments[1] & FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)arguments[2];
    bool fits = expected == CONTENDED || expected & FUTEX_WAITERS ||
                (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET);
    union {
        struct glibc_mutex mutex;
        struct glibc_stream_lock stream;
    } lock;
    if (!waiter->still_blocked || !fits ||
        !target_read(scan->context->target, wait->address, &lock, sizeof(lock)))
        return named;
    const struct waiter *printer = lock.stream.word == CONTENDED && lock.stream.count
                                       ? owner_by_pointer(scan, lock.stream.owner)
                                       : NULL;
    if (printer)
        owner_add_thread(scan, wait, printer);
    else if (is_sound(&lock.mutex) && (named || owner_by_tid(scan, lock.mutex.owner)))
        add_owner(scan, waiter, lock.mutex.owner, wait);
    else
        return named;
    return true;
}

static void describe_rwlock(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct glibc_rwlock lock;
    remote_addr start = wait->address;
    if (start % sizeof(remote_addr))
        start -= offsetof(struct glibc_rwlock, writers_futex);
    else if ((uint32_t)waiter->lwp.arguments[2] <= RWLOCK_WRITTEN)
        start -= offsetof(struct glibc_rwlock, phase_futex);
    /* Other layouts, such as musl's, wait with another operation. */
    if ((waiter->lwp.arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
        return;
    wait->address = start;
    if (waiter->still_blocked && target_read(scan->context->target, start, &lock, sizeof(lock)) &&
        (lock.readers & RWLOCK_WRITTEN) == RWLOCK_WRITTEN && !lock.padding[0] && !lock.padding[1] &&
        lock.writer > 0 && lock.writer < LARGEST_TID)
        add_owner(scan, waiter, lock.writer, wait);
}

/* A joiner sleeps on a word of the other thread's descriptor, which the kernel clears at its exit.
 */
static bool describe_join(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    bool named = waiter_is_in(waiter, "pthread_join") || waiter_is_in(waiter, "join_ex") ||
                 waiter_is_in(waiter, "join_np");
    if (!named && !wait->shared)
        return false;
    FOR_EACH (other, &scan->context->waiters) {
        remote_addr descriptor = other->lwp.thread_pointer;
        if (descriptor && wait->address - descriptor < DESCRIPTOR_SIZE &&
            (named || owner_by_tid(scan, (pid_t)waiter->lwp.arguments[2]) == other)) {
            owner_add_thread(scan, wait, other);
            return true;
        }
    }
    return named;
}

static bool is_semaphore(struct wait_scan *scan, const struct waiter *waiter,
                         const struct wait *wait)
{
    if (waiter_is_in(waiter, "sem_wait") || waiter_is_in(waiter, "sem_timedwait") ||
        waiter_is_in(waiter, "sem_clockwait"))
        return true;
    struct glibc_semaphore semaphore;
    const struct frame *leaf = waiter->thread->frames.items;
    return waiter->still_blocked && leaf && frame_origin(leaf) == NAMELESS &&
           (waiter->lwp.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
           target_read(scan->context->target, wait->address, &semaphore, sizeof(semaphore)) &&
           !semaphore.value && semaphore.waiters && semaphore.waiters < LARGEST_TID &&
           semaphore.scope == (wait->shared ? FUTEX_PRIVATE_FLAG : 0);
}

static enum wait_kind classify(struct wait_scan *scan, const struct waiter *waiter,
                               struct wait *wait)
{
    if (waiter_is_in(waiter, "pthread_rwlock_")) {
        describe_rwlock(scan, waiter, wait);
        return WAIT_RWLOCK;
    }
    /* One that was woken from a condition variable takes the mutex again, with a plain wait. */
    bool in_condvar = waiter_is_in(waiter, "pthread_cond_");
    if (in_condvar && (waiter->lwp.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET)
        return WAIT_CONDVAR;
    if (waiter_is_in(waiter, "pthread_barrier_"))
        return WAIT_BARRIER;
    if (describe_join(scan, waiter, wait))
        return WAIT_JOIN;
    if (describe_mutex(scan, waiter, wait))
        return WAIT_MUTEX;
    return in_condvar                         ? WAIT_CONDVAR
           : is_semaphore(scan, waiter, wait) ? WAIT_SEMAPHORE
                                              : WAIT_FUTEX;
}

void futex_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    wait->kind = classify(scan, waiter, wait);
    const struct mapping *mapping = target_mapping_at(scan->context->target, wait->address);
    struct name *name = wait->kind == WAIT_JOIN ? NULL : name_slot(scan, wait->address);
    wait->shared &= !mapping || mapping->shared;
    if (name && !name->searched)
        *name = (struct name){true, modules_name_variable(scan->context->modules, wait->address,
                                                          LARGEST_LOCK, scan->context->arena)};
    wait->object = name ? name->text : NULL;
}
