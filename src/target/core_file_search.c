/* Searches for the files of a core's process that have moved since, as those of a bundle do. */
#include <fcntl.h>
#include <fts.h>
#include <string.h>

#include "backend.h"
#include "core.h"
#include "lwpstack/base_watchdog.h"

static const char *identity_of_file(const char *path, struct arena *arena)
{
    struct first_page page;
    int fd CLEANUP(fd_close) =
        reopen_regular_file(BLOCKING(open(path, O_PATH | O_CLOEXEC)), &(struct stat){0});
    first_page_read(fd, &page);
    return first_page_identity(&page, arena);
}

/* If the core lacks the first page, any ELF file of the right name has to do. */
static bool matches(const char *path, const char *identity)
{
    SCOPED_ARENA(scratch);
    const char *found = identity_of_file(path, &scratch);
    return *found && (!*identity || text_equal(found, identity));
}

static const char *beside(const char *neighbour, const char *path, struct arena *arena)
{
    return arena_printf(arena, "%.*s%s", (int)(text_basename(neighbour) - neighbour), neighbour,
                        path);
}

/* The path that leads from the folder of the file `from` to `to`. Both are absolute. */
static const char *relative_path(const char *from, const char *to, struct arena *arena)
{
    size_t shared = 0;
    for (size_t at = 0; from[at] && from[at] == to[at]; at++) {
        if (from[at] == '/')
            shared = at + 1;
    }
    const char *path = to + shared;
    for (const char *at = from + shared; (at = strchr(at, '/')); at++)
        path = arena_printf(arena, "../%s", path);
    return path;
}

static text_list likely_paths(const struct target *target, const char *path, struct arena *arena)
{
    const struct core *core = target->core;
    text_list paths = {0};
    /* A link map can have relative paths, and the kernel writes a core to the working directory. */
    if (*path != '/')
        *LIST_PUSH(arena, &paths) = beside(target->facts.core, path, arena);
    if (!core->executable)
        return paths;
    FOR_EACH (file, &core->files) {
        if (file->is_executable && *path == '/' && *file->path == '/')
            *LIST_PUSH(arena, &paths) =
                beside(core->executable, relative_path(file->path, path, arena), arena);
    }
    *LIST_PUSH(arena, &paths) = beside(core->executable, text_basename(path), arena);
    return paths;
}

static void list_libraries(struct target *target)
{
    struct core *core = target->core;
    core->has_listed_libraries = true;
    FOR_EACH (folder, &core->library_folders) {
        char *roots[] = {(char *)*folder, NULL};
        FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
        for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
            if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
                LIST_PUSH(&target->arena, &core->libraries)->path =
                    arena_strdup(&target->arena, entry->fts_path);
        }
        if (walk)
            fts_close(walk);
    }
}

const char *core_search_file(struct target *target, const struct core_file *file,
                             const struct first_page *loaded, struct arena *arena)
{
    struct core *core = target->core;
    const char *identity = first_page_identity(loaded, arena);
    const char *path = mapping_strip_deleted(file->path, arena);
    text_list paths = likely_paths(target, path, arena);
    FOR_EACH (likely, &paths) {
        if (matches(*likely, identity))
            return *likely;
    }
    if (!core->has_listed_libraries)
        list_libraries(target);
    /* Files of the same name come first, which mostly saves opening all the others. */
    FOR_EACH (library, &core->libraries) {
        if (text_equal(text_basename(library->path), text_basename(path)) &&
            matches(library->path, identity))
            return library->path;
    }
    for (size_t i = 0; *identity && i < core->libraries.count; i++) {
        struct library_file *library = &core->libraries.items[i];
        if (!library->identity)
            library->identity = identity_of_file(library->path, &target->arena);
        if (text_equal(library->identity, identity))
            return library->path;
    }
    return NULL;
}
