/* Finding which processes have a file, a pipe or a socket open. Only the links in /proc/PID/fd are
 * read, as the files themselves may be on a server that does not answer. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host_cache.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"

/* The time limit for reading all processes' descriptors. A scan that exceeds it is discarded. */
#define FD_SCAN_TIMEOUT (500 * MILLISECOND)

static void add_open_fds(struct host_cache *host_cache, pid_t pid)
{
    SCOPED_ARENA(scratch);
    int directory CLEANUP(fd_close) =
        open(arena_printf(&scratch, "/proc/%d/fd", pid), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    host_cache->partial |= directory < 0 && errno == EACCES;
    id_list fds = procfs_list_fds(&scratch, pid);
    FOR_EACH (fd, &fds) {
        char link[PATH_MAX];
        const char *name = arena_printf(&scratch, "%d", *fd);
        ssize_t length = BLOCKING(readlinkat(directory, name, link, sizeof(link) - 1));
        host_cache->partial |= length < 0 && errno == EACCES;
        link[length < 0 ? 0 : length] = '\0';
        if (*link == '/' || text_starts_with(link, "pipe:") || text_starts_with(link, "socket:"))
            *LIST_PUSH(&host_cache->arena, &host_cache->open_fds) =
                (struct open_fd){.name = arena_strdup(&host_cache->arena, text_basename(link)),
                                 .pid = pid,
                                 .fd = *fd};
    }
}

static int compare_open_fds(const void *left, const void *right)
{
    const struct open_fd *a = left, *b = right;
    return strcmp(a->name, b->name) ?: compare_u64((uint64_t)a->pid, (uint64_t)b->pid);
}

static void read_open_fds(struct host_cache *host_cache)
{
    SCOPED_ARENA(scratch);
    int64_t deadline = clock_now() + FD_SCAN_TIMEOUT;
    proc_dirent_list processes = proc_list(&scratch);
    for (size_t i = 0; i < processes.count && !host_cache->timed_out; i++) {
        add_open_fds(host_cache, processes.items[i].pid);
        host_cache->timed_out = clock_now() > deadline;
    }
    host_cache->partial |= proc_hides_processes();
    if (host_cache->timed_out)
        host_cache->open_fds.count = 0;
    LIST_SORT(&host_cache->open_fds, compare_open_fds);
    host_cache->has_open_fds = true;
}

open_fd_list host_cache_find_open_fds(struct host_cache *host_cache, const char *name,
                                      struct arena *arena)
{
    if (!host_cache->has_open_fds)
        read_open_fds(host_cache);
    const struct open_fd *all = host_cache->open_fds.items;
    size_t low = 0, high = host_cache->open_fds.count;
    name = text_basename(name);
    /* Binary search for the first entry with this name. */
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(all[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    open_fd_list found = {0};
    for (; low < host_cache->open_fds.count && strcmp(all[low].name, name) == 0; low++) {
        /* The permissions of the link itself show the descriptor's access mode. */
        char path[64];
        struct stat link;
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", all[low].pid, all[low].fd);
        if (lstat(path, &link) == 0)
            *LIST_PUSH(arena, &found) = (struct open_fd){
                .name = name,
                .pid = all[low].pid,
                .fd = all[low].fd,
                .reads = link.st_mode & S_IRUSR,
                .writes = link.st_mode & S_IWUSR,
            };
    }
    return found;
}

bool open_fd_is_nonblocking(const struct open_fd *open_fd)
{
    SCOPED_ARENA(arena);
    const char *text = procfs_read_fdinfo(&arena, open_fd->pid, open_fd->fd);
    return procfs_number(text ?: "", "flags", 0, 8) & O_NONBLOCK;
}
