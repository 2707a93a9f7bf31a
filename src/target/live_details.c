/* Reads a process's details for a bug report: its directory, memory use, limits and open files. The
 * environment is left out, because it can hold secrets. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"
#include "lwpstack/procfs.h"

#define KIB 1024
/* Where the columns of /proc/PID/limits begin. The name is taken without its prefix "Max ". */
#define NAME_COLUMN 4
#define SOFT_COLUMN 26
#define HARD_COLUMN 47
#define UNIT_COLUMN 68

static const char *trimmed(const char *text, size_t length, struct arena *arena)
{
    while (length && text[length - 1] == ' ')
        length--;
    return length ? arena_strndup(arena, text, length) : NULL;
}

/* Returns -1 for "unlimited". */
static int64_t limit_value(const char *text)
{
    return isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : -1;
}

static void read_limits(struct target *target, struct details *details, struct arena *arena)
{
    char *text = procfs_read(arena, target->live_tid, "limits", NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        size_t length = strlen(line);
        if (text_starts_with(line, "Max ") && length >= UNIT_COLUMN)
            *LIST_PUSH(arena, &details->limits) = (struct limit){
                .name = trimmed(line + NAME_COLUMN, SOFT_COLUMN - NAME_COLUMN, arena),
                .unit = trimmed(line + UNIT_COLUMN, length - UNIT_COLUMN, arena),
                .soft = limit_value(line + SOFT_COLUMN),
                .hard = limit_value(line + HARD_COLUMN),
            };
    }
}

void live_read_details(struct target *target, struct details *details, struct arena *arena)
{
    const char *status = procfs_read(arena, target->live_tid, "status", NULL) ?: "";
    details->directory = procfs_read_link(arena, target->live_tid, "cwd");
    details->resident = procfs_number(status, "VmRSS", 0, 10) * KIB;
    details->peak = procfs_number(status, "VmHWM", 0, 10) * KIB;
    details->mapped = procfs_number(status, "VmSize", 0, 10) * KIB;
    details->swapped = procfs_number(status, "VmSwap", 0, 10) * KIB;
    read_limits(target, details, arena);
    id_list fds = procfs_list_fds(arena, target->live_tid);
    struct host_cache *host_cache = host_cache_new();
    FOR_EACH (target_fd, &fds) {
        const char *name = target_fd_name(target, *target_fd, arena);
        if (name && text_starts_with(name, "socket:["))
            name = host_cache_name_socket(host_cache, target->live_tid, name, arena);
        if (name)
            *LIST_PUSH(arena, &details->files) = (struct open_file){*target_fd, name};
    }
    host_cache_free(host_cache);
}
