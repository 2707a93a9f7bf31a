#include "config.h"
#include "elf_file.h"

#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>

/* No stream of this format expands more. */
#define LARGEST_RATIO 1032

static void inflate_section(struct libdeflate_decompressor *inflater, Elf_Scn *section,
                            struct arena *arena)
{
    const Elf64_Chdr *packing = elf64_getchdr(section);
    Elf_Data *data = packing ? elf_getdata(section, NULL) : NULL;
    if (!data || packing->ch_type != ELFCOMPRESS_ZLIB ||
        packing->ch_size / LARGEST_RATIO > data->d_size)
        return;
    size_t size = packing->ch_size;
    void *bytes = arena_reserve(arena, size);
    if (libdeflate_zlib_decompress(inflater, (const char *)data->d_buf + sizeof(*packing),
                                   data->d_size - sizeof(*packing), bytes, size,
                                   NULL) != LIBDEFLATE_SUCCESS)
        return;
    data->d_buf = bytes;
    data->d_size = size;
    data->d_type = ELF_T_BYTE;
    elf64_getshdr(section)->sh_flags &= ~(Elf64_Xword)SHF_COMPRESSED;
}

void elf_file_inflate(const struct elf_file *file, struct arena *arena)
{
    struct libdeflate_decompressor *inflater = must_have(libdeflate_alloc_decompressor());
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && header->sh_type == SHT_PROGBITS)
            inflate_section(inflater, section, arena);
    }
    libdeflate_free_decompressor(inflater);
}
#else
void elf_file_inflate(const struct elf_file *file, struct arena *arena)
{
    (void)file;
    (void)arena;
}
#endif
