/* The sorted table of .eh_frame_hdr, for a file that was linked without one. */
#include <dwarf.h>
#include <stdlib.h>

#include "module.h"

/* Only the forms that compilers use on this machine. Sets `failed` for others. */
static uint64_t read_encoded(struct reader *reader, uint8_t encoding, uint64_t address_of_start)
{
    uint64_t here = address_of_start + reader->at, value = 0;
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
    return (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

/* How the entries that share this CIE give their addresses. */
static uint8_t address_encoding(const Dwarf_CIE *common)
{
    struct reader data = reader_of(common->augmentation_data, common->augmentation_data_size);
    for (const char *letter = common->augmentation; *letter; letter++) {
        uint8_t encoding =
            *letter == 'L' || *letter == 'P' || *letter == 'R' ? (uint8_t)reader_uint(&data, 1) : 0;
        if (*letter == 'R')
            return encoding;
        if (*letter == 'P')
            read_encoded(&data, encoding, 0);
    }
    return DW_EH_PE_absptr;
}

static int compare_entries(const void *left, const void *right)
{
    const struct frame_entry *a = left, *b = right;
    return (a->function > b->function) - (a->function < b->function);
}

void frame_table_build(struct module *module)
{
    struct frame_table *table = &module->frame_table;
    Elf_Scn *section = elf_file_section(&module->file, ".eh_frame");
    const Elf64_Shdr *header = elf64_getshdr(section);
    Elf_Data *data = header ? elf_rawdata(section, NULL) : NULL;
    table->built = true;
    if (!data || !data->d_buf)
        return;
    table->base = module->bias + header->sh_addr;
    const unsigned char *identity = elf64_getehdr(module->file.elf)->e_ident;
    Dwarf_CFI_Entry entry, common;
    for (Dwarf_Off at = 0, next, unused;
         dwarf_next_cfi(identity, data, true, at, &next, &entry) == 0; at = next) {
        if (dwarf_cfi_cie_p(&entry) ||
            dwarf_next_cfi(identity, data, true, entry.fde.CIE_pointer, &unused, &common) != 0 ||
            !dwarf_cfi_cie_p(&common))
            continue;
        struct reader body = reader_of(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
        uint64_t offset = (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
        uint64_t function =
            read_encoded(&body, address_encoding(&common.cie), header->sh_addr + offset);
        if (!body.failed && function)
            *LIST_PUSH(&module->arena, &table->entries) =
                (struct frame_entry){(int32_t)(function - header->sh_addr), (int32_t)at};
    }
    LIST_SORT(&table->entries, compare_entries);
}
