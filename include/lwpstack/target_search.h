/* Searches a target's memory for words that have one of a few values. It stops no thread. Of a live
 * process it reads only the pages that are in use, as reading any other would make the kernel
 * allocate page tables for it, or fetch it from swap. */
#ifndef LWPSTACK_TARGET_SEARCH_H
#define LWPSTACK_TARGET_SEARCH_H

#include "lwpstack/target.h"

#define SEARCH_FILTER_SIZE 4096

struct heap_search {
    bool with_swapped; /* the caller may set this, to read the pages in swap too */
    bool awaits_moves; /* and this, to wait for a page that the kernel is moving */

    address_list found; /* the addresses of the words */
    uint64_t bytes_read;
    bool skipped_swapped;

    struct target *target;
    const address_list *values;
    struct arena *arena;
    int pagemap_fd;
    uint64_t *buffer;
    bool filter[SEARCH_FILTER_SIZE]; /* by some bits of a word: whether a value has those */
};

/* `values` must outlive the search. The results are in `arena`. */
void heap_search_open(struct heap_search *search, struct target *target, const address_list *values,
                      struct arena *arena);
void heap_search_close(struct heap_search *search);
/* Searches the pages from `start` to `end` that are in use. */
void heap_search_range(struct heap_search *search, remote_addr start, remote_addr end);
/* Searches a few pages, without asking whether they are in use. */
void heap_search_block(struct heap_search *search, remote_addr start, size_t size);

#endif
