/* Opening the files that the target names. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "process.h"
#include "procfs.h"

#define COMPARED_BYTES 1024
/* In seconds: the times of a file and of a process are both rounded. */
#define CLOCK_SLACK 2

/* Opening a FIFO blocks and opening a device acts on it, so the file is looked at first. An
 * `inode` of 0 accepts any. Devices are not compared: on btrfs and overlayfs, stat and the maps
 * file disagree about them. */
static int open_regular(struct arena *arena, const char *path, uint64_t inode)
{
    int handle CLEANUP(fd_close) = open(path, O_PATH | O_CLOEXEC);
    struct stat file;
    if (handle < 0 || fstat(handle, &file) != 0 || !S_ISREG(file.st_mode) ||
        (inode && file.st_ino != inode))
        return -1;
    return open(arena_printf(arena, "/proc/self/fd/%d", handle), O_RDONLY | O_CLOEXEC);
}

int target_open_file(struct target *target, const char *path)
{
    SCOPED_ARENA(arena);
    if (path[0] != '/')
        return -1;
    int fd =
        open_regular(&arena, arena_printf(&arena, "/proc/%d/root%s", target->live_tid, path), 0);
    return fd >= 0 ? fd : open_regular(&arena, path, 0);
}

/* Another file system can have another file with the same name and the same inode. */
static bool starts_as_mapped(struct target *target, int fd, remote_addr header)
{
    char in_file[COMPARED_BYTES], in_memory[COMPARED_BYTES];
    ssize_t size = pread(fd, in_file, sizeof(in_file), 0);
    return size > 0 && target_read(target, header, in_memory, (size_t)size) &&
           memcmp(in_file, in_memory, (size_t)size) == 0;
}

/* A file with no name, like a memfd, is often still open. */
static int open_by_descriptor(struct target *target, struct arena *arena,
                              const struct mapping *mapping)
{
    tid_list numbers = procfs_list_descriptors(arena, target->live_tid);
    FOR_EACH (number, &numbers) {
        const char *link = arena_printf(arena, "/proc/%d/fd/%d", target->live_tid, *number);
        int fd = text_equal(target_descriptor_name(target, *number, arena), mapping->path)
                     ? open_regular(arena, link, mapping->inode)
                     : -1;
        if (fd >= 0)
            return fd;
    }
    return -1;
}

int target_open_mapped_file(struct target *target, const struct mapping *mapping,
                            remote_addr header)
{
    SCOPED_ARENA(arena);
    if (!mapping->inode)
        return -1;
    /* The range may hold another file by now, and only root may follow the first link. */
    const char *paths[] = {
        arena_printf(&arena, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->live_tid,
                     mapping->start, mapping->end),
        arena_printf(&arena, "/proc/%d/root%s", target->live_tid, mapping->path),
        arena_printf(&arena, "/proc/%d/exe", target->live_tid),
        mapping->path,
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        int fd = open_regular(&arena, paths[i], mapping->inode);
        if (fd >= 0 &&
            (paths[i] != mapping->path || !header || starts_as_mapped(target, fd, header)))
            return fd;
        fd_close(&fd);
    }
    return open_by_descriptor(target, &arena, mapping);
}

int target_open_perf_map(struct target *target)
{
    SCOPED_ARENA(arena);
    const char *path = arena_printf(&arena, "/proc/%d/root/tmp/perf-%d.map", target->live_tid,
                                    target->facts.inner_pid ?: target->facts.pid);
    struct stat file;
    struct timespec uptime;
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    time_t birth = time(NULL) - uptime.tv_sec + (time_t)target->start_time / sysconf(_SC_CLK_TCK);
    /* Anyone can write to /tmp, and an earlier process with this PID may have left its file. */
    if (lstat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
        (file.st_uid != target->owner && file.st_uid != 0) || file.st_mtime < birth - CLOCK_SLACK)
        return -1;
    return open_regular(&arena, path, file.st_ino);
}
