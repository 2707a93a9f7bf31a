#include <string.h>
#include <uthash.h>

#include "lwpstack/base.h"

struct pooled {
    UT_hash_handle hh;
    char bytes[];
};

const void *pool_keep(struct pool *pool, struct arena *arena, const void *bytes, size_t size)
{
    struct pooled *kept;
    HASH_FIND(hh, pool->index, bytes, size, kept);
    if (!kept) {
        kept = arena_alloc(arena, sizeof(*kept) + size);
        memcpy(kept->bytes, bytes, size);
        HASH_ADD_KEYPTR(hh, pool->index, kept->bytes, size, kept);
    }
    return kept->bytes;
}

const char *pool_text(struct pool *pool, struct arena *arena, const char *text)
{
    return text ? pool_keep(pool, arena, text, strlen(text) + 1) : NULL;
}

size_t pool_count(const struct pool *pool)
{
    return HASH_COUNT(pool->index);
}

void pool_clear(struct pool *pool)
{
    HASH_CLEAR(hh, pool->index);
}
