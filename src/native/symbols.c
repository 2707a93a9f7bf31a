/* From names to addresses, and from addresses to frames. No index is built: for the few hundred
 * addresses of a dump, one pass over a symbol table is much cheaper. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"

/* The start-up files have some. */
#define FEW_STATICS 20

typedef LIST(struct naming *) naming_list;

/* The richest table that the module has. */
static struct symbol_table static_symbols(struct module *module)
{
    struct symbol_table table = elf_file_symbols(&module->file, SHT_SYMTAB);
    if (!table.count && module_debug_file(module))
        table = elf_file_symbols(&module->debug, SHT_SYMTAB);
    if (!table.count && module_mini_debug_file(module))
        table = elf_file_symbols(&module->mini_debug, SHT_SYMTAB);
    return table;
}

bool module_has_static_symbols(struct module *module)
{
    /* `strip -x` leaves a table, but nothing static in it. */
    struct symbol_table table = module_open(module) ? static_symbols(module) : module->exported;
    size_t statics = 0;
    FOR_EACH (symbol, &table) {
        if (symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC) && ++statics > FEW_STATICS)
            return true;
    }
    return false;
}

static void find_by_name(const struct module *module, const struct symbol_table *table,
                         const char *const *names, size_t count, remote_addr *addresses)
{
    FOR_EACH (symbol, table) {
        const char *name = symbol_table_name(table, symbol);
        for (size_t i = 0; symbol->st_shndx != SHN_UNDEF && i < count; i++) {
            if (!addresses[i] && name[0] == names[i][0] && strcmp(name, names[i]) == 0)
                addresses[i] = module->bias + symbol->st_value;
        }
    }
}

void module_find_symbols(struct module *module, const char *const *names, size_t count,
                         bool exported_only, remote_addr *addresses)
{
    memset(addresses, 0, count * sizeof(*addresses));
    if (!module_open(module))
        return;
    struct symbol_table table = module->exported;
    find_by_name(module, &table, names, count, addresses);
    if (!exported_only) {
        table = static_symbols(module);
        find_by_name(module, &table, names, count, addresses);
    }
}

static const char *name_variable(struct symbol_table table, uint64_t address, size_t size,
                                 struct arena *arena)
{
    FOR_EACH (symbol, &table) {
        uint64_t offset = address - symbol->st_value;
        if (offset >= symbol->st_size || ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT ||
            symbol->st_shndx == SHN_UNDEF)
            continue;
        struct frame named = {0};
        demangle_into(&named, symbol_table_name(&table, symbol), arena);
        return named.function && symbol->st_size > size
                   ? arena_printf(arena, "%s+0x%" PRIx64, named.function, offset)
                   : named.function;
    }
    return NULL;
}

const char *modules_name_variable(struct modules *modules, remote_addr address, size_t size,
                                  struct arena *arena)
{
    /* A module's data follows its code. Its zeroed part is a mapping of no file. */
    const struct mapping *mapping = target_mapping_at(modules->target, address);
    if (mapping && !mapping->inode && mapping != target_mappings(modules->target)->items &&
        mapping[-1].end == mapping->start)
        mapping--;
    FOR_EACH (item, &modules->mapped) {
        struct module *module = *item;
        if (mapping && module->mapping.inode == mapping->inode && mapping->inode &&
            module_has_data_at(module, address))
            return name_variable(module->exported, address - module->bias, size, arena)
                       ?: name_variable(static_symbols(module), address - module->bias, size,
                                        arena);
    }
    return NULL;
}

/* Among aliases, the name that a programmer would have typed: read, not __libc_read. */
static bool is_better(const Elf64_Sym *symbol, const char *name, const struct naming *naming)
{
    const Elf64_Sym *rival = naming->symbol;
    if (!rival)
        return true;
    if (symbol->st_value != rival->st_value)
        return symbol->st_value > rival->st_value;
    size_t marks = strspn(name, "_"), rival_marks = strspn(naming->symbol_name, "_");
    if (marks != rival_marks)
        return marks < rival_marks;
    bool local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    if (local != (ELF64_ST_BIND(rival->st_info) == STB_LOCAL))
        return !local;
    return strcspn(name, "@") < strcspn(naming->symbol_name, "@");
}

static size_t first_at_or_above(const naming_list *namings, uint64_t address)
{
    size_t low = 0, high = namings->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (namings->items[middle]->lookup < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A symbol names only the bytes that its size covers. */
static void match_symbols(struct symbol_table table, const naming_list *namings)
{
    FOR_EACH (symbol, &table) {
        int type = ELF64_ST_TYPE(symbol->st_info);
        if (!symbol->st_size || symbol->st_shndx == SHN_UNDEF ||
            (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
            continue;
        for (size_t i = first_at_or_above(namings, symbol->st_value);
             i < namings->count && namings->items[i]->lookup - symbol->st_value < symbol->st_size;
             i++) {
            const char *name = symbol_table_name(&table, symbol);
            if (*name && is_better(symbol, name, namings->items[i])) {
                namings->items[i]->symbol = symbol;
                namings->items[i]->symbol_name = name;
            }
        }
    }
}

static void make_frames(struct module *module, const struct site *site, struct naming *naming,
                        bool with_lines)
{
    SCOPED_ARENA(scratch);
    struct arena *arena = &module->arena;
    source_locations locations = {0};
    if (with_lines && module->file.elf && site->kind != SITE_SIGNAL_RETURN)
        locations = source_find(module, naming->lookup, &scratch);
    if (!locations.count)
        LIST_PUSH(&scratch, &locations);

    naming->frames.items = arena_alloc(arena, locations.count * sizeof(struct frame));
    FOR_EACH (location, &locations) {
        struct frame *frame = &naming->frames.items[naming->frames.count++];
        *frame = (struct frame){
            .kind = FRAME_NATIVE,
            .module = module->mapping.path,
            .build_id = module->build_id,
            .address = site->pc,
            .offset = site->pc - module->bias,
            .inlined = naming->frames.count < locations.count,
        };
        if (location->file && location->line > 0) {
            frame->file = location->file;
            frame->line = location->line;
        }
        const char *name = frame->inlined ? NULL : naming->symbol_name;
        if (site->kind == SITE_SIGNAL_RETURN)
            frame->function = frame->full_function = "<signal handler called>";
        else
            demangle_into(frame, name ?: location->function, arena);
    }
}

void symbolize_request(struct modules *modules, struct native_stack *stack)
{
    FOR_EACH (call, &stack->frames) {
        struct module *module = call->module;
        if (call->generated)
            call->generated_frame = generated_frame(&modules->generated, modules, call);
        if (!module || call->generated)
            continue;
        struct site *site = module_site(module, call->pc);
        struct naming *naming = &site->namings[call->interrupted];
        if (!naming->requested) {
            module_open(module);
            /* A coroutine's root is made to look like a return address, but follows no call. */
            bool exact = call->interrupted || site->kind == SITE_COROUTINE_ROOT;
            naming->requested = true;
            naming->lookup = call->pc - module->bias - !exact;
            *LIST_PUSH(&module->arena, &module->unnamed) = site;
        }
    }
}

static int compare_namings(const void *a, const void *b)
{
    return compare_u64((*(struct naming *const *)a)->lookup, (*(struct naming *const *)b)->lookup);
}

static bool is_pending(const struct naming *naming)
{
    return naming->requested && !naming->frames.count;
}

/* A sampler keeps meeting new addresses in functions that it knows. Those need no pass. */
static bool match_known_symbol(const struct module *module, struct naming *naming)
{
    FOR_EACH (item, &module->named) {
        const struct naming *known = *item;
        if (naming->lookup - known->symbol->st_value < known->symbol->st_size &&
            is_better(known->symbol, known->symbol_name, naming)) {
            naming->symbol = known->symbol;
            naming->symbol_name = known->symbol_name;
        }
    }
    return naming->symbol;
}

static void resolve_module(struct module *module, bool with_lines)
{
    SCOPED_ARENA(scratch);
    naming_list namings = {0};
    FOR_EACH (site, &module->unnamed) {
        for (size_t i = 0; i < COUNT_OF((*site)->namings); i++) {
            if (is_pending(&(*site)->namings[i]) &&
                !match_known_symbol(module, &(*site)->namings[i]))
                *LIST_PUSH(&scratch, &namings) = &(*site)->namings[i];
        }
    }
    LIST_SORT(&namings, compare_namings);
    if (module->file.elf && namings.count) {
        match_symbols(module->exported, &namings);
        match_symbols(static_symbols(module), &namings);
    }
    FOR_EACH (naming, &namings) {
        if ((*naming)->symbol &&
            (naming == namings.items || naming[0]->symbol != naming[-1]->symbol))
            *LIST_PUSH(&module->arena, &module->named) = *naming;
    }
    FOR_EACH (site, &module->unnamed) {
        for (size_t i = 0; i < COUNT_OF((*site)->namings); i++) {
            if (is_pending(&(*site)->namings[i]))
                make_frames(module, *site, &(*site)->namings[i], with_lines);
        }
    }
    module->unnamed.count = 0;
}

void symbolize_resolve(struct modules *modules, bool with_lines)
{
    modules->generated.fresh = false;
    FOR_EACH (module, &modules->all) {
        if ((*module)->unnamed.count)
            resolve_module(*module, with_lines);
    }
}

size_t symbolize_result(const struct native_frame *call, const struct frame **frames)
{
    *frames = call->generated_frame;
    if (!call->module || call->generated)
        return call->generated;
    const struct naming *naming = &module_site(call->module, call->pc)->namings[call->interrupted];
    *frames = naming->frames.items;
    return naming->frames.count;
}
