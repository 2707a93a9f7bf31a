/* Interning: a hash table that stores each distinct string of bytes once. */
#include <string.h>
#include <uthash.h>

#include "lwpstack/base.h"

struct interned_bytes {
    UT_hash_handle hh;
    char bytes[];
};

const void *intern_bytes(struct intern_table *table, struct arena *arena, const void *bytes,
                         size_t size)
{
    struct interned_bytes *interned;
    HASH_FIND(hh, table->index, bytes, size, interned);
    if (!interned) {
        interned = arena_alloc(arena, sizeof(*interned) + size);
        memcpy(interned->bytes, bytes, size);
        HASH_ADD_KEYPTR(hh, table->index, interned->bytes, size, interned);
    }
    return interned->bytes;
}

const char *intern_text(struct intern_table *table, struct arena *arena, const char *text)
{
    return text ? intern_bytes(table, arena, text, strlen(text) + 1) : NULL;
}

bool intern_has(const struct intern_table *table, const void *bytes, size_t size)
{
    struct interned_bytes *found;
    HASH_FIND(hh, table->index, bytes, size, found);
    return found;
}

size_t intern_count(const struct intern_table *table)
{
    return HASH_COUNT(table->index);
}

void intern_clear(struct intern_table *table)
{
    HASH_CLEAR(hh, table->index);
}
