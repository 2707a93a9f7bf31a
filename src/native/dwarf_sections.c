/* Prepares an ELF file for libdw, which decompresses every debug section that it knows as soon as
 * it opens the file. A section is hidden from libdw by making it SHT_NOBITS in our private
 * mapping. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config.h"
#include "elf_file.h"

/* To guard against decompression bombs, the sections may decompress to at most this ratio times the
 * file's size, plus the base budget. Real DWARF compresses to about a fifth. */
#define MAX_COMPRESSION_RATIO 32
#define BASE_BUDGET_BYTES ((uint64_t)16 << 20)
/* ELFCOMPRESS_ZSTD, which older headers lack. */
#define COMPRESSION_ZSTD 2
#define DEBUGALTLINK ".gnu_debugaltlink"

static bool read_compression_header(const struct elf_file *file, const Elf64_Shdr *header,
                                    Elf64_Chdr *compression)
{
    if (header->sh_offset >= file->size || file->size - header->sh_offset < sizeof(*compression))
        return false;
    memcpy(compression, file->bytes + header->sh_offset, sizeof(*compression));
    return true;
}

/* The decompressed size of a section, or 0 if it is not compressed. In GNU's older .zdebug format,
 * a section begins with "ZLIB" and a big-endian size. */
static uint64_t uncompressed_size(const struct elf_file *file, const Elf64_Shdr *header)
{
    Elf64_Chdr compression;
    if (!read_compression_header(file, header, &compression))
        return 0;
    if (header->sh_flags & SHF_COMPRESSED)
        return compression.ch_size;
    if (memcmp(&compression, "ZLIB", 4) != 0)
        return 0;
    uint64_t size;
    memcpy(&size, (char *)&compression + 4, sizeof(size));
    return __builtin_bswap64(size);
}

/* The decompression of one section. The work item does not use libelf, which is not thread-safe. */
struct inflation {
    struct work_item item;
    Elf64_Shdr *header;
    Elf_Data *data;
    void *bytes;
    size_t size;
    bool succeeded;
};

#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>

/* MADV_POPULATE_WRITE, which older headers lack and older kernels refuse. */
#define POPULATE_WRITE 23
/* Other threads cannot allocate memory during one request. */
#define POPULATE_BYTES ((size_t)128 << 10)

/* Asking for the pages takes half as long as a fault on each. */
static void populate(char *bytes, size_t size)
{
    for (size_t at = -(uintptr_t)bytes % (size_t)getpagesize(); at + POPULATE_BYTES <= size;
         at += POPULATE_BYTES)
        madvise(bytes + at, POPULATE_BYTES, POPULATE_WRITE);
}

static void inflate_section(struct work_item *item)
{
    struct inflation *inflation = item->context;
    struct libdeflate_decompressor *inflater = check_allocation(libdeflate_alloc_decompressor());
    populate(inflation->bytes, inflation->size);
    inflation->succeeded = libdeflate_zlib_decompress(
                               inflater, (const char *)inflation->data->d_buf + sizeof(Elf64_Chdr),
                               inflation->data->d_size - sizeof(Elf64_Chdr), inflation->bytes,
                               inflation->size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
}
#else
static void (*const inflate_section)(struct work_item *item) = NULL;
#endif

static void plan_inflation(const struct elf_file *file, Elf_Scn *section, struct dwarf_plan *plan,
                           struct arena *arena)
{
    Elf64_Shdr *header = elf64_getshdr(section);
    Elf64_Chdr compression;
    Elf_Data *data = header->sh_flags & SHF_COMPRESSED ? elf_getdata(section, NULL) : NULL;
    if (!data || data->d_size < sizeof(compression) ||
        !read_compression_header(file, header, &compression) ||
        compression.ch_type != ELFCOMPRESS_ZLIB)
        return;
    struct inflation *inflation = arena_reserve(arena, sizeof(*inflation));
    *inflation = (struct inflation){.item = {.run = inflate_section, .context = inflation},
                                    .header = header,
                                    .data = data,
                                    .bytes = arena_reserve(arena, compression.ch_size),
                                    .size = compression.ch_size};
    *LIST_PUSH(arena, &plan->inflations) = &inflation->item;
}

/* A distinct bit for each section that lines and inlined functions need, and 0 for any other
 * section. */
static unsigned needed_section_bit(const char *name)
{
    static const char *const needed[] = {"info", "abbrev",      "aranges", "line",   "line_str",
                                         "str",  "str_offsets", "addr",    "ranges", "rnglists"};
    bool is_dwarf = text_starts_with(name, ".debug_") || text_starts_with(name, ".zdebug_");
    const char *kind = is_dwarf ? strchr(name, '_') + 1 : "";
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        size_t length = strlen(needed[i]);
        if (!strncmp(kind, needed[i], length) && (!kind[length] || !strcmp(kind + length, ".dwo")))
            return 1U << i;
    }
    return strcmp(name, DEBUGALTLINK) == 0 ? 1U << COUNT_OF(needed) : 0;
}

struct dwarf_plan elf_file_plan_dwarf(const struct elf_file *file, struct arena *arena)
{
    struct dwarf_plan plan = {0};
    size_t shstrndx;
    unsigned seen = 0;
    uint64_t budget = BASE_BUDGET_BYTES + file->size * MAX_COMPRESSION_RATIO;
    if (elf_getshdrstrndx(file->elf, &shstrndx) != 0)
        return plan;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(file->elf, shstrndx, header->sh_name) : NULL;
        if (!name || header->sh_type == SHT_NOBITS ||
            !memmem(name, strnlen(name, 32), "debug", 5) || strcmp(name, ".gnu_debuglink") == 0 ||
            strcmp(name, ".gnu_debugdata") == 0)
            continue;
        /* Hides a section that is not needed, or that repeats an earlier one. */
        if (!(needed_section_bit(name) & ~seen)) {
            header->sh_type = SHT_NOBITS;
            continue;
        }
        seen |= needed_section_bit(name);
        uint64_t size = uncompressed_size(file, header);
        if (size > budget)
            return (struct dwarf_plan){.is_too_large = true};
        budget -= size;
        plan.is_compressed |= size > 0;
        plan_inflation(file, section, &plan, arena);
    }
    return plan;
}

bool dwarf_plan_finish(const struct dwarf_plan *plan)
{
    FOR_EACH (item, &plan->inflations)
        work_item_try(*item);
    FOR_EACH (item, &plan->inflations) {
        const struct inflation *inflation = (*item)->context;
        work_item_finish(*item);
        if (!inflation->succeeded)
            continue;
        inflation->data->d_buf = inflation->bytes;
        inflation->data->d_size = inflation->size;
        inflation->data->d_type = ELF_T_BYTE;
        inflation->header->sh_flags &= ~(Elf64_Xword)SHF_COMPRESSED;
    }
    return !plan->is_too_large;
}

bool elf_file_prepare_dwarf(const struct elf_file *file, struct arena *arena)
{
    struct dwarf_plan plan = elf_file_plan_dwarf(file, arena);
    return dwarf_plan_finish(&plan);
}

bool elf_file_hide_debugaltlink(const struct elf_file *file)
{
    Elf64_Shdr *header = elf64_getshdr(elf_file_section(file, DEBUGALTLINK));
    if (header)
        header->sh_type = SHT_NOBITS;
    return header;
}

bool elf_file_has_zstd_section(const struct elf_file *file)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        Elf64_Chdr compression;
        if (header && header->sh_type != SHT_NOBITS && header->sh_flags & SHF_COMPRESSED &&
            read_compression_header(file, header, &compression) &&
            compression.ch_type == COMPRESSION_ZSTD)
            return true;
    }
    return false;
}

struct reader elf_file_dwarf_section(const struct elf_file *file, const char *name)
{
    SCOPED_ARENA(scratch);
    Elf_Scn *section = elf_file_section(file, arena_printf(&scratch, ".%s", name))
                           ?: elf_file_section(file, arena_printf(&scratch, ".z%s", name));
    const Elf_Data *data = elf_getdata(section, NULL);
    bool usable = data && data->d_buf && !(elf64_getshdr(section)->sh_flags & SHF_COMPRESSED);
    return usable ? reader_of(data->d_buf, data->d_size) : reader_of("", 0);
}
