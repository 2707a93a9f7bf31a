/* Finds mappings by address, and decides how much of a stack to copy. */
#include <string.h>

#include "backend.h"

/* A stack whose top is known is copied whole, up to this. */
#define STACK_MAX_BYTES ((size_t)1 << 30)
/* How far up its top is looked for, if its mapping is newer than our list. */
#define NEW_STACK_MAX_BYTES ((size_t)256 << 10)
/* Any other may lie at the bottom of a huge heap. What is not copied is fetched by a retake. */
#define UNKNOWN_STACK_MAX_BYTES ((size_t)16 << 10)

const mapping_list *target_mappings(const struct target *target)
{
    return &target->mappings;
}

/* The first mapping that ends above `address`. */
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

static size_t stack_size(const struct target *target, remote_addr sp, remote_addr thread_pointer)
{
    /* The main stack may have grown below its mapping since that was read. */
    const struct mapping *mapping = first_mapping_ending_above(target, sp);
    if (mapping && strcmp(mapping->path, "[stack]") == 0 && mapping->end - sp <= STACK_MAX_BYTES)
        return mapping->end - sp;
    /* A C library keeps a thread's descriptor at the top of its stack. */
    bool mapped = mapping && mapping->start <= sp;
    size_t room = mapped ? mapping->end - sp : NEW_STACK_MAX_BYTES;
    if (thread_pointer > sp && thread_pointer - sp <= min_u64(room, STACK_MAX_BYTES))
        return thread_pointer - sp;
    return min_u64(room, UNKNOWN_STACK_MAX_BYTES);
}

struct region target_copy_stack(struct target *target, remote_addr sp, remote_addr thread_pointer,
                                struct arena *arena)
{
    size_t size = stack_size(target, sp, thread_pointer);
    uint8_t *bytes = arena_reserve(arena, arch.red_zone + size);
    struct region copy = {.start = sp - arch.red_zone, .bytes = bytes};
    copy.size = target_read_some(target, copy.start, bytes, arch.red_zone + size);
    if (!copy.size) {
        copy.start = sp;
        copy.size = target_read_some(target, sp, bytes, size);
    }
    return copy;
}
