/* Reads the program headers of a loaded ELF file from the target's memory. They say what lies at
 * each of the file's addresses, whatever has been mapped there since. */
#include <string.h>

#include "lwpstack/target_elf.h"

#define MAX_SEGMENTS 256

bool elf_header_is_valid(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_phnum <= MAX_SEGMENTS &&
           header->e_phentsize == sizeof(Elf64_Phdr);
}

struct elf_layout elf_layout_of(const struct target *target, remote_addr header,
                                const Elf64_Phdr *segments, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type == PT_LOAD)
            return (struct elf_layout){.bias = header - segments[i].p_vaddr + segments[i].p_offset,
                                       .segments = {segments, count, count},
                                       .page_size = target_facts(target)->page_size};
    }
    return (struct elf_layout){0};
}

struct elf_layout target_read_elf_layout(struct target *target, remote_addr address,
                                         struct arena *arena)
{
    Elf64_Ehdr header;
    if (!target_read(target, address, &header, sizeof(header)) || !elf_header_is_valid(&header))
        return (struct elf_layout){0};
    size_t size = header.e_phnum * sizeof(Elf64_Phdr);
    Elf64_Phdr *segments = arena_reserve(arena, size);
    bool complete = target_read(target, address + header.e_phoff, segments, size);
    return elf_layout_of(target, address, segments, complete ? header.e_phnum : 0);
}

struct mapping elf_layout_mapping(const struct elf_layout *layout, const Elf64_Phdr *segment)
{
    remote_addr start = layout->bias + segment->p_vaddr;
    size_t page_size = layout->page_size;
    if (segment->p_type != PT_LOAD || !segment->p_filesz)
        return (struct mapping){0};
    return (struct mapping){.start = page_start(start, page_size),
                            .end = page_start(start + segment->p_filesz + page_size - 1, page_size),
                            .offset = page_start(segment->p_offset, page_size),
                            .writable = segment->p_flags & PF_W,
                            .executable = segment->p_flags & PF_X};
}

bool elf_layout_has_code_in(const struct elf_layout *layout, const struct mapping *range)
{
    FOR_EACH (segment, &layout->segments) {
        struct mapping loaded = elf_layout_mapping(layout, segment);
        if (loaded.executable && range->start < loaded.end && loaded.start < range->end)
            return true;
    }
    return false;
}

bool elf_layout_maps(const struct elf_layout *layout, const struct mapping *mapping)
{
    FOR_EACH (segment, &layout->segments) {
        struct mapping loaded = elf_layout_mapping(layout, segment);
        if (mapping->start >= loaded.start && mapping->start < loaded.end &&
            mapping->start - mapping->offset == loaded.start - loaded.offset)
            return true;
    }
    return false;
}
