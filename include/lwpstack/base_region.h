/* Lists and ranges of addresses in a target. */
#ifndef LWPSTACK_BASE_REGION_H
#define LWPSTACK_BASE_REGION_H

#include "lwpstack/base.h"

typedef LIST(remote_addr) address_list;

static inline bool address_list_has(const address_list *addresses, remote_addr wanted)
{
    FOR_EACH (address, addresses) {
        if (*address == wanted)
            return true;
    }
    return false;
}

/* A range of the target's memory, and a local copy of it. The region does not own `bytes`. */
struct region {
    remote_addr start;
    size_t size;
    const uint8_t *bytes;
};

/* Whether all `size` bytes at `from` lie within the region. */
static inline bool region_contains(const struct region *region, remote_addr from, size_t size)
{
    return from - region->start < region->size && size <= region->size - (from - region->start);
}

#endif
