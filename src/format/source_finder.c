/* Looks for source files at their recorded paths and under --source-root. See source_finder.h. */
#include "source_finder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

struct source_search {
    struct source_finder *finder;
    struct found_source *found;
    const struct source_file *recorded; /* NULL if the recording has no checksum */
};

/* A name comes from the target, and what it leads to may be attached to a ticket. So without a
 * checksum, only a file that is named like source code is read. */
static bool is_named_like_source(const char *path)
{
    static const char *const endings[] = {".py", ".pyw", ".pyx", ".pxi", ".pxd"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (text_ends_with(path, endings[i]))
            return true;
    }
    return false;
}

static bool try_path(struct source_search *search, const char *path)
{
    SCOPED_ARENA(scratch);
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return false;
    int fd CLEANUP(fd_close) =
        open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (search->recorded ? 0 : O_NOFOLLOW));
    text_list lines = source_read_lines(fd, &scratch);
    if (!lines.count)
        return false;
    if (search->recorded && source_checksum(&lines) != search->recorded->checksum) {
        search->found->status = SOURCE_DIFFERS;
        return false;
    }
    struct arena *arena = search->finder->arena;
    FOR_EACH (line, &lines)
        *LIST_PUSH(arena, &search->found->lines) = arena_strdup(arena, *line);
    search->found->status = search->recorded ? SOURCE_CHECKED : SOURCE_UNCHECKED;
    return true;
}

/* Tries the whole path under the root, and then ever shorter ends of it. */
static bool try_root(struct source_search *search, const char *root, const char *path,
                     bool needs_folder)
{
    SCOPED_ARENA(scratch);
    for (const char *end = path; end; end = strchr(end + 1, '/')) {
        const char *relative = end + strspn(end, "/");
        if (!*relative || (needs_folder && !strchr(relative, '/')))
            break;
        if (try_path(search, arena_printf(&scratch, "%s/%s", root, relative)))
            return true;
    }
    return false;
}

static void search_for(struct source_search *search, bool is_own)
{
    const struct source_file *recorded = search->recorded;
    const char *path = recorded && recorded->path ? recorded->path : search->found->name;
    if (!recorded && !is_named_like_source(path))
        return;
    FOR_EACH (root, &search->finder->options->source_roots) {
        if (try_root(search, *root, path, !recorded && !is_own))
            return;
    }
    if (try_path(search, path) || !recorded)
        return;
    enum source_status status = search->found->status;
    if (!try_root(search, ".", path, false))
        search->found->status = status;
}

const struct found_source *source_finder_find(struct source_finder *finder,
                                              const struct frame *frame)
{
    FOR_EACH (known, &finder->files) {
        if (text_equal((*known)->name, frame->file))
            return *known;
    }
    struct found_source *found = arena_alloc(finder->arena, sizeof(*found));
    found->name = arena_strdup(finder->arena, frame->file);
    *LIST_PUSH(finder->arena, &finder->files) = found;
    if (finder->options->hides_source)
        return found;
    found->status = SOURCE_MISSING;
    struct source_search search = {.finder = finder, .found = found};
    bool has_versions = false;
    FOR_EACH (file, &finder->profile->sources) {
        if (!text_equal((*file)->name, frame->file))
            continue;
        has_versions |= search.recorded && search.recorded->checksum != (*file)->checksum;
        search.recorded = search.recorded && search.recorded->lines.count ? search.recorded : *file;
    }
    if (search.recorded && search.recorded->lines.count) {
        found->lines = search.recorded->lines;
        found->status = SOURCE_CHECKED;
    } else {
        search_for(&search, frame_is_own_source(frame));
    }
    /* Processes ran different files of this name, so the text is right for only some of them. */
    if (has_versions && found->status == SOURCE_CHECKED)
        found->status = SOURCE_UNCHECKED;
    return found;
}

const char *source_finder_line(struct source_finder *finder, const struct frame *frame)
{
    if (!frame_has_source_file(frame) || frame->line < 1)
        return NULL;
    const struct found_source *found = source_finder_find(finder, frame);
    const char *text = source_line_text(&found->lines, frame->line, finder->arena);
    if (text && found->status == SOURCE_UNCHECKED)
        return arena_printf(finder->arena, "%s  [unchecked]", text);
    return text;
}

const char *source_status_text(enum source_status status)
{
    static const char *const texts[] = {
        [SOURCE_HIDDEN] = "its source was left out",
        [SOURCE_MISSING] = "its source was not found here; --source-root says where to look",
        [SOURCE_DIFFERS] =
            "the file here is not the one that ran; --source-root says where to look",
        [SOURCE_UNCHECKED] = "its source is unchecked, and may not be what ran",
        [SOURCE_CHECKED] = NULL,
    };
    return texts[status];
}
