/* A core's memory and mappings. A core leaves out memory that was mapped from a file and never
 * changed, except for the first page of each ELF file, so such memory is read from the file. gcore
 * does not even list those ranges as segments. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend.h"
#include "core.h"
#include "lwpstack/base_watchdog.h"

static int compare_to_segment(const void *key, const void *item)
{
    remote_addr address = *(const remote_addr *)key;
    const struct core_segment *segment = item;
    if (address < segment->start)
        return -1;
    return address < segment->end ? 0 : 1;
}

const struct core_segment *core_segment_at(const struct core *core, remote_addr address)
{
    return core->segments.count ? bsearch(&address, core->segments.items, core->segments.count,
                                          sizeof(struct core_segment), compare_to_segment)
                                : NULL;
}

size_t core_read_dumped(const struct core *core, remote_addr from, void *to, size_t size)
{
    const struct core_segment *segment = core_segment_at(core, from);
    uint64_t offset = segment ? from - segment->start : 0;
    if (!segment || offset >= segment->size || segment->offset + offset >= core->size)
        return 0;
    size = min_u64(size, min_u64(segment->size - offset, core->size - segment->offset - offset));
    memcpy(to, core->bytes + segment->offset + offset, size);
    return size;
}

static size_t read_from_file(struct target *target, remote_addr from, void *to, size_t size)
{
    const struct core_segment *segment = core_segment_at(target->core, from);
    const struct mapping *mapping = target_mapping_at(target, from);
    if (!mapping || !mapping->inode)
        return 0;
    /* These bytes were dumped, but lost when the core was truncated. They had been changed, so the
     * file cannot stand in for them, unless they are read-only code or the file's first part. */
    if (segment && from - segment->start < segment->size &&
        (segment->writable || (mapping->offset && !segment->executable)))
        return 0;
    int fd = core_mapped_file_fd(target, mapping);
    if (fd < 0)
        return 0;
    ssize_t count = BLOCKING(pread(fd, to, min_u64(size, mapping->end - from),
                                   (off_t)(mapping->offset + from - mapping->start)));
    return count > 0 ? (size_t)count : 0;
}

size_t core_read_some(struct target *target, remote_addr from, void *to, size_t size)
{
    size_t done = 0;
    while (done < size) {
        size_t count = core_read_dumped(target->core, from + done, (char *)to + done, size - done);
        if (!count)
            count = read_from_file(target, from + done, (char *)to + done, size - done);
        if (!count)
            break;
        done += count;
    }
    return done;
}

void core_read_many(struct target *target, struct remote_read *reads, size_t count)
{
    for (struct remote_read *read = reads; read < reads + count; read++)
        read->done = target_read(target, read->from, read->to, read->size);
}

/* Appends a mapping, unless it starts before the end of the previous one. */
static void add_mapping(struct target *target, struct mapping mapping)
{
    mapping_list *mappings = &target->mappings;
    if (!mappings->count || mappings->items[mappings->count - 1].end <= mapping.start)
        *LIST_PUSH(&target->mapping_arena, mappings) = mapping;
}

static void add_anonymous(struct target *target, const struct core_segment *segment)
{
    uint64_t size = segment->end - segment->start;
    /* A core does not name these two mappings. AT_RANDOM points into the main thread's stack. */
    const char *name = "";
    if (segment->start == core_auxv_value(target->core, AT_SYSINFO_EHDR))
        name = "[vdso]";
    else if (core_auxv_value(target->core, AT_RANDOM) - segment->start < size)
        name = "[stack]";
    add_mapping(target, (struct mapping){.start = segment->start,
                                         .end = segment->end,
                                         .writable = segment->writable,
                                         .executable = segment->executable,
                                         .path = name});
}

/* Whether the core has an executable segment where the file has code, even if that code has been
 * moved to other memory. */
static bool has_loaded_code(const struct core *core, const struct elf_layout *layout)
{
    FOR_EACH (loaded, &layout->segments) {
        struct mapping range = elf_layout_mapping(layout, loaded);
        const struct core_segment *segment = core_segment_at(core, range.start);
        if (range.executable && segment && segment->executable)
            return true;
    }
    return false;
}

static int compare_ranges(const void *a, const void *b)
{
    return compare_u64(((const struct mapping *)a)->start, ((const struct mapping *)b)->start);
}

/* Works out which file is the main program, where each file's header is, and which ranges are
 * code. */
static void classify_ranges(struct target *target)
{
    SCOPED_ARENA(scratch);
    struct core *core = target->core;
    remote_addr program_headers = core_auxv_value(core, AT_PHDR);
    struct elf_layout *layouts = arena_alloc(&scratch, core->files.count * sizeof(*layouts));
    LIST_SORT(&core->file_ranges, compare_ranges);
    FOR_EACH (range, &core->file_ranges)
        core->files.items[range->inode - 1].is_executable |=
            target->facts.entry - range->start < range->end - range->start ||
            program_headers - range->start < range->end - range->start;
    FOR_EACH (range, &core->file_ranges) {
        struct core_file *file = &core->files.items[range->inode - 1];
        struct elf_layout *layout = &layouts[range->inode - 1];
        const struct core_segment *segment = core_segment_at(core, range->start);
        /* In a small file, later segments can begin in the first page too. */
        if (!range->offset && !elf_layout_maps(layout, range)) {
            file->header = range->start;
            *layout = core_file_layout(target, file, &scratch);
            file->has_code |= has_loaded_code(core, layout);
        }
        range->executable = segment ? segment->executable : elf_layout_has_code_in(layout, range);
        file->has_code |= range->executable;
    }
}

void core_build_mappings(struct target *target)
{
    struct core *core = target->core;
    size_t next = 0;
    target->mappings.count = 0;
    classify_ranges(target);
    FOR_EACH (range, &core->file_ranges) {
        for (; next < core->segments.count && core->segments.items[next].start < range->start;
             next++)
            add_anonymous(target, &core->segments.items[next]);
        /* A core does not record which mappings are shared. A file without code is assumed to
         * be. */
        range->shared = !core->files.items[range->inode - 1].has_code;
        add_mapping(target, *range);
    }
    for (; next < core->segments.count; next++)
        add_anonymous(target, &core->segments.items[next]);
}
