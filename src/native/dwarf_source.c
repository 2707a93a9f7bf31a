/* Finds the source line and the inlined functions at an address. libdw reads the debugging
 * information entries (DIEs), and dwarf_line.c reads the line tables. */
#include <dwarf.h>

#include "source_index.h"

/* Scopes in real programs nest a few dozen deep. */
#define MAX_NESTING 512

typedef LIST(Dwarf_Die) die_list;

/* A search of one unit for the functions that cover an address. */
struct function_search {
    uint64_t address;
    const struct split_unit *split; /* NULL for an ordinary unit */
    die_list found;                 /* innermost first */
    struct arena *arena;
};

static void add_ranges(die_range_list *ranges, Dwarf_Die *die, struct arena *arena)
{
    Dwarf_Addr base, start, end;
    /* The linker leaves the code that it discards at address 0. */
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        if (start)
            *LIST_PUSH(arena, ranges) = (struct die_range){start, end, *die};
    }
}

static bool find_in_ranges(const die_range_list *ranges, uint64_t address, Dwarf_Die *die)
{
    FOR_EACH (range, ranges) {
        if (address >= range->start && address < range->end) {
            *die = range->die;
            return true;
        }
    }
    return false;
}

static void list_unit_ranges(struct source_index *source)
{
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    source->ranges_listed = true;
    while (dwarf_get_units(source->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0)
        add_ranges(&source->ranges, &die, &source->arena);
}

static bool find_unit(struct source_index *source, uint64_t address, Dwarf_Die *unit)
{
    if (dwarf_addrdie(source->dwarf, address, unit) && dwarf_haspc(unit, address) > 0)
        return true;
    /* dwarf_addrdie needs .debug_aranges, which clang leaves out. */
    if (!source->ranges_listed)
        list_unit_ranges(source);
    return find_in_ranges(&source->ranges, address, unit);
}

/* Ranges that start at 0 are of code that the linker discarded, and do not count. */
static bool die_covers(const struct function_search *search, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end, address = search->address;
    if (search->split)
        return split_unit_covers(search->split, die, address);
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        if (start && address >= start && address < end)
            return true;
    }
    return false;
}

/* Finds the functions below `scope` that cover the address. A function's
 * definition can be nested in a scope that does not cover its code. Namespaces and modules are
 * always searched for that reason. `all_scopes` also searches classes, blocks and other functions,
 * where a lambda is defined. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it. */
static bool find_functions(struct function_search *search, Dwarf_Die *scope, bool all_scopes,
                           int depth)
{
    Dwarf_Die die;
    if (depth > MAX_NESTING || dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool is_block = tag == DW_TAG_lexical_block;
        if ((is_function || is_block) && die_covers(search, &die)) {
            find_functions(search, &die, false, depth + 1);
            if (is_function)
                *LIST_PUSH(search->arena, &search->found) = die;
            return true;
        }
        bool is_class = tag == DW_TAG_class_type || tag == DW_TAG_structure_type;
        if ((tag == DW_TAG_namespace || tag == DW_TAG_module ||
             (all_scopes && (is_function || is_block || is_class))) &&
            find_functions(search, &die, all_scopes, depth + 1))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it. */
static void list_functions(die_range_list *functions, Dwarf_Die *scope, int depth,
                           struct arena *arena)
{
    Dwarf_Die die;
    if (depth > MAX_NESTING || dwarf_child(scope, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        /* Asking for an attribute's presence does not read the entry. */
        if (tag == DW_TAG_subprogram &&
            (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)))
            add_ranges(functions, &die, arena);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_module)
            list_functions(functions, &die, depth + 1, arena);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static die_list functions_at(struct source_index *source, struct opened_unit *unit, Dwarf_Die *root,
                             struct function_search search)
{
    Dwarf_Die function;
    if (find_in_ranges(&unit->functions, search.address, &function)) {
        find_functions(&search, &function, false, 0);
        *LIST_PUSH(search.arena, &search.found) = function;
    } else if (unit->split) {
        if (!find_functions(&search, &unit->split->root, false, 0))
            find_functions(&search, &unit->split->root, true, 0);
    } else if (find_functions(&search, root, true, 0) && search.found.count) {
        add_ranges(&unit->functions, &search.found.items[search.found.count - 1], &source->arena);
    }
    return search.found;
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

/* `module` is needed only for a skeleton. */
static struct opened_unit *open_unit(struct source_index *source, struct module *module,
                                     Dwarf_Die *die)
{
    struct opened_unit *unit;
    HASH_FIND_PTR(source->units, &die->cu, unit);
    if (unit)
        return unit;
    unit = arena_alloc(&source->arena, sizeof(*unit));
    unit->key = die->cu;
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    const char *directory = dwarf_formstring(dwarf_attr(die, DW_AT_comp_dir, &attribute));
    if (dwarf_formudata(dwarf_attr(die, DW_AT_stmt_list, &attribute), &offset) == 0)
        unit->lines = dwarf_line_table_open(&source->sections, offset, directory, &source->arena);
    HASH_ADD_PTR(source->units, key, unit);
    if (split_unit_name(die)) {
        unit->split = arena_alloc(&source->arena, sizeof(*unit->split));
        split_unit_open(unit->split, module, &source->file, die, &source->arena);
    } else {
        list_functions(&unit->functions, die, 0, &source->arena);
    }
    return unit;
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

source_location_list source_find(struct module *module, uint64_t address, enum symbol_detail detail,
                                 struct arena *arena)
{
    source_location_list locations = {0};
    struct source_index *source = source_index_of(module);
    source_index_open(source, module);
    Dwarf_Die unit;
    if (!source->dwarf || !find_unit(source, address, &unit)) {
        module->shared->lines_missing = module->shared->lines_missing ?: source->failure;
        return locations;
    }
    struct opened_unit *opened = open_unit(source, module, &unit);
    /* Without the functions, a line of inlined code would be shown under its caller's name. */
    if (opened->split && !opened->split->dwarf) {
        if (!module->shared->lines_missing)
            module->shared->lines_missing = arena_printf(
                &module->shared->arena,
                "its debug information is split, and %s is missing or is from another build",
                split_unit_name(&unit));
        return locations;
    }

    struct source_location location = {0};
    struct dwarf_line_table *lines = opened->lines;
    uint64_t file;
    if (lines && detail == DETAIL_LINES)
        location.line = dwarf_line_table_find(lines, address, &file, &source->arena);
    if (location.line)
        location.file = dwarf_line_table_file(lines, file, &source->arena);

    die_list functions = functions_at(
        source, opened, &unit,
        (struct function_search){.address = address, .split = opened->split, .arena = arena});
    FOR_EACH (function, &functions) {
        Dwarf_Attribute attribute;
        location.function = function_name(function);
        if (text_starts_with(location.function ?: "", "__pyx_")) {
            location.directory = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
            dwarf_decl_line(function, &location.function_line);
        }
        *LIST_PUSH(arena, &locations) = location;
        if (dwarf_tag(function) == DW_TAG_subprogram)
            return locations;
        location = inlined_call_location(source, lines, function);
    }
    *LIST_PUSH(arena, &locations) = location;
    return locations;
}

static void read_ahead(struct work_item *item)
{
    struct source_index *source = item->context;
    Dwarf_Die die;
    if (item->is_wanted || !find_unit(source, source->read_ahead_address, &die) ||
        split_unit_name(&die))
        return;
    struct dwarf_line_table *lines = open_unit(source, NULL, &die)->lines;
    while (lines && !item->is_wanted && dwarf_line_table_read_on(lines, &source->arena))
        continue;
}

void module_plan_dwarf(struct module *module, remote_addr code, work_item_list *items,
                       struct arena *arena)
{
    if (!module_open(module) || module->shared->source)
        return;
    struct source_index *source = source_index_of(module);
    if (source->is_open)
        return;
    FOR_EACH (item, &source->plan.inflations)
        *LIST_PUSH(arena, items) = *item;
    if (source->plan.is_compressed || !code)
        return;
    source_index_open(source, module);
    source->read_ahead_address = code - module->bias;
    if (!source->dwarf)
        return;
    source->read_ahead = (struct work_item){.run = read_ahead, .context = source};
    *LIST_PUSH(arena, items) = &source->read_ahead;
}
