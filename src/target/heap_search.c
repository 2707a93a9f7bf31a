/* Searches memory for words with given values. See target_search.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"
#include "lwpstack/target_search.h"

/* Each read takes the target's lock on its mappings, so it is kept short. */
#define BUFFER_BYTES ((size_t)256 << 10)
#define PAGES_PER_LOOKUP 512
#define MOVE_TIMEOUT (500 * MILLISECOND)
#define MOVE_POLL_INTERVAL MILLISECOND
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

static bool read_page_map(const struct heap_search *search, remote_addr start, uint64_t *entries,
                          size_t count)
{
    size_t size = count * sizeof(*entries);
    off_t offset = (off_t)(start / (size_t)getpagesize() * sizeof(*entries));
    return search->pagemap_fd >= 0 &&
           BLOCKING(pread(search->pagemap_fd, entries, size, offset)) == (ssize_t)size;
}

static bool looks_swapped(uint64_t entry)
{
    return entry & PAGE_SWAPPED && !(entry & PAGE_GUARD);
}

static bool uses_swap(const struct heap_search *search)
{
    SCOPED_ARENA(scratch);
    const char *status = procfs_read(&scratch, target_live_tid(search->target), "status", NULL);
    return !status || procfs_number(status, "VmSwap", 0, 10);
}

/* A page also looks swapped while the kernel moves it, as it does to compact memory. So does one
 * that a GPU holds, which a read would take away from it. Only a wait tells those two apart.
 * Returns the page's entry after that. */
static uint64_t await_move(const struct heap_search *search, remote_addr page, uint64_t entry)
{
    int64_t deadline = clock_now() + MOVE_TIMEOUT;
    while (read_page_map(search, page, &entry, 1) && looks_swapped(entry) &&
           clock_now() < deadline && !uses_swap(search))
        clock_sleep(MOVE_POLL_INTERVAL);
    return entry;
}

static bool is_in_use(struct heap_search *search, remote_addr page, uint64_t entry)
{
    if (looks_swapped(entry) && search->with_swapped)
        return true;
    if (looks_swapped(entry) && search->awaits_moves && !search->skipped_swapped)
        entry = await_move(search, page, entry);
    search->skipped_swapped |= looks_swapped(entry);
    return entry & PAGE_PRESENT;
}

void heap_search_range(struct heap_search *search, remote_addr start, remote_addr end)
{
    size_t page_size = (size_t)getpagesize();
    uint64_t entries[PAGES_PER_LOOKUP];
    for (remote_addr at = start; at < end; at += PAGES_PER_LOOKUP * page_size) {
        size_t count = min_u64((end - at) / page_size, PAGES_PER_LOOKUP);
        /* A core has no page map, and nor has a sandbox such as gVisor. */
        bool has_map = read_page_map(search, at, entries, count);
        for (size_t first = 0, last; first < count; first = last + 1) {
            last = first;
            while (last < count &&
                   (!has_map || is_in_use(search, at + last * page_size, entries[last])))
                last++;
            heap_search_block(search, at + first * page_size, (last - first) * page_size);
        }
    }
}
