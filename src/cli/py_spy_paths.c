/* Shortens the path of a Python file as py-spy does: a folder stays in the path for as long as it
 * has an __init__.py. The folders are those that the process sees, which may be in a container. */
#include <string.h>
#include <unistd.h>

#include "py_spy.h"

#define FOLDER_TIMEOUT (500 * MILLISECOND)

struct package_folder {
    const char *mounts; /* names the mount namespace, as processes can see different folders */
    const char *path;   /* absolute, with a final slash */
    enum {
        FOLDER_UNSEEN,
        FOLDER_PLAIN,
        FOLDER_PACKAGE,
    } kind;
};

struct folder_check {
    struct package_folder *folder;
    const char *root, *marker;
};

static bool exists_in_root(const char *root, const char *path)
{
    int fd CLEANUP(fd_close) = open_in_root(root, path, true);
    return fd >= 0;
}

static struct error *check_folder(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct folder_check *check = context;
    if (exists_in_root(check->root, check->marker))
        check->folder->kind = FOLDER_PACKAGE;
    else if (exists_in_root(check->root, check->folder->path))
        check->folder->kind = FOLDER_PLAIN;
    return NULL;
}

static const struct package_folder *examine(struct package_cache *cache, pid_t pid,
                                            const char *root, const char *path)
{
    SCOPED_ARENA(scratch);
    const char *mounts = pid ? procfs_read_link(&scratch, pid, "ns/mnt") : NULL;
    uint64_t hash = text_hash(0, path);
    FOR_EACH_MATCH (const struct package_folder, known, &cache->folders, hash) {
        if (text_equal(known->path, path) && text_equal(known->mounts, mounts))
            return known;
    }
    struct package_folder *folder = arena_alloc(&cache->arena, sizeof(*folder));
    folder->mounts = arena_strdup(&cache->arena, mounts);
    folder->path = arena_strdup(&cache->arena, path);
    hash_index_add(&cache->folders, hash, folder);
    struct folder_check check = {folder, root, arena_printf(&scratch, "%s__init__.py", path)};
    struct error *error =
        cache->hangs ? NULL : tracer_run(pid, FOLDER_TIMEOUT, check_folder, &check);
    cache->hangs |= error != NULL;
    error_free(error);
    return folder;
}

const char *package_cache_shorten(void *context, pid_t pid, const char *path)
{
    SCOPED_ARENA(scratch);
    /* A recorded process may have exited. It has most likely had the same folders as lwpstack. */
    const char *folder = pid ? procfs_read_link(&scratch, pid, "cwd") : NULL;
    const char *root = folder ? arena_printf(&scratch, "/proc/%d/root", pid) : "/";
    folder = folder ?: procfs_read_link(&scratch, getpid(), "cwd");
    const char *base = *path == '/' ? "" : arena_printf(&scratch, "%s/", folder ?: "");
    const char *name = text_basename(path), *start = name;
    while (start > path + 1) {
        int kind = examine(context, pid, root,
                           arena_printf(&scratch, "%s%.*s", base, (int)(start - path), path))
                       ->kind;
        if (kind == FOLDER_UNSEEN && start == name)
            return NULL;
        if (kind != FOLDER_PACKAGE)
            break;
        const char *slash = memrchr(path, '/', (size_t)(start - 1 - path));
        start = slash ? slash + 1 : path;
    }
    return start;
}

void package_cache_clear(struct package_cache *cache)
{
    hash_index_clear(&cache->folders);
    arena_clear(&cache->arena);
}
