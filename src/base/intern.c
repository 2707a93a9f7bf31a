/* Interning: a hash table that stores each distinct string of bytes once. */
#include <string.h>

#include "lwpstack/base.h"

struct interned_bytes {
    size_t size;
    char bytes[];
};

static struct interned_bytes *find(const struct intern_table *table, uint64_t hash,
                                   const void *bytes, size_t size)
{
    FOR_EACH_MATCH (struct interned_bytes, interned, &table->index, hash) {
        if (interned->size == size && memcmp(interned->bytes, bytes, size) == 0)
            return interned;
    }
    return NULL;
}

const void *intern_bytes(struct intern_table *table, struct arena *arena, const void *bytes,
                         size_t size)
{
    uint64_t hash = hash_bytes(bytes, size);
    struct interned_bytes *interned = find(table, hash, bytes, size);
    if (!interned) {
        interned = arena_reserve(arena, sizeof(*interned) + size);
        interned->size = size;
        memcpy(interned->bytes, bytes, size);
        hash_index_add(&table->index, hash, interned);
    }
    return interned->bytes;
}

const char *intern_text(struct intern_table *table, struct arena *arena, const char *text)
{
    return text ? intern_bytes(table, arena, text, strlen(text) + 1) : NULL;
}

bool intern_has(const struct intern_table *table, const void *bytes, size_t size)
{
    return find(table, hash_bytes(bytes, size), bytes, size);
}

size_t intern_count(const struct intern_table *table)
{
    return table->index.count;
}

void intern_clear(struct intern_table *table)
{
    hash_index_clear(&table->index);
}
