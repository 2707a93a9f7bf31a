/* Opens the ELF files that a core's process had loaded. A core contains the first page of each, and
 * the file on disk is checked against that page. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "backend.h"
#include "core.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"

static const char *core_root(const struct core *core)
{
    return core->sysroot ?: "/";
}

/* Adds a warning to the target's facts, unless it repeats the previous one. */
static void add_warning(struct target *target, const char *text)
{
    text_list *warnings = &target->facts.warnings;
    if (!warnings->count || strcmp(warnings->items[warnings->count - 1], text) != 0)
        *LIST_PUSH(&target->arena, warnings) = text;
}

/* Returns why the file that `fd` has open is not the one whose first page is `loaded`, or NULL. If
 * the core lacks that page, any ELF file is accepted. */
static const char *explain_mismatch(int fd, const char *name, const struct first_page *loaded,
                                    struct arena *arena)
{
    SCOPED_ARENA(scratch);
    struct first_page on_disk;
    if (fd < 0)
        return arena_printf(arena,
                            "cannot open %s, so its code is unknown; if it has moved, use --exe, "
                            "--lib-path or --sysroot",
                            name);
    first_page_read(fd, &on_disk);
    const char *loaded_id = first_page_build_id(loaded, &scratch);
    const char *id = first_page_build_id(&on_disk, &scratch);
    if (loaded_id && !text_equal(loaded_id, id))
        return arena_printf(arena, "%s is not used: its build ID is %s, and the core's is %s", name,
                            id ?: "missing", loaded_id);
    if (!first_page_is_elf(&on_disk) ||
        (loaded->size && !text_equal(first_page_identity(loaded, &scratch),
                                     first_page_identity(&on_disk, &scratch))))
        return arena_printf(arena, "%s is not used: it is not the file that the process had loaded",
                            name);
    return NULL;
}

/* Sets `file->fd` from the O_PATH descriptor `path_fd`, which it closes. Returns why it cannot. */
static const char *open_if_same(struct target *target, struct core_file *file, int path_fd,
                                const char *name, const struct first_page *loaded)
{
    file->fd = reopen_regular_file(path_fd, &(struct stat){0});
    const char *mismatch = explain_mismatch(file->fd, name, loaded, &target->arena);
    if (mismatch)
        fd_close(&file->fd);
    else if (!loaded->size)
        add_warning(target, "the core lacks the first page of some files, so they are used "
                            "unchecked and could be other builds");
    return mismatch;
}

static const char *open_by_path(struct target *target, struct core_file *file, const char *path,
                                const struct first_page *loaded)
{
    return open_if_same(target, file, BLOCKING(open(path, O_PATH | O_CLOEXEC)), path, loaded);
}

/* Sets `file->fd`. Tries --exe for the main program, then the recorded path in the sysroot, and
 * then the places to which the file may have moved. */
static void open_loaded_file(struct target *target, struct core_file *file)
{
    SCOPED_ARENA(scratch);
    struct core *core = target->core;
    struct first_page loaded;
    loaded.size =
        file->header ? core_read_dumped(core, file->header, loaded.bytes, MIN_PAGE_BYTES) : 0;
    file->open_tried = true;
    if (loaded.size && !first_page_is_elf(&loaded))
        return;
    if (file->is_executable && core->executable) {
        const char *mismatch = open_by_path(target, file, core->executable, &loaded);
        if (!mismatch)
            return;
        add_warning(target, mismatch);
    }
    const char *path = mapping_strip_deleted(file->path, &scratch);
    const char *mismatch =
        open_if_same(target, file, open_in_root(core_root(core), path, true),
                     arena_printf(&scratch, "%s%s", core->sysroot ?: "", path), &loaded);
    const char *moved = mismatch ? core_search_file(target, file, &loaded, &scratch) : NULL;
    if (moved)
        mismatch = open_by_path(target, file, moved, &loaded);
    if (mismatch)
        add_warning(target, mismatch);
}

int core_mapped_file_fd(struct target *target, const struct mapping *mapping)
{
    struct core_file *file = &target->core->files.items[mapping->inode - 1];
    if (!file->open_tried && file->has_code)
        open_loaded_file(target, file);
    return file->fd;
}

int core_open_mapped_file(struct target *target, const struct mapping *mapping, remote_addr header)
{
    if (!mapping->inode)
        return -1;
    /* Code that was moved together with its header leaves no mapping of the file's start. */
    struct core_file *file = &target->core->files.items[mapping->inode - 1];
    if (!file->header && header) {
        file->header = header;
        file->has_code = true;
    }
    int fd = core_mapped_file_fd(target, mapping);
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int core_open_file(struct target *target, const char *path)
{
    return target_open_under(core_root(target->core), path, &(struct stat){0});
}

struct elf_layout core_file_layout(struct target *target, struct core_file *file,
                                   struct arena *arena)
{
    Elf64_Ehdr header;
    if (core_read_dumped(target->core, file->header, &header, sizeof(header)) != sizeof(header) ||
        !elf_header_is_valid(&header))
        return (struct elf_layout){0};
    size_t size = header.e_phnum * sizeof(Elf64_Phdr);
    Elf64_Phdr *segments = arena_reserve(arena, size);
    bool complete =
        core_read_dumped(target->core, file->header + header.e_phoff, segments, size) == size;
    /* BOLT moves the program headers out of the first page. */
    if (!complete && !file->open_tried)
        open_loaded_file(target, file);
    complete = complete ||
               BLOCKING(pread(file->fd, segments, size, (off_t)header.e_phoff)) == (ssize_t)size;
    return elf_layout_of(target, file->header, segments, complete ? header.e_phnum : 0);
}
