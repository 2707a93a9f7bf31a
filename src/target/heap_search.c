/* Searches memory for words with given values. See target_search.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_search.h"

/* Each read takes the target's lock on its mappings, so it is kept short. */
#define BUFFER_BYTES ((size_t)256 << 10)
#define PAGES_PER_LOOKUP 512
/* Bits of an entry of /proc/PID/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
/* From Linux 6.15, this marks a guard page, which otherwise looks swapped. */
#define PAGE_GUARD (UINT64_C(1) << 58)

static size_t filter_index(uint64_t word)
{
    return (word >> 4) % SEARCH_FILTER_SIZE;
}

void heap_search_open(struct heap_search *search, struct target *target, const address_list *values,
                      struct arena *arena)
{
    *search = (struct heap_search){.target = target,
                                   .values = values,
                                   .arena = arena,
                                   .pagemap_fd = -1,
                                   .buffer = arena_reserve(arena, BUFFER_BYTES)};
    FOR_EACH (value, values)
        search->filter[filter_index(*value)] = true;
    const char *path = arena_printf(arena, "/proc/%d/pagemap", target_live_tid(target));
    if (target_has_procfs(target))
        search->pagemap_fd = BLOCKING(open(path, O_RDONLY | O_CLOEXEC));
}

void heap_search_close(struct heap_search *search)
{
    fd_close(&search->pagemap_fd);
}

void heap_search_block(struct heap_search *search, remote_addr start, size_t size)
{
    size_t page_size = (size_t)getpagesize();
    for (remote_addr at = start; at < start + size;) {
        size_t wanted = min_u64(start + size - at, BUFFER_BYTES);
        size_t copied = target_read_some(search->target, at, search->buffer, wanted);
        for (size_t i = 0; i < copied / sizeof(uint64_t); i++) {
            uint64_t word = search->buffer[i];
            if (search->filter[filter_index(word)] && word &&
                address_list_has(search->values, word))
                *LIST_PUSH(search->arena, &search->found) = at + i * sizeof(uint64_t);
        }
        search->bytes_read += copied;
        at += copied < wanted ? copied + page_size : copied;
    }
}

static bool is_in_use(struct heap_search *search, uint64_t entry)
{
    bool is_swapped = entry & PAGE_SWAPPED && !(entry & PAGE_GUARD);
    search->skipped_swapped |= is_swapped && !search->with_swapped;
    return entry & PAGE_PRESENT || (is_swapped && search->with_swapped);
}

void heap_search_range(struct heap_search *search, remote_addr start, remote_addr end)
{
    size_t page_size = (size_t)getpagesize();
    uint64_t entries[PAGES_PER_LOOKUP];
    for (remote_addr at = start; at < end; at += PAGES_PER_LOOKUP * page_size) {
        size_t count = min_u64((end - at) / page_size, PAGES_PER_LOOKUP);
        size_t size = count * sizeof(*entries);
        /* A core has no page map, and nor has a sandbox such as gVisor. */
        bool has_map = search->pagemap_fd >= 0 &&
                       BLOCKING(pread(search->pagemap_fd, entries, size,
                                      (off_t)(at / page_size * sizeof(*entries)))) == (ssize_t)size;
        for (size_t first = 0, last; first < count; first = last + 1) {
            last = first;
            while (last < count && (!has_map || is_in_use(search, entries[last])))
                last++;
            heap_search_block(search, at + first * page_size, (last - first) * page_size);
        }
    }
}
