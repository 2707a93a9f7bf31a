/* Creating and freeing a host cache, and its list of processes. The cache's other tables are filled
 * by open_fds.c, file_locks.c and sockets.c. */
#include "host_cache.h"

#include <stdlib.h>

struct host_cache *host_cache_new(void)
{
    return must_calloc(sizeof(struct host_cache));
}

void host_cache_free(struct host_cache *host_cache)
{
    if (host_cache)
        arena_clear(&host_cache->arena);
    free(host_cache);
}

const proc_info_list *host_cache_processes(struct host_cache *host_cache)
{
    if (!host_cache->has_processes)
        host_cache->processes = proc_read_all(&host_cache->arena);
    host_cache->has_processes = true;
    return &host_cache->processes;
}

bool host_cache_is_partial(const struct host_cache *host_cache)
{
    return host_cache->partial;
}

bool host_cache_timed_out(const struct host_cache *host_cache)
{
    return host_cache->timed_out;
}
