#include "host_cache.h"

#include <stdlib.h>

struct atlas *atlas_new(void)
{
    return must_calloc(sizeof(struct atlas));
}

void atlas_free(struct atlas *atlas)
{
    if (atlas)
        arena_clear(&atlas->arena);
    free(atlas);
}

const census_entries *atlas_processes(struct atlas *atlas)
{
    if (!atlas->has_processes)
        atlas->processes = census_read_all(&atlas->arena);
    atlas->has_processes = true;
    return &atlas->processes;
}

bool atlas_is_partial(const struct atlas *atlas)
{
    return atlas->partial;
}

bool atlas_gave_up(const struct atlas *atlas)
{
    return atlas->gave_up;
}
