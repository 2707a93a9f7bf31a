/* Finds the source line and the inlined functions at an address, and holds the debug_info_cache.
 * libdw reads the debugging information entries (DIEs), and dwarf_line.c reads the line tables. */
#include <dwarf.h>
#include <stdlib.h>

#include "dwarf_line.h"
#include "module.h"

/* Scopes in real programs nest a few dozen deep. */
#define MAX_NESTING 512
#define RECENT_FUNCTIONS 32

/* One range of addresses that a compilation unit covers. */
struct unit_range {
    uint64_t start, end;
    Dwarf_Die unit;
};

struct unit_line_table {
    uint64_t offset;                /* in .debug_line */
    struct dwarf_line_table *table; /* NULL if it cannot be read */
    UT_hash_handle hh;
};

/* One module's opened DWARF, and what has been cached from it. */
struct source_index {
    struct arena arena;
    const char *build_id;     /* set only if the debug_info_cache owns the index */
    Elf *elf;                 /* our own reference, as the index may outlive its module */
    Dwarf *dwarf;             /* NULL if the module has no usable DWARF */
    struct elf_file alt_file; /* the dwz file that .gnu_debugaltlink names */
    Dwarf *alt_dwarf;
    struct dwarf_line_sections sections;
    struct unit_line_table *line_tables;
    bool ranges_listed;
    LIST(struct unit_range) ranges;
    /* A ring of the functions found last. Finding a function in its unit is slow, and a sampler
     * asks about the same few again and again. */
    Dwarf_Die recent_functions[RECENT_FUNCTIONS];
    size_t recent_count; /* how many were ever added to the ring */
    struct source_index *next;
};

struct debug_info_cache {
    struct source_index *first;
};

typedef LIST(Dwarf_Die) die_list;

static Dwarf *open_dwarf(const struct elf_file *file, bool keep_debugaltlink, struct arena *arena)
{
    if (!elf_file_prepare_dwarf(file, arena))
        return NULL;
    if (!keep_debugaltlink)
        elf_file_hide_debugaltlink(file);
    return dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
}

static bool has_dwarf(const struct elf_file *file)
{
    return file &&
           (elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info"));
}

/* The bytes of the section ".NAME" or ".zNAME". libdw decompressed it when it opened the file. */
static struct reader section_bytes(const struct elf_file *file, const char *name)
{
    SCOPED_ARENA(scratch);
    Elf_Scn *section = elf_file_section(file, arena_printf(&scratch, ".%s", name))
                           ?: elf_file_section(file, arena_printf(&scratch, ".z%s", name));
    const Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf ? reader_of(data->d_buf, data->d_size) : reader_of("", 0);
}

static struct source_index *open_index(struct module *module)
{
    struct source_index *source = must_calloc(sizeof(*source));
    const struct elf_file *file = debug_file_find(module);
    if (!has_dwarf(file))
        file = &module->file;
    if (!has_dwarf(file))
        return source;
    source->elf = elf_begin(-1, ELF_C_READ_MMAP_PRIVATE, file->elf);
    source->dwarf = source->elf ? open_dwarf(file, true, &source->arena) : NULL;
    if (source->dwarf && debug_file_open_alt(module, file, source->dwarf, &source->alt_file))
        source->alt_dwarf = open_dwarf(&source->alt_file, false, &source->arena);
    if (source->alt_dwarf) {
        dwarf_setalt(source->dwarf, source->alt_dwarf);
    } else if (source->dwarf && elf_file_hide_debugaltlink(file)) {
        /* Opens the DWARF again without the link, so that libdw does not follow it. */
        dwarf_end(source->dwarf);
        source->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    }
    source->sections = (struct dwarf_line_sections){
        .debug_line = section_bytes(file, "debug_line"),
        .debug_line_str = section_bytes(file, "debug_line_str"),
        .debug_str = section_bytes(file, "debug_str"),
    };
    return source;
}

static struct source_index *find_index(struct module *module)
{
    struct debug_info_cache *debug_info = module->modules->debug_info;
    for (struct source_index *source = debug_info->first; source; source = source->next) {
        if (text_equal(source->build_id, module->build_id))
            return source;
    }
    struct source_index *source = open_index(module);
    if (source->dwarf && module->build_id) {
        source->build_id = arena_strdup(&source->arena, module->build_id);
        source->next = debug_info->first;
        debug_info->first = source;
    }
    return source;
}

static void free_index(struct source_index *source)
{
    HASH_CLEAR(hh, source->line_tables);
    dwarf_end(source->dwarf);
    dwarf_end(source->alt_dwarf);
    elf_end(source->elf);
    elf_file_close(&source->alt_file);
    arena_clear(&source->arena);
    free(source);
}

void source_release(struct module *module)
{
    if (module->source && !module->source->build_id)
        free_index(module->source);
}

struct debug_info_cache *debug_info_cache_new(void)
{
    return must_calloc(sizeof(struct debug_info_cache));
}

void debug_info_cache_free(struct debug_info_cache *debug_info)
{
    for (struct source_index *source = debug_info->first, *next; source; source = next) {
        next = source->next;
        free_index(source);
    }
    free(debug_info);
}

static void list_unit_ranges(struct source_index *source, struct arena *arena)
{
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    source->ranges_listed = true;
    while (dwarf_get_units(source->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        Dwarf_Addr base, start, end;
        /* The linker leaves the code that it discards at address 0. */
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
            if (start)
                *LIST_PUSH(arena, &source->ranges) = (struct unit_range){start, end, die};
        }
    }
}

static bool find_unit(struct module *module, uint64_t address, Dwarf_Die *unit)
{
    struct source_index *source = module->source;
    if (dwarf_addrdie(source->dwarf, address, unit) && dwarf_haspc(unit, address) > 0)
        return true;
    /* dwarf_addrdie needs .debug_aranges, which clang leaves out. */
    if (!source->ranges_listed)
        list_unit_ranges(source, &source->arena);
    FOR_EACH (range, &source->ranges) {
        if (address >= range->start && address < range->end) {
            *unit = range->unit;
            return true;
        }
    }
    return false;
}

/* Ranges that start at 0 are of code that the linker discarded, and do not count. */
static bool die_covers(Dwarf_Die *die, uint64_t address)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        if (start && address >= start && address < end)
            return true;
    }
    return false;
}

/* Adds to `found` the functions below `scope` that cover `address`, innermost first. A function's
 * definition can be nested in a scope that does not cover its code. Namespaces and modules are
 * always searched for that reason. `all_scopes` also searches classes, blocks and other functions,
 * where a lambda is defined. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it. */
static bool find_functions(Dwarf_Die *scope, uint64_t address, bool all_scopes, int depth,
                           die_list *found, struct arena *arena)
{
    Dwarf_Die die;
    if (depth > MAX_NESTING || dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool is_block = tag == DW_TAG_lexical_block;
        if ((is_function || is_block) && die_covers(&die, address)) {
            find_functions(&die, address, false, depth + 1, found, arena);
            if (is_function)
                *LIST_PUSH(arena, found) = die;
            return true;
        }
        bool is_class = tag == DW_TAG_class_type || tag == DW_TAG_structure_type;
        if ((tag == DW_TAG_namespace || tag == DW_TAG_module ||
             (all_scopes && (is_function || is_block || is_class))) &&
            find_functions(&die, address, all_scopes, depth + 1, found, arena))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static die_list functions_at(struct source_index *source, Dwarf_Die *unit, uint64_t address,
                             struct arena *arena)
{
    die_list functions = {0};
    for (size_t i = 0; i < min_u64(source->recent_count, RECENT_FUNCTIONS); i++) {
        Dwarf_Die *function = &source->recent_functions[i];
        if (function->cu == unit->cu && die_covers(function, address)) {
            find_functions(function, address, false, 0, &functions, arena);
            *LIST_PUSH(arena, &functions) = *function;
            return functions;
        }
    }
    if (!find_functions(unit, address, false, 0, &functions, arena))
        find_functions(unit, address, true, 0, &functions, arena);
    if (functions.count)
        source->recent_functions[source->recent_count++ % RECENT_FUNCTIONS] =
            functions.items[functions.count - 1];
    return functions;
}

static const char *function_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *linkage_name =
        dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute))
            ?: dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
    /* Only a mangled linkage name is used. In C, a linkage name is just an internal alias. */
    if (linkage_name &&
        (text_starts_with(linkage_name, "_Z") || text_starts_with(linkage_name, "_R")))
        return linkage_name;
    return dwarf_diename(die);
}

static struct dwarf_line_table *line_table_of(struct source_index *source, Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0)
        return NULL;
    struct unit_line_table *lines;
    HASH_FIND(hh, source->line_tables, &offset, sizeof(offset), lines);
    if (!lines) {
        const char *directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
        lines = arena_alloc(&source->arena, sizeof(*lines));
        lines->offset = offset;
        lines->table = dwarf_line_table_open(&source->sections, offset, directory, &source->arena);
        HASH_ADD(hh, source->line_tables, offset, sizeof(offset), lines);
    }
    return lines->table;
}

/* Where an inlined function was called from. */
static struct source_location inlined_call_location(struct source_index *source,
                                                    struct dwarf_line_table *lines,
                                                    Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    if (!lines || dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0)
        return (struct source_location){0};
    return (struct source_location){.file = dwarf_line_table_file(lines, file, &source->arena),
                                    .line = (int)line};
}

source_location_list source_find(struct module *module, uint64_t address, struct arena *arena)
{
    source_location_list locations = {0};
    if (!module->source)
        module->source = find_index(module);
    Dwarf_Die unit;
    if (!module->source->dwarf || !find_unit(module, address, &unit))
        return locations;

    struct source_location location = {0};
    struct dwarf_line_table *lines = line_table_of(module->source, &unit);
    uint64_t file;
    if (lines)
        location.line = dwarf_line_table_find(lines, address, &file, &module->source->arena);
    if (location.line)
        location.file = dwarf_line_table_file(lines, file, &module->source->arena);

    die_list functions = functions_at(module->source, &unit, address, arena);
    FOR_EACH (function, &functions) {
        location.function = function_name(function);
        *LIST_PUSH(arena, &locations) = location;
        if (dwarf_tag(function) == DW_TAG_subprogram)
            return locations;
        location = inlined_call_location(module->source, lines, function);
    }
    *LIST_PUSH(arena, &locations) = location;
    return locations;
}
