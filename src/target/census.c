#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "procfs.h"

const char *census_host(struct arena *arena)
{
    char *host = arena_alloc(arena, HOST_NAME_MAX + 1);
    gethostname(host, HOST_NAME_MAX);
    return host;
}

tid_list census_list(struct arena *arena)
{
    tid_list pids;
    procfs_list_ids(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), arena, &pids);
    return pids;
}

bool census_look_up(pid_t pid, struct census_entry *entry)
{
    SCOPED_ARENA(arena);
    struct procfs_stat stat;
    const char *text = procfs_read(&arena, pid, "stat", NULL);
    if (!text || !procfs_parse_stat(text, &stat))
        return false;
    /* The main thread alone can be a zombie too. */
    const char *status = stat.state == 'Z' ? procfs_read(&arena, pid, "status", NULL) : NULL;
    *entry = (struct census_entry){pid, stat.ppid, stat.start_time,
                                   status && procfs_number(status, "Threads", 0, 10) <= 1};
    return true;
}

pid_t census_newest(void)
{
    SCOPED_ARENA(arena);
    const char *text = procfs_read_path(&arena, "/proc/loadavg", NULL);
    const char *last = text ? strrchr(text, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}
