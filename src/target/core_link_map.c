/* Finds the files of a core that has no NT_FILE note. The kernel leaves that note out before Linux
 * 3.7, and when it would be larger than 4 MiB. The dynamic loader keeps a list of its own, the link
 * map, to which the executable's DT_DEBUG entry points. */
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"
#include "core.h"

#define MAX_LIBRARIES 10000
/* How many of the core's segments can lie between a file's header and its dynamic section. */
#define MAX_SEGMENTS_PER_FILE 32

static const char *read_path(struct target *target, remote_addr address)
{
    char path[PATH_MAX] = "";
    target_read_some(target, address, path, sizeof(path) - 1);
    return arena_strdup(&target->arena, path);
}

/* Adds the file whose header is the nearest at or below `inside`, and returns its layout. */
static struct elf_layout add_file(struct target *target, remote_addr inside, const char *path,
                                  struct arena *arena)
{
    struct core *core = target->core;
    const struct core_segment *segment = core_segment_at(core, inside);
    struct elf_layout layout = {0};
    for (int i = 0; segment && i < MAX_SEGMENTS_PER_FILE; i++, segment--) {
        layout = target_read_elf_layout(target, segment->start, arena);
        if (layout.segments.count || segment == core->segments.items)
            break;
    }
    if (!layout.segments.count || segment->start == core_auxv_value(core, AT_SYSINFO_EHDR))
        return (struct elf_layout){0};
    *LIST_PUSH(&target->arena, &core->files) = (struct core_file){.path = path, .fd = -1};
    FOR_EACH (loaded, &layout.segments) {
        struct mapping range = elf_layout_mapping(&layout, loaded);
        range.path = path;
        range.inode = core->files.count;
        if (range.start < range.end)
            *LIST_PUSH(&target->arena, &core->file_ranges) = range;
    }
    return layout;
}

/* AT_EXECFN names what was given to exec. For a script, the interpreter is the command's first
 * word, and the script follows it. */
static const char *executable_path(struct target *target)
{
    const char *path = read_path(target, core_auxv_value(target->core, AT_EXECFN));
    const text_list *words = &target->facts.cmdline;
    for (size_t i = 1; i < min_u64(words->count, 3); i++) {
        if (text_equal(words->items[i], path))
            return words->items[0];
    }
    return path;
}

/* Returns the address of the loader's struct r_debug, or 0. */
static remote_addr find_loader_state(struct target *target, const struct elf_layout *executable)
{
    FOR_EACH (segment, &executable->segments) {
        Elf64_Dyn entry;
        for (uint64_t at = 0;
             segment->p_type == PT_DYNAMIC && at < segment->p_memsz &&
             target_read(target, executable->bias + segment->p_vaddr + at, &entry, sizeof(entry));
             at += sizeof(entry)) {
            if (entry.d_tag == DT_DEBUG)
                return entry.d_un.d_ptr;
        }
    }
    return 0;
}

void core_read_link_map(struct target *target)
{
    SCOPED_ARENA(scratch);
    struct core *core = target->core;
    struct elf_layout executable =
        add_file(target, core_auxv_value(core, AT_PHDR), executable_path(target), &scratch);
    if (!executable.segments.count)
        *LIST_PUSH(&target->arena, &target->facts.warnings) =
            "the core lists no files, and lacks the first page of its program, so no code is known";
    struct r_debug state = {0};
    target_read(target, find_loader_state(target, &executable), &state, sizeof(state));
    struct link_map entry = {.l_next = state.r_map};
    for (int count = 0; count < MAX_LIBRARIES &&
                        target_read(target, (uintptr_t)entry.l_next, &entry, sizeof(entry));
         count++) {
        /* The first entry is the executable's. */
        if (count)
            add_file(target, (uintptr_t)entry.l_ld, read_path(target, (uintptr_t)entry.l_name),
                     &scratch);
    }
}
