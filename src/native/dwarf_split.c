/* libdw can join a .dwo file to its skeleton only if it opens that file itself, by whatever path
 * the module names, and in lwpstack's root instead of the target's. So the file is opened here, and
 * its addresses, which refer to tables in the module, are decoded here too. */
#include "dwarf_split.h"

#include <dwarf.h>

#define ADDRESS_SIZE sizeof(uint64_t)
/* In 32-bit DWARF, the header of .debug_rnglists is followed by an offset for each list. */
#define RANGE_LISTS_HEADER_SIZE 12
#define OFFSET_SIZE 4

const char *split_unit_name(Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(unit, DW_AT_dwo_name, &attribute)
                                ?: dwarf_attr(unit, DW_AT_GNU_dwo_name, &attribute));
}

/* The part of a section from `offset` on. */
static struct reader rest_of(struct reader section, uint64_t offset)
{
    offset = min_u64(offset, section.size);
    return reader_of(section.bytes + offset, section.size - offset);
}

/* The value of a skeleton's attribute that is an offset into a section, or 0. */
static uint64_t section_offset(Dwarf_Die *skeleton, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    dwarf_formudata(dwarf_attr(skeleton, name, &attribute), &offset);
    return offset;
}

static uint64_t unit_id(Dwarf_Die *unit, Dwarf_Half *version)
{
    uint64_t id = 0;
    dwarf_cu_info(unit->cu, version, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

/* A .dwo file is replaced at each build, so it is used only if it has the skeleton's ID. */
static bool open_file(struct split_unit *split, struct module *module, const char *path,
                      uint64_t id, struct arena *arena)
{
    if (elf_file_open(&split->file, target_open_file(module->modules->target, path), NULL) &&
        elf_file_prepare_dwarf(&split->file, arena)) {
        elf_file_hide_debugaltlink(&split->file);
        split->dwarf = dwarf_begin_elf(split->file.elf, DWARF_C_READ, NULL);
    }
    for (Dwarf_CU *unit = NULL; split->dwarf && dwarf_get_units(split->dwarf, unit, &unit, NULL,
                                                                NULL, &split->root, NULL) == 0;) {
        if (unit_id(&split->root, &split->version) == id)
            return true;
    }
    split_unit_close(split);
    return false;
}

void split_unit_open(struct split_unit *split, struct module *module, const struct elf_file *file,
                     Dwarf_Die *skeleton, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    Dwarf_Attribute attribute;
    const char *name = split_unit_name(skeleton), *path = module_path(module);
    const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    const char *as_built =
        *name == '/' ? name : arena_printf(&scratch, "%s/%s", directory ?: "", name);
    const char *beside_module = arena_printf(&scratch, "%.*s%s", (int)(text_basename(path) - path),
                                             path, text_basename(name));
    uint64_t id = unit_id(skeleton, NULL);
    if (!open_file(split, module, as_built, id, arena) &&
        !open_file(split, module, beside_module, id, arena))
        return;
    dwarf_lowpc(skeleton, &split->base);
    split->info = elf_file_dwarf_section(&split->file, "debug_info.dwo");
    split->addresses = rest_of(elf_file_dwarf_section(file, "debug_addr"),
                               section_offset(skeleton, DW_AT_addr_base)
                                   ?: section_offset(skeleton, DW_AT_GNU_addr_base));
    if (split->version >= 5)
        split->ranges = elf_file_dwarf_section(&split->file, "debug_rnglists.dwo");
    else
        split->ranges = rest_of(elf_file_dwarf_section(file, "debug_ranges"),
                                section_offset(skeleton, DW_AT_GNU_ranges_base));
}

void split_unit_close(struct split_unit *split)
{
    dwarf_end(split->dwarf);
    elf_file_close(&split->file);
    split->dwarf = NULL;
}

/* An attribute's own value, which for most forms is an index into a table. */
static uint64_t raw_value(const struct split_unit *split, const Dwarf_Attribute *attribute)
{
    struct reader value = rest_of(split->info, (uint64_t)(attribute->valp - split->info.bytes));
    if (attribute->form >= DW_FORM_addrx1 && attribute->form <= DW_FORM_addrx4)
        return reader_uint(&value, attribute->form - DW_FORM_addrx1 + 1);
    if (attribute->form == DW_FORM_sec_offset)
        return reader_uint(&value, OFFSET_SIZE);
    return reader_leb128(&value, false);
}

static uint64_t address_at(const struct split_unit *split, uint64_t index)
{
    struct reader addresses = split->addresses;
    return reader_uint_at(&addresses, index * ADDRESS_SIZE, ADDRESS_SIZE);
}

/* Before DWARF 5, a list has pairs of addresses. One that begins with all ones sets the base. */
static bool old_list_covers(const struct split_unit *split, uint64_t offset, uint64_t address)
{
    struct reader list = rest_of(split->ranges, offset);
    for (uint64_t base = split->base;;) {
        uint64_t start = reader_uint(&list, ADDRESS_SIZE), end = reader_uint(&list, ADDRESS_SIZE);
        if (!start && !end)
            return false;
        if (start == UINT64_MAX)
            base = end;
        else if (base + start && address >= base + start && address < base + end)
            return true;
    }
}

static bool list_covers(const struct split_unit *split, uint64_t offset, uint64_t address)
{
    struct reader list = rest_of(split->ranges, offset);
    for (uint64_t base = split->base;;) {
        uint64_t kind = reader_uint(&list, 1), start = reader_leb128(&list, false), end;
        if (kind == DW_RLE_base_addressx) {
            base = address_at(split, start);
            continue;
        }
        if (kind == DW_RLE_offset_pair) {
            start += base;
            end = base + reader_leb128(&list, false);
        } else if (kind == DW_RLE_startx_length) {
            start = address_at(split, start);
            end = start + reader_leb128(&list, false);
        } else if (kind == DW_RLE_startx_endx) {
            start = address_at(split, start);
            end = address_at(split, reader_leb128(&list, false));
        } else {
            /* This is the end. The other kinds hold addresses, which a .dwo file cannot have. */
            return false;
        }
        if (start && address >= start && address < end)
            return true;
    }
}

bool split_unit_covers(const struct split_unit *split, Dwarf_Die *die, uint64_t address)
{
    Dwarf_Attribute attribute;
    if (dwarf_attr(die, DW_AT_low_pc, &attribute)) {
        uint64_t start = address_at(split, raw_value(split, &attribute));
        Dwarf_Word size;
        if (dwarf_formudata(dwarf_attr(die, DW_AT_high_pc, &attribute), &size) == 0)
            return start && address - start < size;
    }
    if (!dwarf_attr(die, DW_AT_ranges, &attribute))
        return false;
    uint64_t offset = raw_value(split, &attribute);
    if (split->version < 5)
        return old_list_covers(split, offset, address);
    if (attribute.form == DW_FORM_rnglistx) {
        struct reader offsets = rest_of(split->ranges, RANGE_LISTS_HEADER_SIZE);
        offset =
            RANGE_LISTS_HEADER_SIZE + reader_uint_at(&offsets, offset * OFFSET_SIZE, OFFSET_SIZE);
    }
    return list_covers(split, offset, address);
}
