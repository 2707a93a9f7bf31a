/* Opening a path safely inside another process's root directory. The path is resolved one component
 * at a time, as openat2 with RESOLVE_IN_ROOT needs Linux 5.6. */
#include "lwpstack/procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"

/* The kernel's own limit on symbolic links in one path. */
#define MAX_LINKS 40
#define MAX_DEPTH 256

struct path_walk {
    int path_fds[MAX_DEPTH]; /* an O_PATH descriptor for the root and each component so far */
    size_t depth;            /* how many of `path_fds` are open */
    int links_followed;
    char *rest; /* the part of the path that is still to be resolved, or NULL */
    struct arena arena;
};

static void close_to_depth(struct path_walk *walk, size_t depth)
{
    while (walk->depth > depth)
        close(walk->path_fds[--walk->depth]);
}

/* Puts the link's text in front of the rest of the path. An absolute link restarts at the root. */
static bool follow_link(struct path_walk *walk, int link)
{
    char text[PATH_MAX];
    ssize_t size = BLOCKING(readlinkat(link, "", text, sizeof(text)));
    if (size <= 0 || ++walk->links_followed > MAX_LINKS)
        return false;
    if (*text == '/')
        close_to_depth(walk, 1);
    walk->rest = arena_printf(&walk->arena, "%.*s%s%s", (int)size, text, walk->rest ? "/" : "",
                              walk->rest ?: "");
    return true;
}

static bool walk_component(struct path_walk *walk, const char *name, bool follow)
{
    if (strcmp(name, "..") == 0)
        close_to_depth(walk, max_u64(walk->depth - 1, 1));
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    struct stat file;
    int path_fd =
        BLOCKING(openat(walk->path_fds[walk->depth - 1], name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    bool found = path_fd >= 0 && BLOCKING(fstat(path_fd, &file)) == 0 && walk->depth < MAX_DEPTH;
    /* A link in the middle of the path is always followed. */
    if (found && !(S_ISLNK(file.st_mode) && (follow || walk->rest))) {
        walk->path_fds[walk->depth++] = path_fd;
        return true;
    }
    found = found && follow_link(walk, path_fd);
    fd_close(&path_fd);
    return found;
}

int open_in_root(const char *root, const char *path, bool follow)
{
    struct path_walk walk = {.path_fds = {BLOCKING(open(root, O_PATH | O_DIRECTORY | O_CLOEXEC))}};
    bool found = walk.path_fds[0] >= 0;
    walk.depth = found ? 1 : 0;
    walk.rest = arena_strdup(&walk.arena, path);
    while (found && walk.rest)
        found = walk_component(&walk, strsep(&walk.rest, "/"), follow);
    int path_fd = found ? walk.path_fds[--walk.depth] : -1;
    close_to_depth(&walk, 0);
    arena_clear(&walk.arena);
    return path_fd;
}

/* Files in /proc, /sys and the like have the type of regular files, but reading one can block or
 * consume data. */
static bool is_on_pseudo_filesystem(int path_fd)
{
    struct statfs filesystem;
    return BLOCKING(fstatfs(path_fd, &filesystem)) == 0 &&
           (filesystem.f_type == PROC_SUPER_MAGIC || filesystem.f_type == SYSFS_MAGIC ||
            filesystem.f_type == DEBUGFS_MAGIC || filesystem.f_type == TRACEFS_MAGIC);
}

int reopen_regular_file(int path_fd, struct stat *file)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
    bool regular = path_fd >= 0 && BLOCKING(fstat(path_fd, file)) == 0 && S_ISREG(file->st_mode) &&
                   !is_on_pseudo_filesystem(path_fd);
    /* Without O_NONBLOCK, open would wait for a process that holds a lease on the file. */
    int fd = regular ? BLOCKING(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) : -1;
    /* Check again, as fstatfs fails on an O_PATH descriptor before Linux 3.12. */
    if (fd >= 0 && is_on_pseudo_filesystem(fd))
        fd_close(&fd);
    fd_close(&path_fd);
    return fd;
}
