/* The arena allocator, and the checks that make running out of memory fatal. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lwpstack/base.h"

/* Blocks start small, as most arenas hold little. They grow to 120 KiB, which malloc serves without
 * an mmap. AddressSanitizer detects an overrun only at the edge of a block, so there each
 * allocation gets a block. */
#ifdef __SANITIZE_ADDRESS__
#define MAX_BLOCK_SIZE 0
#else
#define MAX_BLOCK_SIZE 122880
#endif
#define FIRST_BLOCK_SIZE 960
#define FIRST_LIST_BYTES 64
#define ALIGNMENT ((size_t)16)

struct arena_block {
    struct arena_block *next;
    size_t size;
    _Alignas(ALIGNMENT) char bytes[];
};

static void (*out_of_memory_hook)(void);

void set_out_of_memory_hook(void (*hook)(void))
{
    out_of_memory_hook = hook;
}

void *check_allocation(void *allocated)
{
    if (!allocated) {
        if (out_of_memory_hook)
            out_of_memory_hook();
        fputs("lwpstack: out of memory\n", stderr);
        _exit(EXIT_FAILURE);
    }
    return allocated;
}

void *must_calloc(size_t size)
{
    return check_allocation(calloc(1, size));
}

static char *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = check_allocation(malloc(sizeof(*block) + size));
    block->next = arena->blocks;
    block->size = size;
    arena->blocks = block;
    return block->bytes;
}

void *arena_reserve(struct arena *arena, size_t size)
{
    /* A large allocation gets a block to itself. The + 1 includes size 0 if the maximum is 0. */
    if (size + 1 > MAX_BLOCK_SIZE / 4)
        return add_block(arena, size);
    size = (size + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
    if (!arena->next || (size_t)(arena->end - arena->next) < size) {
        size_t previous = arena->blocks ? arena->blocks->size : FIRST_BLOCK_SIZE / 2;
        size_t block_size = min_u64(2 * max_u64(previous, size), MAX_BLOCK_SIZE);
        arena->next = add_block(arena, block_size);
        arena->end = arena->next + block_size;
    }
    arena->next += size;
    return arena->next - size;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    return memset(arena_reserve(arena, size), 0, size);
}

void *arena_grow(struct arena *arena, void *items, size_t *capacity, size_t item_size)
{
    size_t used = *capacity * item_size;
    *capacity = *capacity ? *capacity * 2 : 1 + FIRST_LIST_BYTES / (item_size + 1);
    void *grown = arena_reserve(arena, *capacity * item_size);
    return used ? memcpy(grown, items, used) : grown;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
    char *copy = memcpy(arena_reserve(arena, length + 1), text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return text ? arena_strndup(arena, text, strlen(text)) : NULL;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_reserve(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void arena_reuse(struct arena *arena)
{
    /* Unlink the block that is being filled, so that arena_clear does not free it. */
    struct arena_block *current = NULL;
    for (struct arena_block **link = &arena->blocks; *link; link = &(*link)->next) {
        if (arena->end && (*link)->bytes + (*link)->size == arena->end) {
            current = *link;
            *link = current->next;
            current->next = NULL;
            break;
        }
    }
    arena_clear(arena);
    if (current)
        *arena = (struct arena){
            .blocks = current, .next = current->bytes, .end = current->bytes + current->size};
}

void arena_clear(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}
