/* One ELF file, on disk or copied from memory. It knows nothing of where it is loaded. */
#ifndef LWPSTACK_NATIVE_ELF_FILE_H
#define LWPSTACK_NATIVE_ELF_FILE_H

#include <libelf.h>

#include "lwpstack/base.h"

/* A zeroed one is closed. */
struct elf_file {
    Elf *elf;
    const char *path;
    const uint8_t *bytes;
    size_t size;
    LIST(const Elf64_Phdr) segments;
};

struct symbol_table {
    const Elf64_Sym *items;
    size_t count;
    const char *strtab;
    size_t strtab_size;
};

/* Maps the file and closes `fd`, which may be negative. */
bool elf_file_open(struct elf_file *file, int fd, const char *path);
/* `bytes` must outlive the file. */
bool elf_file_from_memory(struct elf_file *file, char *bytes, size_t size, const char *path);
void elf_file_close(struct elf_file *file);

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);
/* Hides the debug sections that are not needed, and with libdeflate unpacks the others, which is
 * faster than libdw's way. False if they would unpack to more than is plausible. */
bool elf_file_prepare_dwarf(const struct elf_file *file, struct arena *arena);
/* After that. Left to itself, libdw would open whatever path the link has, in our root. */
bool elf_file_hide_debugaltlink(const struct elf_file *file);
/* In hex, or NULL. */
const char *elf_file_build_id(const struct elf_file *file, struct arena *arena);
const char *elf_format_build_id(const void *bytes, size_t size, struct arena *arena);
/* SHT_SYMTAB or SHT_DYNSYM. Empty if the file has none. */
struct symbol_table elf_file_symbols(const struct elf_file *file, uint32_t type);
const char *symbol_table_name(const struct symbol_table *table, const Elf64_Sym *symbol);

#endif
