/* Finds mappings by address, and decides how much of a stack to copy. */
#include <string.h>

#include "backend.h"

/* A stack whose top is known is copied whole, if it is no larger than this. */
#define STACK_MAX_BYTES ((size_t)1 << 30)
/* How far above the stack pointer the top may be, if the stack was mapped after the mappings were
 * last read. */
#define NEW_STACK_MAX_BYTES ((size_t)256 << 10)
/* How much is copied of a stack whose top is unknown, which may lie at the bottom of a huge heap.
 * If unwinding needs more, the thread is recaptured. */
#define UNKNOWN_STACK_MAX_BYTES ((size_t)16 << 10)

const mapping_list *target_mappings(const struct target *target)
{
    return &target->mappings;
}

static const struct mapping *first_mapping_ending_above(const struct target *target,
                                                        remote_addr address)
{
    size_t low = 0, high = target->mappings.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (target->mappings.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < target->mappings.count ? &target->mappings.items[low] : NULL;
}

const struct mapping *target_mapping_at(const struct target *target, remote_addr address)
{
    const struct mapping *mapping = first_mapping_ending_above(target, address);
    return mapping && mapping->start <= address ? mapping : NULL;
}

/* The main thread's stack is near the top of the addresses that a process is given. */
remote_addr target_address_mask(const struct target *target)
{
    if (!arch.signs_return_addresses || !target->mappings.count)
        return UINT64_MAX;
    remote_addr highest = target->mappings.items[target->mappings.count - 1].end - 1;
    return UINT64_MAX >> __builtin_clzll(highest | UINT32_MAX);
}

/* Returns how many bytes to copy from `sp` upwards. */
static size_t stack_size(const struct target *target, remote_addr sp, remote_addr thread_pointer)
{
    /* `sp` can be below the main stack's mapping, if that has grown since the mappings were
     * read. */
    const struct mapping *mapping = first_mapping_ending_above(target, sp);
    if (mapping && strcmp(mapping->path, "[stack]") == 0 && mapping->end - sp <= STACK_MAX_BYTES)
        return mapping->end - sp;
    /* The C library puts a thread's struct pthread at the top of the thread's stack. */
    bool mapped = mapping && mapping->start <= sp;
    size_t room = mapped ? mapping->end - sp : NEW_STACK_MAX_BYTES;
    if (thread_pointer > sp && thread_pointer - sp <= min_u64(room, STACK_MAX_BYTES))
        return thread_pointer - sp;
    return min_u64(room, UNKNOWN_STACK_MAX_BYTES);
}

struct region target_stack_range(const struct target *target, const struct lwp *lwp)
{
    const struct mapping *mapping = target_mapping_at(target, lwp->thread_pointer);
    if (lwp->tid != target->facts.pid)
        return mapping ? (struct region){.start = mapping->start,
                                         .size = lwp->thread_pointer - mapping->start}
                       : (struct region){0};
    for (size_t i = target->mappings.count; i-- > 0;) {
        mapping = &target->mappings.items[i];
        if (strcmp(mapping->path, "[stack]") == 0)
            return (struct region){.start = mapping->start, .size = mapping->end - mapping->start};
    }
    return (struct region){0};
}

struct region target_copy_stack(struct target *target, remote_addr sp, remote_addr thread_pointer,
                                struct arena *arena)
{
    size_t size = stack_size(target, sp, thread_pointer);
    uint8_t *bytes = arena_reserve(arena, arch.red_zone + size);
    struct region copy = {.start = sp - arch.red_zone, .bytes = bytes};
    copy.size = target_read_some(target, copy.start, bytes, arch.red_zone + size);
    /* The red zone can be unmapped, if `sp` is at the very bottom of the stack. */
    if (!copy.size) {
        copy.start = sp;
        copy.size = target_read_some(target, sp, bytes, size);
    }
    return copy;
}
