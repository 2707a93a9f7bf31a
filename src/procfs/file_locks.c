/* Finding the processes that hold a file lock. A POSIX lock belongs to the process that /proc/locks
 * names. A flock lock or an OFD lock belongs to an open file description, which can outlive that
 * process, so its holders are found from fdinfo. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "host_cache.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"

/* Parses a line of /proc/locks, or a "lock:" line of fdinfo, in place. In
 *     3: -> POSIX  ADVISORY  WRITE 812 08:01:4711 0 EOF
 * the arrow marks a request that waits for the lock above it, 812 is the PID and 4711 the inode. */
static bool parse_lock(char *line, struct file_lock *lock)
{
    char *rest = strchr(line, ' '), *words[5];
    *lock = (struct file_lock){.waiting = strstr(line, "->")};
    rest = rest ? rest + strspn(rest, " ->") : "";
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        words[i] = *rest ? strtok_r(rest, " ", &rest) : NULL;
        if (!words[i])
            return false;
    }
    snprintf(lock->kind, sizeof(lock->kind), "%s", words[0]);
    lock->pid = (pid_t)strtol(words[3], NULL, 10);
    lock->inode = strtoull((strrchr(words[4], ':') ?: ":") + 1, NULL, 10);
    lock->range = rest;
    return true;
}

uint64_t proc_fd_inode(pid_t pid, int fd, struct arena *arena)
{
    uint64_t inode = procfs_number(procfs_read_fdinfo(arena, pid, fd) ?: "", "ino", 0, 10);
    struct stat file;
    /* Before Linux 5.14, fdinfo has no inode number, so the file system must be asked. */
    const char *link = arena_printf(arena, "/proc/%d/fd/%d", pid, fd);
    if (!inode && BLOCKING(stat(link, &file)) == 0)
        inode = file.st_ino;
    return inode;
}

static void read_locks(struct host_cache *host_cache)
{
    struct file_lock lock;
    char *text = procfs_read_path(&host_cache->arena, "/proc/locks", NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        if (parse_lock(line, &lock))
            *LIST_PUSH(&host_cache->arena, &host_cache->locks) = lock;
    }
    host_cache->has_locks = true;
}

/* Finds the held lock on `blocker->inode` that the process waits for, and stores it in `*blocker`.
 * Returns false if /proc/locks shows no such lock, or several; the last of those is then stored. */
static bool find_blocker(const struct host_cache *host_cache, pid_t pid, bool in_flock,
                         struct file_lock *blocker)
{
    const struct file_lock *held = NULL;
    size_t count = 0;
    FOR_EACH (lock, &host_cache->locks) {
        if (lock->inode != blocker->inode)
            continue;
        if (!lock->waiting) {
            held = lock;
        } else if (held && (lock->pid == pid || lock->pid == -1) &&
                   in_flock == (strcmp(lock->kind, "FLOCK") == 0)) {
            *blocker = *held;
            held = NULL;
            count++;
        }
    }
    return count == 1;
}

static bool fd_holds_lock(const struct open_fd *open_fd, const struct file_lock *wanted)
{
    SCOPED_ARENA(arena);
    char *text = procfs_read_fdinfo(&arena, open_fd->pid, open_fd->fd);
    struct file_lock lock;
    for (char *line; (line = strsep(&text, "\n"));) {
        if (text_starts_with(line, "lock:") && parse_lock(line, &lock) &&
            lock.inode == wanted->inode && strcmp(lock.kind, wanted->kind) == 0 &&
            strcmp(lock.range, wanted->range) == 0)
            return true;
    }
    return false;
}

id_list host_cache_find_lock_holders(struct host_cache *host_cache, pid_t pid, pid_t tid, int fd,
                                     bool in_flock, struct arena *arena)
{
    if (!host_cache->has_locks)
        read_locks(host_cache);
    const char *name = procfs_read_link(arena, tid, arena_printf(arena, "fd/%d", fd));
    /* In a container, /proc/locks leaves out the locks of processes that have exited. So for flock,
     * which always locks the whole file, assume such a lock if none is listed. */
    struct file_lock blocker = {
        .kind = "FLOCK", .inode = proc_fd_inode(tid, fd, arena), .range = "0 EOF"};
    id_list holders = {0};
    if (!find_blocker(host_cache, pid, in_flock, &blocker) && !in_flock)
        return holders;
    open_fd_list open_fds = {0};
    if (name && strcmp(blocker.kind, "POSIX") != 0)
        open_fds = host_cache_find_open_fds(host_cache, name, arena);
    FOR_EACH (open_fd, &open_fds) {
        if ((!holders.count || holders.items[holders.count - 1] != open_fd->pid) &&
            fd_holds_lock(open_fd, &blocker))
            *LIST_PUSH(arena, &holders) = open_fd->pid;
    }
    /* Otherwise the holder is the process that /proc/locks names, if it is still alive. */
    struct proc_info info;
    if (!holders.count && blocker.pid > 0 && proc_read_info(blocker.pid, &info) && !info.exited)
        *LIST_PUSH(arena, &holders) = blocker.pid;
    return holders;
}

id_list host_cache_find_other_lockers(struct host_cache *host_cache, pid_t pid, uint64_t inode,
                                      struct arena *arena)
{
    if (!host_cache->has_locks)
        read_locks(host_cache);
    id_list holders = {0};
    FOR_EACH (lock, &host_cache->locks) {
        if (lock->inode == inode && !lock->waiting && lock->pid > 0 && lock->pid != pid)
            *LIST_PUSH(arena, &holders) = lock->pid;
    }
    return holders;
}
