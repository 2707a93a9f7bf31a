/* Finds a thread's pthread_t, which is the address of the C library's struct pthread. */
#include <unistd.h>

#include "backend.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_elf.h"

/* How far into struct pthread the head of the thread's robust futex list can lie. */
#define ROBUST_LIST_MAX_OFFSET 1024

/* Returns the nearest struct pthread that begins at most `distance` bytes below `address`, or 0.
 * `distance` must be less than a page. */
static remote_addr search_below(struct target *target, remote_addr address, size_t distance)
{
    uint8_t bytes[MIN_PAGE_BYTES + PTHREAD_PREFIX_BYTES];
    if (address < MIN_PAGE_BYTES)
        return 0;
    remote_addr start = address - distance;
    size_t size = target_read_some(target, start, bytes, distance + PTHREAD_PREFIX_BYTES);
    /* The struct can be the first thing in its mapping. */
    if (!size && start < page_start(address - 1, MIN_PAGE_BYTES)) {
        start = page_start(address - 1, MIN_PAGE_BYTES);
        size = target_read_some(target, start, bytes, address - start + PTHREAD_PREFIX_BYTES);
    }
    for (size_t at = address - start; at >= sizeof(remote_addr);) {
        at -= sizeof(remote_addr);
        if (at < size && arch_is_pthread(reader_of(bytes + at, size - at), start + at))
            return start + at;
    }
    return 0;
}

/* The distance is the size of the struct, and so the same for every thread. */
remote_addr target_pthread_of_tls(struct target *target, remote_addr tls)
{
    if (!arch.pthread_max_distance || !tls)
        return tls;
    if (!target->pthread_distance) {
        remote_addr found = search_below(target, tls, arch.pthread_max_distance);
        target->pthread_distance = found ? tls - found : 0;
    }
    return target->pthread_distance ? tls - target->pthread_distance : 0;
}

/* The kernel knows the address of the robust futex list, which is a field of struct pthread. */
remote_addr live_find_pthread(struct target *target, pid_t tid)
{
    remote_addr head = 0;
    size_t length;
    if (BLOCKING(syscall(SYS_get_robust_list, tid, &head, &length)) != 0)
        return 0;
    return search_below(target, head, ROBUST_LIST_MAX_OFFSET);
}

void lwp_match_pthread(struct target *target, struct lwp *lwp, const address_list *pointers)
{
    pid_t tid = lwp_inner_tid(target, lwp->tid) ?: lwp->tid;
    /* Except in the main thread, struct pthread lies right above the thread's stack. So if the
     * stack pointer is known, only the first candidate above it can match. */
    bool nearest_only = lwp->asleep && lwp->tid != target_facts(target)->pid;
    FOR_EACH (pointer, pointers) {
        uint8_t bytes[PTHREAD_PREFIX_BYTES];
        if (nearest_only && *pointer < lwp->registers.value[arch.sp])
            continue;
        size_t size = target_read_some(target, *pointer, bytes, sizeof(bytes));
        if (arch_is_pthread_of(reader_of(bytes, size), *pointer, tid))
            lwp->thread_pointer = *pointer;
        if (nearest_only || lwp->thread_pointer)
            break;
    }
}
