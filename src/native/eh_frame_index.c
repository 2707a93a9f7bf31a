/* Builds the sorted search table of .eh_frame_hdr from .eh_frame, for a file that was linked
 * without one. A linker that cannot parse some input's .eh_frame writes the header with no table.
 */
#include <dwarf.h>
#include <stdlib.h>

#include "module.h"

/* Reads a DW_EH_PE-encoded pointer. `address_of_start` is the address of the reader's first byte.
 * Only the encodings that compilers use on this processor are known; others set `failed`. */
static uint64_t read_encoded(struct reader *reader, uint8_t encoding, uint64_t address_of_start)
{
    uint64_t field_address = address_of_start + reader->at, value = 0;
    switch (encoding & 0x0f) {
    case DW_EH_PE_sdata4:
        value = (uint64_t)(int32_t)reader_uint(reader, 4);
        break;
    case DW_EH_PE_udata4:
        value = reader_uint(reader, 4);
        break;
    case DW_EH_PE_absptr:
    case DW_EH_PE_sdata8:
    case DW_EH_PE_udata8:
        value = reader_uint(reader, 8);
        break;
    default:
        reader->failed = true;
    }
    return (encoding & 0x70) == DW_EH_PE_pcrel ? field_address + value : value;
}

/* The encoding of addresses in the FDEs that share this CIE, which its augmentation 'R' gives. The
 * data of 'L' (LSDA) and 'P' (personality routine) can come first, and is skipped. */
static uint8_t fde_pointer_encoding(const Dwarf_CIE *cie)
{
    struct reader data = reader_of(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter != 'L' && *letter != 'P' && *letter != 'R')
            continue;
        uint8_t encoding = (uint8_t)reader_uint(&data, 1);
        if (*letter == 'R')
            return encoding;
        if (*letter == 'P')
            read_encoded(&data, encoding, 0);
    }
    return DW_EH_PE_absptr;
}

static int compare_entries(const void *left, const void *right)
{
    const struct eh_frame_index_entry *a = left, *b = right;
    return (a->function > b->function) - (a->function < b->function);
}

/* Returns .eh_frame, or all from its start to the end of its segment. Without section headers, only
 * .eh_frame_hdr says where it is: in a pointer that follows a version and three encodings. */
static struct region find_eh_frame(struct module *module, struct arena *arena)
{
    Elf_Scn *section = elf_file_section(&module->file, ".eh_frame");
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    if (data && data->d_buf)
        return (struct region){module->bias + elf64_getshdr(section)->sh_addr, data->d_size,
                               data->d_buf};
    const Elf64_Phdr *header = elf_file_segment(&module->file, PT_GNU_EH_FRAME);
    if (!header)
        return (struct region){0};
    struct region segment = module_copy_segment(module, module->bias + header->p_vaddr, arena);
    struct reader reader = reader_of(segment.bytes, segment.size);
    uint64_t fields = reader_uint_at(&reader, module->bias + header->p_vaddr - segment.start, 4);
    remote_addr start = read_encoded(&reader, (uint8_t)(fields >> 8), segment.start);
    if (reader.failed || !region_contains(&segment, start, 1))
        return (struct region){0};
    size_t offset = start - segment.start;
    return (struct region){start, segment.size - offset, segment.bytes + offset};
}

void eh_frame_index_build(struct module *module)
{
    SCOPED_ARENA(scratch);
    struct eh_frame_index *index = &module->eh_frame_index;
    struct region eh_frame = find_eh_frame(module, &scratch);
    Elf_Data *data = &(Elf_Data){.d_buf = (void *)eh_frame.bytes, .d_size = eh_frame.size};
    index->built = true;
    index->base = eh_frame.start;
    uint64_t base = eh_frame.start - module->bias;
    const unsigned char *ident = elf64_getehdr(module->file.elf)->e_ident;
    Dwarf_CFI_Entry entry, cie;
    for (Dwarf_Off at = 0, next, unused; dwarf_next_cfi(ident, data, true, at, &next, &entry) == 0;
         at = next) {
        if (dwarf_cfi_cie_p(&entry) ||
            dwarf_next_cfi(ident, data, true, entry.fde.CIE_pointer, &unused, &cie) != 0 ||
            !dwarf_cfi_cie_p(&cie))
            continue;
        struct reader body = reader_of(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
        uint64_t offset = (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
        uint64_t function = read_encoded(&body, fde_pointer_encoding(&cie.cie), base + offset);
        if (!body.failed && function)
            *LIST_PUSH(&module->arena, &index->entries) = (struct eh_frame_index_entry){
                .function = (int32_t)(function - base), .fde = (int32_t)at};
    }
    LIST_SORT(&index->entries, compare_entries);
}
