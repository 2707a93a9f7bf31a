/* What descriptors stand for, and who else has the same open. Only links in /proc are read: the
 * files themselves may be on a server that does not answer. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host_cache.h"
#include "lwpstack/procfs.h"

#define LONGEST_SEARCH (500 * MILLISECOND)

static void add_holdings(struct atlas *atlas, pid_t pid)
{
    SCOPED_ARENA(scratch);
    int folder CLEANUP(fd_close) =
        open(arena_printf(&scratch, "/proc/%d/fd", pid), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    atlas->partial |= folder < 0 && errno == EACCES;
    tid_list numbers = procfs_list_descriptors(&scratch, pid);
    FOR_EACH (number, &numbers) {
        char link[PATH_MAX];
        ssize_t length =
            readlinkat(folder, arena_printf(&scratch, "%d", *number), link, sizeof(link) - 1);
        atlas->partial |= length < 0 && errno == EACCES;
        link[length < 0 ? 0 : length] = '\0';
        if (*link == '/' || text_starts_with(link, "pipe:"))
            *LIST_PUSH(&atlas->arena, &atlas->holdings) =
                (struct holding){.name = arena_strdup(&atlas->arena, text_basename(link)),
                                 .pid = pid,
                                 .fd = *number};
    }
}

static int compare_holdings(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;
    return strcmp(a->name, b->name) ?: compare_u64((uint64_t)a->pid, (uint64_t)b->pid);
}

static void read_holdings(struct atlas *atlas)
{
    SCOPED_ARENA(scratch);
    int64_t deadline = clock_now() + LONGEST_SEARCH;
    census_names processes = census_list(&scratch);
    for (size_t i = 0; i < processes.count && !atlas->gave_up; i++) {
        add_holdings(atlas, processes.items[i].pid);
        atlas->gave_up = clock_now() > deadline;
    }
    if (atlas->gave_up)
        atlas->holdings.count = 0;
    LIST_SORT(&atlas->holdings, compare_holdings);
    atlas->has_holdings = true;
}

holding_list atlas_find_holders(struct atlas *atlas, const char *name, struct arena *arena)
{
    if (!atlas->has_holdings)
        read_holdings(atlas);
    const struct holding *all = atlas->holdings.items;
    size_t low = 0, high = atlas->holdings.count;
    name = text_basename(name);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(all[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    holding_list found = {0};
    for (; low < atlas->holdings.count && strcmp(all[low].name, name) == 0; low++) {
        /* The link's own permissions are the descriptor's mode. */
        char path[64];
        struct stat link;
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", all[low].pid, all[low].fd);
        if (lstat(path, &link) == 0)
            *LIST_PUSH(arena, &found) = (struct holding){
                name, all[low].pid, all[low].fd, link.st_mode & S_IRUSR, link.st_mode & S_IWUSR};
    }
    return found;
}

bool holding_is_nonblocking(const struct holding *holding)
{
    SCOPED_ARENA(arena);
    const char *text = procfs_read_descriptor(&arena, holding->pid, holding->fd);
    return procfs_number(text ?: "", "flags", 0, 8) & O_NONBLOCK;
}
