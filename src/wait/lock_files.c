/* Recognises a thread that sleeps between attempts to take a lock file. The kernel shows no wait
 * for that, so the file is found among the variables of the sleeping frame. */
#include "wait_scan.h"

#include <unistd.h>

/* Returns whether another process has locked the file. */
static bool add_lockers(struct wait_scan *scan, pid_t pid, int fd, struct wait *wait)
{
    struct wait_context *context = scan->context;
    id_list lockers = host_cache_find_other_lockers(context->host_cache, context->process.pid, pid,
                                                    fd, &scan->scratch);
    FOR_EACH (locker, &lockers)
        owner_add_process(scan, wait, *locker);
    return lockers.count;
}

void lock_file_describe(struct wait_scan *scan, const struct pystack *stack, struct wait *wait)
{
    struct wait_context *context = scan->context;
    if (!target_has_procfs(context->target))
        return;
    pid_t tid = target_live_tid(context->target);
    struct pylock_files files = python_lock_files(context->python, stack);
    FOR_EACH (fd, &files.fds) {
        if (!wait->object && add_lockers(scan, tid, *fd, wait))
            wait->object = target_fd_name(context->target, *fd, context->arena);
    }
    for (size_t i = 0; i < files.paths.count && !wait->object; i++) {
        const char *path = files.paths.items[i];
        if (*path != '/')
            path = arena_printf(&scan->scratch, "%s/%s",
                                procfs_read_link(&scan->scratch, tid, "cwd") ?: "", path);
        int fd CLEANUP(fd_close) = target_open_file(context->target, path);
        if (fd < 0)
            continue;
        wait->object = arena_strdup(context->arena, path);
        add_lockers(scan, getpid(), fd, wait);
    }
    if (wait->object) {
        wait->role = ROLE_LOCK_FILE;
        wait->inferred = true;
    }
}
