/* Finds greenlets by searching the heap for pointers to their types, since nothing lists them. The
 * process runs meanwhile: an object never moves, so one that lives throughout is always found. */
#include "lwpstack/target_search.h"
#include "tasks.h"

/* The heap is searched in pieces of this size, with a look at the clock after each. */
#define PIECE_BYTES (UINT64_C(2) << 20)
/* Mappings above this size are mostly arrays, and are searched last. */
#define LARGE_MAPPING_BYTES (UINT64_C(64) << 20)
#define QUICK_TIME (2 * SECOND)
#define THOROUGH_TIME (20 * SECOND)
/* Many libraries import greenlet and never use it. Without a scheduler, a quick search ends after
 * this much memory. */
#define UNSCHEDULED_BYTES (UINT64_C(128) << 20)
/* Python's allocator puts a new object where one of the same size has been. So a repeated search
 * reads the blocks in which it has found greenlets, and only a little of the rest. */
#define BLOCK_BYTES (UINT64_C(16) << 10)
#define EXPLORED_BYTES (UINT64_C(256) << 10)
#define EXPLORED_PIECES 8

static bool is_heap(const struct mapping *mapping)
{
    return mapping->writable && !mapping->shared &&
           (!*mapping->path || text_equal(mapping->path, "[heap]") ||
            text_starts_with(mapping->path, "[anon"));
}

/* Returns false if it runs out of time, or has read `max_bytes`. */
static bool search_mappings(struct heap_search *search, int64_t deadline, uint64_t max_bytes)
{
    for (int large = 0; large <= 1; large++) {
        FOR_EACH (mapping, target_mappings(search->target)) {
            if (!is_heap(mapping) || (mapping->end - mapping->start > LARGE_MAPPING_BYTES) != large)
                continue;
            for (remote_addr at = mapping->start; at < mapping->end; at += PIECE_BYTES) {
                if (clock_now() > deadline || search->bytes_read > max_bytes)
                    return false;
                heap_search_range(search, at, min_u64(at + PIECE_BYTES, mapping->end));
            }
        }
    }
    return true;
}

static bool search_once(struct task_reader *reader, struct heap_search *search)
{
    struct interpreter *interpreter = reader->interpreter;
    bool is_thorough = reader->result->options.search == SEARCH_THOROUGH;
    bool is_wanted = is_thorough || !imports_globals(interpreter, "gevent.hub").failed ||
                     !imports_globals(interpreter, "eventlet.hubs").failed;
    search->with_swapped = is_thorough;
    search->awaits_moves = is_wanted;
    bool finished =
        search_mappings(search, clock_now() + (is_thorough ? THOROUGH_TIME : QUICK_TIME),
                        is_wanted ? UINT64_MAX : UNSCHEDULED_BYTES);
    if (is_wanted && (!finished || search->skipped_swapped))
        reader->result->problem =
            arena_printf(interpreter->session_arena, "some greenlets may be missing, as %s%s",
                         finished ? "memory that is swapped out was not searched"
                                  : "its memory is too large to search in time",
                         is_thorough ? "" : "; --tasks searches more");
    return finished && !search->skipped_swapped;
}

/* Goes on round the heap from where the last search stopped. */
static void explore(struct greenlet_extension *greenlets, struct heap_search *search)
{
    uint64_t end_bytes = search->bytes_read + EXPLORED_BYTES;
    int pieces = 0;
    FOR_EACH (mapping, target_mappings(search->target)) {
        remote_addr at = max_u64(mapping->start, greenlets->search_from);
        for (; is_heap(mapping) && at < mapping->end; at = greenlets->search_from) {
            if (search->bytes_read >= end_bytes || pieces++ == EXPLORED_PIECES)
                return;
            greenlets->search_from = min_u64(at + EXPLORED_BYTES, mapping->end);
            heap_search_range(search, at, greenlets->search_from);
        }
    }
    greenlets->search_from = 0;
}

/* A greenlet that has been freed also shows where the next will be. */
static void remember_blocks(struct interpreter *interpreter, const address_list *found)
{
    struct greenlet_extension *greenlets = &interpreter->greenlets;
    FOR_EACH (address, found) {
        remote_addr block = *address - *address % BLOCK_BYTES;
        struct object object =
            object_at(interpreter, *address - (uint64_t)interpreter->layout.object_type);
        interpreter->read_cost = 0;
        if (address_table_find(&greenlets->known_blocks, block) ||
            !object_is_instance(object, greenlets->type))
            continue;
        address_table_add(&greenlets->known_blocks, block, greenlets, &interpreter->arena);
        *LIST_PUSH(&interpreter->arena, &greenlets->blocks) = block;
    }
}

address_list greenlet_search(struct task_reader *reader, const address_list *types,
                             bool *is_complete)
{
    struct interpreter *interpreter = reader->interpreter;
    struct greenlet_extension *greenlets = &interpreter->greenlets;
    struct heap_search search CLEANUP(heap_search_close) = {0};
    heap_search_open(&search, interpreter->target, types, interpreter->session_arena);
    bool repeats = reader->result->options.search == SEARCH_REPEATED;
    *is_complete = false;
    if (repeats && greenlets->was_searched) {
        FOR_EACH (block, &greenlets->blocks)
            heap_search_block(&search, *block, BLOCK_BYTES);
        explore(greenlets, &search);
    } else {
        *is_complete = search_once(reader, &search);
    }
    greenlets->was_searched = true;
    remember_blocks(interpreter, &search.found);
    address_list objects = {0};
    FOR_EACH (word, &search.found) {
        struct object object =
            object_at(interpreter, *word - (uint64_t)interpreter->layout.object_type);
        interpreter->read_cost = 0;
        /* An object that has been freed keeps its type, but has a reference count of 0. */
        if (interpreter->layout.free_threaded || object_field(&object, 0, sizeof(uint32_t)))
            *LIST_PUSH(interpreter->session_arena, &objects) = object.address;
    }
    return objects;
}
