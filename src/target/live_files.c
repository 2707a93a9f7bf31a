/* Opens the files that a live process has mapped or names. Their paths come from the process, and
 * so are not trusted. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "backend.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"

#define COMPARED_BYTES 1024
/* A file's mtime and a process's start time are both rounded, so comparing them needs a margin. */
#define CLOCK_SLACK_SECONDS 2
/* A start time is rounded down to a clock tick. */
#define START_TIME_SLACK (11 * MILLISECOND)

/* Opens the file behind the O_PATH descriptor `path_fd` if it has this inode number, and closes
 * `path_fd`. Devices are not compared: on btrfs and overlayfs, stat and the maps file disagree
 * about them. */
static int open_if_inode(int path_fd, uint64_t inode)
{
    struct stat file;
    if (path_fd >= 0 && (BLOCKING(fstat(path_fd, &file)) != 0 || file.st_ino != inode))
        fd_close(&path_fd);
    return reopen_regular_file(path_fd, &file);
}

static const char *root_of(const struct target *target, struct arena *arena)
{
    return arena_printf(arena, "/proc/%d/root", target->live_tid);
}

/* Whether the target's user may read the file. Without this check, a process could make an lwpstack
 * that runs as root read a file that the process itself may not. */
static bool may_read(const struct target *target, const struct stat *file)
{
    return !target->uid || target->uid == geteuid() || file->st_mode & S_IROTH ||
           file->st_uid == target->uid || (file->st_gid == target->gid && file->st_mode & S_IRGRP);
}

int live_open_file(struct target *target, const char *path)
{
    struct stat file;
    SCOPED_ARENA(arena);
    int fd = target_open_under(root_of(target, &arena), path, &file);
    if (fd >= 0 && !may_read(target, &file))
        fd_close(&fd);
    return fd;
}

/* Whether the file begins with the bytes that are mapped at `header`. A file on another file system
 * can have both the same name and the same inode number. */
static bool header_matches_memory(struct target *target, int fd, remote_addr header)
{
    char in_file[COMPARED_BYTES], in_memory[COMPARED_BYTES];
    ssize_t size = BLOCKING(pread(fd, in_file, sizeof(in_file), 0));
    return size > 0 && target_read(target, header, in_memory, (size_t)size) &&
           memcmp(in_file, in_memory, (size_t)size) == 0;
}

/* Opens a mapped file through /proc/PID/fd. A file with no name, such as a memfd, is often still
 * open in the process. */
static int open_by_descriptor(struct target *target, struct arena *arena,
                              const struct mapping *mapping)
{
    id_list fds = procfs_list_fds(arena, target->live_tid);
    FOR_EACH (target_fd, &fds) {
        const char *link = arena_printf(arena, "/proc/%d/fd/%d", target->live_tid, *target_fd);
        if (!text_equal(target_fd_name(target, *target_fd, arena), mapping->path))
            continue;
        int fd = open_if_inode(BLOCKING(open(link, O_PATH | O_CLOEXEC)), mapping->inode);
        if (fd >= 0)
            return fd;
    }
    return -1;
}

int live_open_mapped_file(struct target *target, const struct mapping *mapping, remote_addr header)
{
    SCOPED_ARENA(arena);
    if (!mapping->inode)
        return -1;
    /* The link in map_files is tried first. Only root may follow it, and by now another file may be
     * mapped at that range, so its inode is checked too. */
    const char *range = arena_printf(&arena, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                     target->live_tid, mapping->start, mapping->end);
    const char *program = arena_printf(&arena, "/proc/%d/exe", target->live_tid);
    int fd = open_if_inode(BLOCKING(open(range, O_PATH | O_CLOEXEC)), mapping->inode);
    if (fd < 0)
        fd = open_if_inode(open_in_root(root_of(target, &arena), mapping->path, false),
                           mapping->inode);
    if (fd < 0)
        fd = open_if_inode(BLOCKING(open(program, O_PATH | O_CLOEXEC)), mapping->inode);
    /* For a process in a chroot, the maps file gives paths from lwpstack's root directory. */
    if (fd < 0 && header) {
        fd = open_if_inode(open_in_root("/", mapping->path, false), mapping->inode);
        if (fd >= 0 && !header_matches_memory(target, fd, header))
            fd_close(&fd);
    }
    return fd >= 0 ? fd : open_by_descriptor(target, &arena, mapping);
}

/* Converts a process's start time from clock ticks since boot to the time since the epoch. */
static int64_t wall_time_of_start(uint64_t ticks)
{
    struct timespec uptime;
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return clock_wall() - uptime.tv_sec * SECOND - uptime.tv_nsec +
           (int64_t)ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

/* A forked process runs code that an ancestor may have loaded. */
static uint64_t start_time_of_code(const struct target *target, struct arena *arena)
{
    struct procfs_stat stat = {.ppid = target->facts.ppid,
                               .flags = target->facts.forked ? PROCFS_FORKED_NO_EXEC : 0};
    const char *program = procfs_read_link(arena, target->live_tid, "exe");
    uint64_t start_time = target->start_time;
    while (stat.flags & PROCFS_FORKED_NO_EXEC &&
           text_equal(procfs_read_link(arena, stat.ppid, "exe"), program) &&
           procfs_parse_stat(procfs_read(arena, stat.ppid, "stat", NULL) ?: "", &stat))
        start_time = stat.start_time;
    return start_time;
}

/* The kernel then checks the user's right to search each folder of the path. These two IDs belong
 * to the calling thread alone. */
static int open_as_user(struct target *target, const char *path)
{
    bool changes_user = !geteuid() && target->uid;
    if (changes_user) {
        setfsgid(target->gid);
        setfsuid(target->uid);
    }
    int fd = live_open_file(target, path);
    if (changes_user) {
        setfsuid(0);
        setfsgid(getegid());
    }
    return fd;
}

int target_open_source(struct target *target, const char *path)
{
    SCOPED_ARENA(arena);
    if (!target->backend->has_procfs)
        return -1;
    if (*path != '/')
        path = arena_printf(&arena, "%s/%s",
                            procfs_read_link(&arena, target->live_tid, "cwd") ?: "", path);
    /* Unlike the time of modification, that of the last change cannot be set back. */
    struct stat file;
    int fd = open_as_user(target, path);
    if (fd >= 0 && (BLOCKING(fstat(fd, &file)) != 0 ||
                    file.st_ctim.tv_sec * SECOND + file.st_ctim.tv_nsec >
                        wall_time_of_start(start_time_of_code(target, &arena)) + START_TIME_SLACK))
        fd_close(&fd);
    return fd;
}

int live_open_perf_map(struct target *target)
{
    SCOPED_ARENA(arena);
    const char *path =
        arena_printf(&arena, "/tmp/perf-%d.map", target->facts.inner_pid ?: target->facts.pid);
    struct stat file;
    time_t started_at = (time_t)(wall_time_of_start(target->start_time) / SECOND);
    /* Anyone can write to /tmp, and an earlier process with this PID may have left its file. */
    int fd = reopen_regular_file(open_in_root(root_of(target, &arena), path, false), &file);
    if (fd >= 0 && ((file.st_uid != target->uid && file.st_uid != 0) || !may_read(target, &file) ||
                    file.st_mtime < started_at - CLOCK_SLACK_SECONDS))
        fd_close(&fd);
    return fd;
}

const char *live_fd_name(struct target *target, int fd, struct arena *arena)
{
    return procfs_read_link(arena, target->live_tid, arena_printf(arena, "fd/%d", fd));
}

const char *live_explain_missing_file(struct target *target, const char *path, struct arena *arena)
{
    return arena_printf(arena,
                        "process %d: cannot open %s, so only its exported functions have names; "
                        "root with CAP_SYS_ADMIN would see the others",
                        target->facts.pid, path);
}
