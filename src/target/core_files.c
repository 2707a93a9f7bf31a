/* Opens the ELF files that a core's process had loaded. A core contains the first page of each, and
 * the file on disk is checked against that page. */
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "backend.h"
#include "core.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"

#define PAGE_BYTES 4096
/* How much of the first page is compared if it has no build ID. */
#define COMPARED_BYTES 1024

struct first_page {
    _Alignas(Elf64_Ehdr) char bytes[PAGE_BYTES];
    size_t size;
};

static const char *core_root(const struct core *core)
{
    return core->sysroot ?: "/";
}

static bool is_elf(const struct first_page *page)
{
    return page->size >= sizeof(Elf64_Ehdr) && memcmp(page->bytes, ELFMAG, SELFMAG) == 0;
}

static void read_from_core(const struct core *core, const struct core_file *file,
                           struct first_page *page)
{
    page->size = file->header ? core_read_dumped(core, file->header, page->bytes, PAGE_BYTES) : 0;
}

static void read_from_disk(int fd, struct first_page *page)
{
    ssize_t size = BLOCKING(pread(fd, page->bytes, PAGE_BYTES, 0));
    page->size = size > 0 ? (size_t)size : 0;
}

static const char *build_id_of(const struct first_page *page, struct arena *arena)
{
    struct first_page copy = *page;
    const void *bytes;
    /* The section headers lie beyond this page. Without them, libdw finds the build ID's note
     * through the program headers. */
    Elf64_Ehdr *header = (Elf64_Ehdr *)copy.bytes;
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    Elf *elf = is_elf(page) ? elf_memory(copy.bytes, copy.size) : NULL;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    const char *id = size > 0 ? text_hex(arena, bytes, (size_t)size) : NULL;
    elf_end(elf);
    return id;
}

/* Adds a warning to the target's facts, unless it repeats the previous one. */
static void add_warning(struct target *target, const char *text)
{
    text_list *warnings = &target->facts.warnings;
    if (!warnings->count || strcmp(warnings->items[warnings->count - 1], text) != 0)
        *LIST_PUSH(&target->arena, warnings) = text;
}

#define WARN(target, ...) add_warning(target, arena_printf(&(target)->arena, __VA_ARGS__))

/* Opens the file behind the O_PATH descriptor `path_fd` if it matches `loaded`, its first page in
 * the core. Otherwise warns and returns -1. If the core lacks that page, any ELF file is accepted,
 * with a warning. Closes `path_fd`. */
static int open_if_same(struct target *target, int path_fd, const char *name,
                        const struct first_page *loaded)
{
    SCOPED_ARENA(scratch);
    struct stat status;
    struct first_page on_disk;
    int fd = reopen_regular_file(path_fd, &status);
    if (fd < 0) {
        WARN(target,
             "cannot open %s, so its code is unknown; if it has moved, use --exe or --sysroot",
             name);
        return -1;
    }
    read_from_disk(fd, &on_disk);
    const char *loaded_id = build_id_of(loaded, &scratch), *id = build_id_of(&on_disk, &scratch);
    if (!loaded->size && is_elf(&on_disk))
        WARN(target, "the core lacks the first page of some files, so they are used unchecked and "
                     "could be other builds");
    else if (loaded_id && !text_equal(loaded_id, id))
        WARN(target, "%s is not used: its build ID is %s, and the core's is %s", name,
             id ?: "missing", loaded_id);
    else if (!loaded_id &&
             (on_disk.size < min_u64(loaded->size, COMPARED_BYTES) || !is_elf(&on_disk) ||
              memcmp(on_disk.bytes, loaded->bytes, min_u64(loaded->size, COMPARED_BYTES)) != 0))
        WARN(target, "%s is not used: it is not the file that the process had loaded", name);
    else
        return fd;
    if (loaded->size || !is_elf(&on_disk))
        fd_close(&fd);
    return fd;
}

/* Sets `file->fd`. Tries --exe for the main program, and then the recorded path in the sysroot. */
static void open_loaded_file(struct target *target, struct core_file *file)
{
    SCOPED_ARENA(scratch);
    struct core *core = target->core;
    struct first_page loaded;
    read_from_core(core, file, &loaded);
    file->open_tried = true;
    if (loaded.size && !is_elf(&loaded))
        return;
    if (file->is_executable && core->executable) {
        file->fd = open_if_same(target, BLOCKING(open(core->executable, O_PATH | O_CLOEXEC)),
                                core->executable, &loaded);
        if (file->fd >= 0)
            return;
    }
    const char *path = mapping_strip_deleted(file->path, &scratch);
    file->fd = open_if_same(target, open_in_root(core_root(core), path, true),
                            arena_printf(&scratch, "%s%s", core->sysroot ?: "", path), &loaded);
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
    (void)header;
    int fd = mapping->inode ? core_mapped_file_fd(target, mapping) : -1;
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int core_open_file(struct target *target, const char *path)
{
    return target_open_under(core_root(target->core), path, &(struct stat){0});
}

bool core_range_is_code(struct target *target, const struct mapping *range)
{
    struct core_file *file = &target->core->files.items[range->inode - 1];
    struct first_page page;
    read_from_core(target->core, file, &page);
    if (!is_elf(&page))
        return false;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)page.bytes;
    remote_addr bias = 0;
    bool first = true;
    for (uint64_t i = 0, at = header->e_phoff;
         i < header->e_phnum && at <= page.size - sizeof(Elf64_Phdr);
         i++, at += sizeof(Elf64_Phdr)) {
        Elf64_Phdr segment;
        memcpy(&segment, page.bytes + at, sizeof(segment));
        if (segment.p_type != PT_LOAD)
            continue;
        if (first)
            bias = file->header - segment.p_vaddr + segment.p_offset;
        first = false;
        if (segment.p_flags & PF_X && range->start < bias + segment.p_vaddr + segment.p_filesz &&
            bias + segment.p_vaddr < range->end)
            return true;
    }
    return false;
}
