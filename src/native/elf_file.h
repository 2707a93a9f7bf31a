/* One ELF file, mapped from disk or copied from memory: its segments, sections, symbols and build
 * ID. Where the file is loaded in the target is left to module.h. */
#ifndef LWPSTACK_NATIVE_ELF_FILE_H
#define LWPSTACK_NATIVE_ELF_FILE_H

#include <libelf.h>

#include "lwpstack/base_work_item.h"

/* Zeroed, it is closed. `path` is borrowed. All that is read from a file lasts until it is
 * closed. */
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
    size_t strtab_size; /* the last byte of `strtab` is a NUL */
};

/* Maps the file and closes `fd`. False if `fd` is negative, or if the file is no usable ELF file
 * for this processor. */
bool elf_file_open(struct elf_file *file, int fd, const char *path);
/* `bytes` must outlive the file. */
bool elf_file_from_memory(struct elf_file *file, char *bytes, size_t size, const char *path);
void elf_file_close(struct elf_file *file);

/* The first segment of this type, or NULL. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
/* The section of this name, or NULL if it is missing or SHT_NOBITS. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);
/* Prepares the file for libdw. Hides the debug sections that are not needed and, if built with
 * libdeflate, decompresses the others into `arena`, which is faster than leaving that to libdw.
 * False if their decompressed size is implausibly large. */
bool elf_file_prepare_dwarf(const struct elf_file *file, struct arena *arena);
/* The same in two steps, between which any thread may do the work items. */
struct dwarf_plan {
    bool is_too_large, is_compressed;
    work_item_list inflations;
};
struct dwarf_plan elf_file_plan_dwarf(const struct elf_file *file, struct arena *arena);
bool dwarf_plan_finish(const struct dwarf_plan *plan);
/* Hides .gnu_debugaltlink from libdw, which would otherwise open whatever path it names, in
 * lwpstack's root and not the target's. Call it after elf_file_prepare_dwarf. False if there is no
 * such section. */
bool elf_file_hide_debugaltlink(const struct elf_file *file);
/* The two functions below are for a file that libdw has opened, and so has decompressed. */
/* Whether a needed section is still compressed with zstd, which libelf knows only from 0.189. */
bool elf_file_has_zstd_section(const struct elf_file *file);
/* The bytes of the section ".NAME" or ".zNAME", which are none if it is missing. */
struct reader elf_file_dwarf_section(const struct elf_file *file, const char *name);
/* The build ID in hex, or NULL. */
const char *elf_file_build_id(const struct elf_file *file, struct arena *arena);
/* Formats a build ID in hex. NULL if its size is implausible. */
const char *elf_format_build_id(const void *bytes, size_t size, struct arena *arena);
/* The symbol table of `type`, SHT_SYMTAB or SHT_DYNSYM. Empty if it is missing or damaged. */
struct symbol_table elf_file_symbols(const struct elf_file *file, uint32_t type);
/* The name of `symbol`, or "" if that lies outside the string table. */
const char *symbol_table_name(const struct symbol_table *table, const Elf64_Sym *symbol);

#endif
