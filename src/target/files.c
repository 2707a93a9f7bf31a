/* Opening the files that the target names. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "process.h"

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

static int open_by_name(struct target *target, struct arena *arena, const char *path,
                        uint64_t inode)
{
    int fd =
        open_regular(arena, arena_printf(arena, "/proc/%d/root%s", target->live_tid, path), inode);
    return fd >= 0 ? fd : open_regular(arena, path, inode);
}

int target_open_file(struct target *target, const char *path)
{
    SCOPED_ARENA(arena);
    return path[0] == '/' ? open_by_name(target, &arena, path, 0) : -1;
}

int target_open_mapped_file(struct target *target, const struct mapping *mapping)
{
    SCOPED_ARENA(arena);
    if (!mapping->inode)
        return -1;
    /* The range may hold another file by now, and only root may follow these links. */
    const char *link = arena_printf(&arena, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                                    target->live_tid, mapping->start, mapping->end);
    int fd = open_regular(&arena, link, mapping->inode);
    if (fd < 0)
        fd = open_by_name(target, &arena, mapping->path, mapping->inode);
    if (fd < 0)
        fd = open_regular(&arena, arena_printf(&arena, "/proc/%d/exe", target->live_tid),
                          mapping->inode);
    return fd;
}
