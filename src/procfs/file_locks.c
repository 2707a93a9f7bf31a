/* Finding the processes that hold a file lock. A POSIX lock belongs to the process that /proc/locks
 * names. A flock lock or an OFD lock belongs to an open file description, which can outlive that
 * process, so its holders are found from fdinfo. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "host_cache.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"

/* Parses MAJOR:MINOR, and advances `*at` past it. */
static uint64_t parse_device(char **at, int base)
{
    uint64_t major = strtoull(*at, at, base);
    return major << 32 | strtoull(*at + (**at == ':'), at, base);
}

static bool is_same_file(struct file_identity a, struct file_identity b)
{
    return a.device == b.device && a.inode == b.inode;
}

/* Parses a line of /proc/locks, or a "lock:" line of fdinfo, in place. In
 *     3: -> POSIX  ADVISORY  WRITE 812 08:01:4711 0 EOF
 * the arrow marks a request that waits for the lock above it, 812 is the PID, 08:01 the device and
 * 4711 the inode. */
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
    char *at = words[4];
    lock->file.device = parse_device(&at, 16);
    lock->file.inode = strtoull(at + (*at == ':'), NULL, 10);
    lock->range = rest;
    return true;
}

/* What stat says of the file behind a descriptor, or zeros. With statx, no file server is asked. */
static struct file_identity stat_descriptor(pid_t pid, int fd)
{
    char link[64];
    snprintf(link, sizeof(link), "/proc/%d/fd/%d", pid, fd);
#ifdef STATX_INO
    struct statx cached;
    if (BLOCKING(statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_INO, &cached)) == 0)
        return (struct file_identity){(uint64_t)cached.stx_dev_major << 32 | cached.stx_dev_minor,
                                      cached.stx_ino};
#endif
    struct stat file;
    if (BLOCKING(stat(link, &file)) != 0)
        return (struct file_identity){0};
    return (struct file_identity){(uint64_t)major(file.st_dev) << 32 | minor(file.st_dev),
                                  file.st_ino};
}

/* The device of a mount, or 0. A line of mountinfo begins with its ID, its parent's and that. */
static uint64_t device_of_mount(pid_t pid, uint64_t mount_id)
{
    SCOPED_ARENA(arena);
    char *text = procfs_read(&arena, pid, "mountinfo", NULL);
    for (char *line; (line = strsep(&text, "\n"));) {
        if (strtoull(line, &line, 10) == mount_id && strtoull(line, &line, 10))
            return parse_device(&line, 10);
    }
    return 0;
}

/* /proc/locks has the device of the file system, which on btrfs and overlayfs is not the one that
 * stat gives. Before Linux 5.14 fdinfo has no inode number, and before 3.15 no mount. The
 * descriptor is one of `pid`, for a file in the mount namespace of `mounts_pid`. */
static struct file_identity identify_for_locks(pid_t pid, int fd, pid_t mounts_pid)
{
    SCOPED_ARENA(arena);
    const char *info = procfs_read_fdinfo(&arena, pid, fd) ?: "";
    uint64_t mount_id = procfs_number(info, "mnt_id", 0, 10);
    struct file_identity file = {.device = mount_id ? device_of_mount(mounts_pid, mount_id) : 0,
                                 .inode = procfs_number(info, "ino", 0, 10)};
    if (file.device && file.inode)
        return file;
    struct file_identity by_stat = stat_descriptor(pid, fd);
    return (struct file_identity){file.device ?: by_stat.device, file.inode ?: by_stat.inode};
}

/* The subvolumes of btrfs share a device in /proc/locks, and each counts its inodes from the same
 * number. Only stat tells their files apart. */
static bool is_other_file(const struct open_fd *open_fd, struct file_identity by_stat)
{
    struct file_identity other = stat_descriptor(open_fd->pid, open_fd->fd);
    return by_stat.inode && other.inode && !is_same_file(other, by_stat);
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

/* Finds the held lock on `blocker->file` that the process waits for, and stores it in `*blocker`.
 * Returns false if /proc/locks shows no such lock, or several; the last of those is then stored. */
static bool find_blocker(const struct host_cache *host_cache, pid_t pid, bool in_flock,
                         struct file_lock *blocker)
{
    const struct file_lock *held = NULL;
    size_t count = 0;
    FOR_EACH (lock, &host_cache->locks) {
        if (!is_same_file(lock->file, blocker->file))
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

/* Whether /proc/locks has several such locks, which may then be on different files. */
static bool has_twins(const struct host_cache *host_cache, const struct file_lock *wanted)
{
    size_t count = 0;
    FOR_EACH (lock, &host_cache->locks)
        count += !lock->waiting && is_same_file(lock->file, wanted->file);
    return count > 1;
}

static bool fd_holds_lock(const struct open_fd *open_fd, const struct file_lock *wanted)
{
    SCOPED_ARENA(arena);
    char *text = procfs_read_fdinfo(&arena, open_fd->pid, open_fd->fd);
    struct file_lock lock;
    for (char *line; (line = strsep(&text, "\n"));) {
        if (text_starts_with(line, "lock:") && parse_lock(line, &lock) &&
            is_same_file(lock.file, wanted->file) && strcmp(lock.kind, wanted->kind) == 0 &&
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
        .kind = "FLOCK", .file = identify_for_locks(tid, fd, tid), .range = "0 EOF"};
    id_list holders = {0};
    if (!find_blocker(host_cache, pid, in_flock, &blocker) && !in_flock)
        return holders;
    open_fd_list open_fds = {0};
    if (name && strcmp(blocker.kind, "POSIX") != 0)
        open_fds = host_cache_find_open_fds(host_cache, name, arena);
    FOR_EACH (open_fd, &open_fds) {
        if ((!holders.count || holders.items[holders.count - 1] != open_fd->pid) &&
            fd_holds_lock(open_fd, &blocker) &&
            !(has_twins(host_cache, &blocker) && is_other_file(open_fd, stat_descriptor(tid, fd))))
            *LIST_PUSH(arena, &holders) = open_fd->pid;
    }
    /* Otherwise the holder is the process that /proc/locks names, if it is still alive. */
    struct proc_info info;
    if (!holders.count && blocker.pid > 0 && proc_read_info(blocker.pid, &info) && !info.exited)
        *LIST_PUSH(arena, &holders) = blocker.pid;
    return holders;
}

id_list host_cache_find_other_lockers(struct host_cache *host_cache, pid_t pid, pid_t tid, int fd,
                                      struct arena *arena)
{
    if (!host_cache->has_locks)
        read_locks(host_cache);
    id_list holders = {0};
    struct file_identity file = identify_for_locks(tid, fd, proc_tgid(tid) == pid ? tid : pid);
    FOR_EACH (lock, &host_cache->locks) {
        if (is_same_file(lock->file, file) && !lock->waiting && lock->pid > 0 && lock->pid != pid)
            *LIST_PUSH(arena, &holders) = lock->pid;
    }
    return holders;
}
