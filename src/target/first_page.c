/* Identifies an ELF file by its first page, which is all that a core keeps of it. */
#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>

#include "core.h"
#include "lwpstack/base_watchdog.h"

/* How much identifies a file that has no build ID. */
#define COMPARED_BYTES 1024

void first_page_read(int fd, struct first_page *page)
{
    ssize_t size = BLOCKING(pread(fd, page->bytes, MIN_PAGE_BYTES, 0));
    page->size = size > 0 ? (size_t)size : 0;
}

bool first_page_is_elf(const struct first_page *page)
{
    return page->size >= sizeof(Elf64_Ehdr) && memcmp(page->bytes, ELFMAG, SELFMAG) == 0;
}

/* The section headers lie beyond the first page, and move when a file is stripped. */
static struct first_page without_sections(const struct first_page *page)
{
    struct first_page copy = *page;
    Elf64_Ehdr *header = (Elf64_Ehdr *)copy.bytes;
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    return copy;
}

const char *first_page_build_id(const struct first_page *page, struct arena *arena)
{
    /* Without sections, libdw finds the build ID's note through the program headers. */
    struct first_page copy = without_sections(page);
    const void *bytes;
    Elf *elf = first_page_is_elf(page) ? elf_memory(copy.bytes, copy.size) : NULL;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    const char *id = size > 0 ? text_hex(arena, bytes, (size_t)size) : NULL;
    elf_end(elf);
    return id;
}

/* How many bytes of the file are loaded as code. */
static size_t code_size(const struct first_page *page)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)page->bytes;
    size_t size = 0;
    for (uint64_t i = 0, at = header->e_phoff;
         i < header->e_phnum && at <= page->size - sizeof(Elf64_Phdr);
         i++, at += sizeof(Elf64_Phdr)) {
        Elf64_Phdr segment;
        memcpy(&segment, page->bytes + at, sizeof(segment));
        size += segment.p_type == PT_LOAD && segment.p_flags & PF_X ? segment.p_filesz : 0;
    }
    return size;
}

const char *first_page_identity(const struct first_page *page, struct arena *arena)
{
    if (!first_page_is_elf(page))
        return "";
    const char *id = first_page_build_id(page, arena);
    if (id)
        return arena_printf(arena, "%s+%zu", id, code_size(page));
    struct first_page copy = without_sections(page);
    return text_hex(arena, copy.bytes, min_u64(copy.size, COMPARED_BYTES));
}
