/* A direct-mapped cache of the target's memory, which can prefetch the pages that it last used. */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/target.h"

/* Objects are small and scattered, so half of a real page wastes less copying than a whole one. */
#define PAGE_BYTES ((size_t)2048)
/* Each page has one slot that it can go into, so memory is bounded and a flush is free. */
#define SLOT_COUNT 509

#define MAX_PREFETCH_PAGES 128

struct page_slot {
    remote_addr page;
    uint64_t generation; /* the slot is valid if this equals the cache's; 0 after a failed read */
    bool was_used;       /* the page has been asked for, and not only prefetched */
};

struct page_cache {
    struct target *target;
    uint64_t generation; /* incremented by each flush */
    /* The pages that were asked for since the last flush, and (sorted) before that flush. */
    struct used_pages {
        remote_addr pages[MAX_PREFETCH_PAGES];
        size_t count;
    } used, used_before;
    struct page_slot slots[SLOT_COUNT];
    uint8_t bytes[SLOT_COUNT][PAGE_BYTES];
};

static size_t slot_of(remote_addr page)
{
    return page / PAGE_BYTES % SLOT_COUNT;
}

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

static int compare_pages(const void *a, const void *b)
{
    return compare_u64(*(const remote_addr *)a, *(const remote_addr *)b);
}

void page_cache_flush(struct page_cache *cache)
{
    cache->generation++;
    qsort(cache->used.pages, cache->used.count, sizeof(remote_addr), compare_pages);
    if (cache->used.count)
        cache->used_before = cache->used;
    cache->used.count = 0;
}

void page_cache_prefetch(struct page_cache *cache)
{
    /* The kernel's cost depends mostly on the number of ranges, so adjacent pages are read as one.
     * A range cannot continue into slot 0, where the buffer wraps around. */
    struct remote_read reads[MAX_PREFETCH_PAGES];
    size_t count = 0;
    for (size_t i = 0; i < cache->used_before.count; i++) {
        remote_addr page = cache->used_before.pages[i];
        if (count && reads[count - 1].from + reads[count - 1].size == page && slot_of(page))
            reads[count - 1].size += PAGE_BYTES;
        else
            reads[count++] = (struct remote_read){
                .from = page, .to = cache->bytes[slot_of(page)], .size = PAGE_BYTES};
    }
    target_read_many(cache->target, reads, count);
    for (const struct remote_read *read = reads; read < reads + count; read++) {
        for (remote_addr page = read->from; page - read->from < read->size; page += PAGE_BYTES)
            cache->slots[slot_of(page)] =
                (struct page_slot){.page = page, .generation = read->done ? cache->generation : 0};
    }
}

/* Returns the page's bytes, which are read unless they are cached, or NULL if it is unreadable. */
static const uint8_t *get_page(struct page_cache *cache, remote_addr page)
{
    size_t index = slot_of(page);
    struct page_slot *slot = &cache->slots[index];
    if (slot->generation != cache->generation || slot->page != page) {
        bool read = target_read(cache->target, page, cache->bytes[index], PAGE_BYTES);
        *slot = (struct page_slot){.page = page, .generation = read ? cache->generation : 0};
    }
    if (slot->generation && !slot->was_used && cache->used.count < MAX_PREFETCH_PAGES)
        cache->used.pages[cache->used.count++] = page;
    slot->was_used = true;
    return slot->generation ? cache->bytes[index] : NULL;
}

const void *page_cache_word(struct page_cache *cache, remote_addr from)
{
    const uint8_t *page = get_page(cache, from - from % PAGE_BYTES);
    return page ? page + from % PAGE_BYTES : NULL;
}

bool page_cache_read(struct page_cache *cache, remote_addr from, void *to, size_t size)
{
    for (uint8_t *next = to; size;) {
        size_t offset = from % PAGE_BYTES, part = min_u64(size, PAGE_BYTES - offset);
        const uint8_t *page = get_page(cache, from - offset);
        if (!page)
            return false;
        next = mempcpy(next, page + offset, part);
        from += part;
        size -= part;
    }
    return true;
}
