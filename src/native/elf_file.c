/* Opens ELF files with libelf, refuses those that are unsafe to parse, and finds their parts. */
#include "elf_file.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/target.h"

#define MAX_BUILD_ID 64

/* libelf would decompress such a string table, to any size, at the first lookup of a name. */
static bool has_compressed_strtab(Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && header->sh_type == SHT_STRTAB && header->sh_flags & SHF_COMPRESSED)
            return true;
    }
    return false;
}

/* Takes ownership of `elf`, and closes it if it is refused. Misaligned header tables are refused
 * because libelf returns pointers straight into the file. */
static bool init_from_elf(struct elf_file *file, Elf *elf, const char *path)
{
    *file = (struct elf_file){.elf = elf, .path = path};
    const Elf64_Ehdr *header = elf64_getehdr(elf);
    if (!header || header->e_machine != arch.elf_machine ||
        (header->e_phoff | header->e_shoff) % sizeof(Elf64_Off) || has_compressed_strtab(elf)) {
        elf_file_close(file);
        return false;
    }
    file->bytes = (const uint8_t *)elf_rawfile(elf, &file->size);
    file->segments.items = elf64_getphdr(elf);
    if (!file->segments.items || elf_getphdrnum(elf, &file->segments.count) != 0)
        file->segments.count = 0;
    return true;
}

bool elf_file_open(struct elf_file *file, int fd, const char *path)
{
    if (fd < 0)
        return false;
    elf_version(EV_CURRENT);
    /* A private mapping, as libelf changes a section's header when it decompresses it. */
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    /* After this, libelf has no more use for the descriptor. */
    elf_cntl(elf, ELF_C_FDREAD);
    BLOCKING(close(fd));
    return init_from_elf(file, elf, path);
}

bool elf_file_from_memory(struct elf_file *file, char *bytes, size_t size, const char *path)
{
    elf_version(EV_CURRENT);
    return init_from_elf(file, elf_memory(bytes, size), path);
}

void elf_file_close(struct elf_file *file)
{
    elf_end(file->elf);
    *file = (struct elf_file){0};
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    FOR_EACH (segment, &file->segments) {
        if (segment->p_type == type)
            return segment;
    }
    return NULL;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name)
{
    size_t shstrndx;
    if (elf_getshdrstrndx(file->elf, &shstrndx) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && header->sh_type != SHT_NOBITS &&
            text_equal(elf_strptr(file->elf, shstrndx, header->sh_name), name))
            return section;
    }
    return NULL;
}

const char *elf_format_build_id(const void *bytes, size_t size, struct arena *arena)
{
    return size < 2 || size > MAX_BUILD_ID ? NULL : text_hex(arena, bytes, size);
}

const char *elf_file_build_id(const struct elf_file *file, struct arena *arena)
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);
    return size > 0 ? elf_format_build_id(bytes, (size_t)size, arena) : NULL;
}

struct symbol_table elf_file_symbols(const struct elf_file *file, uint32_t type)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (!header || header->sh_type != type)
            continue;
        const Elf_Data *symbols = elf_getdata(section, NULL);
        const Elf_Data *strtab = elf_getdata(elf_getscn(file->elf, header->sh_link), NULL);
        if (!symbols || !symbols->d_buf || (uintptr_t)symbols->d_buf % _Alignof(Elf64_Sym) ||
            !strtab || !strtab->d_buf || !strtab->d_size ||
            ((const char *)strtab->d_buf)[strtab->d_size - 1] != '\0')
            break;
        return (struct symbol_table){
            .items = symbols->d_buf,
            .count = symbols->d_size / sizeof(Elf64_Sym),
            .strtab = strtab->d_buf,
            .strtab_size = strtab->d_size,
        };
    }
    return (struct symbol_table){0};
}

const char *symbol_table_name(const struct symbol_table *table, const Elf64_Sym *symbol)
{
    return symbol->st_name < table->strtab_size ? table->strtab + symbol->st_name : "";
}
