/* The path is walked a name at a time, as openat2 needs Linux 5.6. */
#include "lwpstack/procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#define MAX_LINKS 40
#define MAX_DEPTH 256

struct walk {
    int handles[MAX_DEPTH]; /* from the root to where it has come */
    size_t depth;
    int links;
    char *rest;
    struct arena arena;
};

static void climb_to(struct walk *walk, size_t depth)
{
    while (walk->depth > depth)
        close(walk->handles[--walk->depth]);
}

static bool follow_link(struct walk *walk, int link)
{
    char text[PATH_MAX];
    ssize_t size = readlinkat(link, "", text, sizeof(text));
    if (size <= 0 || ++walk->links > MAX_LINKS)
        return false;
    if (*text == '/')
        climb_to(walk, 1);
    walk->rest = arena_printf(&walk->arena, "%.*s%s%s", (int)size, text, walk->rest ? "/" : "",
                              walk->rest ?: "");
    return true;
}

static bool step(struct walk *walk, const char *name, bool follow)
{
    if (strcmp(name, "..") == 0)
        climb_to(walk, max_u64(walk->depth - 1, 1));
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    struct stat file;
    int handle = openat(walk->handles[walk->depth - 1], name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    bool found = handle >= 0 && fstat(handle, &file) == 0 && walk->depth < MAX_DEPTH;
    if (found && !(S_ISLNK(file.st_mode) && (follow || walk->rest))) {
        walk->handles[walk->depth++] = handle;
        return true;
    }
    found = found && follow_link(walk, handle);
    fd_close(&handle);
    return found;
}

int open_in_root(const char *root, const char *path, bool follow)
{
    struct walk walk = {.handles = {open(root, O_PATH | O_DIRECTORY | O_CLOEXEC)}};
    bool found = walk.handles[0] >= 0;
    walk.depth = found;
    for (walk.rest = arena_strdup(&walk.arena, path); found && walk.rest;)
        found = step(&walk, strsep(&walk.rest, "/"), follow);
    int handle = found ? walk.handles[--walk.depth] : -1;
    climb_to(&walk, 0);
    arena_clear(&walk.arena);
    return handle;
}

/* The kernel's own files look regular, but a read of one can block or consume something. */
static bool is_kernels(int handle)
{
    struct statfs system;
    return fstatfs(handle, &system) == 0 &&
           (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
            system.f_type == DEBUGFS_MAGIC || system.f_type == TRACEFS_MAGIC);
}

int reopen_regular_file(int handle, struct stat *file)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
    bool regular =
        handle >= 0 && fstat(handle, file) == 0 && S_ISREG(file->st_mode) && !is_kernels(handle);
    /* Without O_NONBLOCK, the holder of a lease could keep us waiting. */
    int fd = regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    /* Before Linux 3.12, a handle does not tell its file system. */
    if (fd >= 0 && is_kernels(fd))
        fd_close(&fd);
    fd_close(&handle);
    return fd;
}
