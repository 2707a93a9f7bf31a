#include <stdlib.h>
#include <string.h>

#include "lwpstack/target.h"

#define PAGE_BYTES ((size_t)4096)
/* Each page has one slot that it can go into, so memory is bounded and a flush is free. */
#define SLOTS 509

struct slot {
    remote_addr page;
    uint64_t generation;
};

struct page_cache {
    struct target *target;
    uint64_t generation;
    struct slot slots[SLOTS];
    uint8_t bytes[SLOTS][PAGE_BYTES];
};

struct page_cache *page_cache_new(struct target *target)
{
    struct page_cache *cache = must_calloc(sizeof(*cache));
    cache->target = target;
    cache->generation = 1;
    return cache;
}

void page_cache_free(struct page_cache *cache)
{
    free(cache);
}

void page_cache_flush(struct page_cache *cache)
{
    cache->generation++;
}

static const uint8_t *fetch(struct page_cache *cache, remote_addr page)
{
    size_t index = page / PAGE_BYTES % SLOTS;
    struct slot *slot = &cache->slots[index];
    if (slot->generation != cache->generation || slot->page != page) {
        bool read = target_read(cache->target, page, cache->bytes[index], PAGE_BYTES);
        *slot = (struct slot){.page = page, .generation = read ? cache->generation : 0};
    }
    return slot->generation ? cache->bytes[index] : NULL;
}

bool page_cache_read(struct page_cache *cache, remote_addr from, void *to, size_t size)
{
    for (uint8_t *next = to; size;) {
        size_t offset = from % PAGE_BYTES, part = min_u64(size, PAGE_BYTES - offset);
        const uint8_t *page = fetch(cache, from - offset);
        if (!page)
            return false;
        next = mempcpy(next, page + offset, part);
        from += part;
        size -= part;
    }
    return true;
}
