/* Where the parts of a loaded ELF file lie in a target, according to the program headers in its
 * memory. Nothing here opens a file; native.h does that. */
#ifndef LWPSTACK_TARGET_ELF_H
#define LWPSTACK_TARGET_ELF_H

#include <elf.h>

#include "lwpstack/target.h"

/* The range of the sizes that a kernel's pages can have. */
#define MIN_PAGE_BYTES ((size_t)4 << 10)
#define MAX_PAGE_BYTES ((size_t)64 << 10)

static inline uint64_t page_start(uint64_t address, size_t page_size)
{
    return address & ~(uint64_t)(page_size - 1);
}

/* It has no segments if the headers could not be read. */
struct elf_layout {
    remote_addr bias; /* an address in the target minus the same address in the file */
    LIST(const Elf64_Phdr) segments;
    size_t page_size;
};

/* Whether this is the header of a 64-bit ELF file with a plausible number of segments. */
bool elf_header_is_valid(const Elf64_Ehdr *header);
/* The layout of a file whose first byte is mapped at `header`. It borrows `segments`. */
struct elf_layout elf_layout_of(const struct target *target, remote_addr header,
                                const Elf64_Phdr *segments, size_t count);
/* Reads the layout of the file whose first byte is mapped at `address`. */
struct elf_layout target_read_elf_layout(struct target *target, remote_addr address,
                                         struct arena *arena);
/* The mapping of the file that a loader makes for a segment, with no path and no inode. It is empty
 * for a segment that is not loaded from the file. */
struct mapping elf_layout_mapping(const struct elf_layout *layout, const Elf64_Phdr *segment);
/* Whether the mapping is one that a loader would make for a segment, or a part of one. */
bool elf_layout_maps(const struct elf_layout *layout, const struct mapping *mapping);
/* Whether the range overlaps an executable segment. */
bool elf_layout_has_code_in(const struct elf_layout *layout, const struct mapping *range);

#endif
