/* A cache of the target's memory, which can prefetch the pages that it last used. It holds memory
 * only between its first read and the next flush, so the many caches of a large job stay small. */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/base_address_table.h"
#include "lwpstack/target.h"

/* Objects are small and scattered, so a part of a real page wastes less copying than a whole one.
 */
#define PAGE_BYTES ((size_t)1024)
/* A cache that has this many pages starts again. */
#define MAX_PAGES 2048
#define MAX_PREFETCH_PAGES 256

struct cached_page {
    remote_addr address;
    const uint8_t *bytes; /* NULL if the page cannot be read */
    bool was_used;        /* the page has been asked for, and not only prefetched */
};

struct page_cache {
    struct target *target;
    struct arena arena;
    struct address_table pages;     /* of struct cached_page */
    const struct cached_page *last; /* the page that was asked for last, or NULL */
    /* The pages that were asked for since the last flush, and before that flush. */
    struct used_pages {
        remote_addr pages[MAX_PREFETCH_PAGES];
        size_t count;
    } used, used_before;
};

struct page_cache *page_cache_new(struct target *target)
{
    struct page_cache *cache = must_calloc(sizeof(*cache));
    cache->target = target;
    return cache;
}

void page_cache_free(struct page_cache *cache)
{
    if (cache)
        arena_clear(&cache->arena);
    free(cache);
}

static void drop_pages(struct page_cache *cache)
{
    arena_clear(&cache->arena);
    cache->pages = (struct address_table){0};
    cache->last = NULL;
}

void page_cache_flush(struct page_cache *cache)
{
    drop_pages(cache);
    if (cache->used.count)
        cache->used_before = cache->used;
    cache->used.count = 0;
}

static struct cached_page *add_page(struct page_cache *cache, remote_addr address,
                                    const uint8_t *bytes)
{
    struct cached_page *page = arena_reserve(&cache->arena, sizeof(*page));
    *page = (struct cached_page){.address = address, .bytes = bytes};
    address_table_add(&cache->pages, address, page, &cache->arena);
    return page;
}

static int compare_pages(const void *a, const void *b)
{
    return compare_u64(*(const remote_addr *)a, *(const remote_addr *)b);
}

void page_cache_prefetch(struct page_cache *cache)
{
    struct used_pages *wanted = &cache->used_before;
    struct remote_read reads[MAX_PREFETCH_PAGES];
    size_t count = 0;
    qsort(wanted->pages, wanted->count, sizeof(remote_addr), compare_pages);
    uint8_t *bytes = arena_reserve(&cache->arena, wanted->count * PAGE_BYTES);
    /* The kernel's cost depends mostly on the number of ranges, so adjacent pages are read as one.
     */
    for (size_t i = 0; i < wanted->count; i++) {
        if (count && reads[count - 1].from + reads[count - 1].size == wanted->pages[i])
            reads[count - 1].size += PAGE_BYTES;
        else
            reads[count++] = (struct remote_read){
                .from = wanted->pages[i], .to = bytes + i * PAGE_BYTES, .size = PAGE_BYTES};
    }
    target_read_many(cache->target, reads, count);
    for (const struct remote_read *read = reads; read < reads + count; read++) {
        for (size_t at = 0; read->done && at < read->size; at += PAGE_BYTES) {
            if (!address_table_find(&cache->pages, read->from + at))
                add_page(cache, read->from + at, (const uint8_t *)read->to + at);
        }
    }
}

void page_cache_adopt(struct page_cache *cache, const struct region *copy)
{
    for (size_t at = -copy->start % PAGE_BYTES;
         at + PAGE_BYTES <= copy->size && cache->pages.count < MAX_PAGES; at += PAGE_BYTES) {
        if (!address_table_find(&cache->pages, copy->start + at))
            add_page(cache, copy->start + at, copy->bytes + at)->was_used = true;
    }
}

static const struct cached_page *use_page(struct page_cache *cache, remote_addr address)
{
    struct cached_page *page = (void *)address_table_find(&cache->pages, address);
    if (!page) {
        if (cache->pages.count >= MAX_PAGES)
            drop_pages(cache);
        uint8_t *bytes = arena_reserve(&cache->arena, PAGE_BYTES);
        page = add_page(cache, address,
                        target_read(cache->target, address, bytes, PAGE_BYTES) ? bytes : NULL);
    }
    if (page->bytes && !page->was_used && cache->used.count < MAX_PREFETCH_PAGES)
        cache->used.pages[cache->used.count++] = address;
    page->was_used = true;
    return page;
}

/* Returns the page's bytes, which are read unless they are cached, or NULL if it is unreadable. */
static const uint8_t *get_page(struct page_cache *cache, remote_addr address)
{
    if (!cache->last || cache->last->address != address)
        cache->last = use_page(cache, address);
    return cache->last->bytes;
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
