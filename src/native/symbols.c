/* Symbol lookup, from names to addresses and from addresses to frames. No index is built: for the
 * few hundred addresses of a dump, one pass over a symbol table is much cheaper. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "module.h"

/* Up to this many static functions may come from the C start-up files alone. */
#define STARTUP_MAX_STATICS 20

typedef LIST(struct symbolization *) symbolization_list;

/* The first .symtab found in the module's file, its separate debug file or its MiniDebugInfo. */
static struct symbol_table static_symbols(struct module *module)
{
    struct symbol_table table = elf_file_symbols(&module->file, SHT_SYMTAB);
    if (!table.count && debug_file_find(module))
        table = elf_file_symbols(&module->debug, SHT_SYMTAB);
    if (!table.count && debug_file_find_mini(module))
        table = elf_file_symbols(&module->mini_debug, SHT_SYMTAB);
    return table;
}

bool module_has_static_symbols(struct module *module)
{
    /* `strip -x` leaves a .symtab but removes the static functions, so they are counted. */
    struct symbol_table table = module_open(module) ? static_symbols(module) : module->exported;
    size_t statics = 0;
    FOR_EACH (symbol, &table) {
        if (symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC) &&
            ++statics > STARTUP_MAX_STATICS)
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

static const char *symbolize_variable(struct symbol_table table, uint64_t address, size_t size,
                                      struct arena *arena)
{
    FOR_EACH (symbol, &table) {
        uint64_t offset = address - symbol->st_value;
        if (offset >= symbol->st_size || ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT ||
            symbol->st_shndx == SHN_UNDEF)
            continue;
        struct frame demangled = {0};
        demangle_into(&demangled, symbol_table_name(&table, symbol), arena);
        if (demangled.function && symbol->st_size > size)
            return arena_printf(arena, "%s+0x%" PRIx64, demangled.function, offset);
        return demangled.function;
    }
    return NULL;
}

const char *modules_name_variable(struct modules *modules, remote_addr address, size_t size,
                                  struct arena *arena)
{
    /* A module is known by its code, so its data is matched to it by their file. The .bss
     * is an anonymous mapping that directly follows the file's data. */
    const struct mapping *mapping = target_mapping_at(modules->target, address);
    if (mapping && !mapping->inode && mapping != target_mappings(modules->target)->items &&
        mapping[-1].end == mapping->start)
        mapping--;
    FOR_EACH (item, &modules->mapped) {
        struct module *module = *item;
        if (mapping && mapping->inode && mapping_has_same_file(&module->image.mapping, mapping) &&
            module_has_data_at(module, address))
            return symbolize_variable(module->exported, address - module->bias, size, arena)
                       ?: symbolize_variable(static_symbols(module), address - module->bias, size,
                                             arena);
    }
    return NULL;
}

/* Whether `symbol` is a better name than the best so far. The symbol that starts later wins. Among
 * aliases, the name that a programmer would have typed wins (read, not __libc_read): fewer leading
 * underscores, then global before local, then the shorter. */
static bool is_better_symbol(const Elf64_Sym *symbol, const char *name,
                             const struct symbolization *symbolization)
{
    const Elf64_Sym *best = symbolization->symbol;
    if (!best)
        return true;
    if (symbol->st_value != best->st_value)
        return symbol->st_value > best->st_value;
    size_t underscores = strspn(name, "_"),
           best_underscores = strspn(symbolization->symbol_name, "_");
    if (underscores != best_underscores)
        return underscores < best_underscores;
    bool local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
    if (local != (ELF64_ST_BIND(best->st_info) == STB_LOCAL))
        return !local;
    return strcspn(name, "@") < strcspn(symbolization->symbol_name, "@");
}

/* The index of the first symbolization whose `lookup_pc` is not below `address`. */
static size_t lower_bound(const symbolization_list *symbolizations, uint64_t address)
{
    size_t low = 0, high = symbolizations->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (symbolizations->items[middle]->lookup_pc < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives each symbolization its best symbol in `table`. The list must be sorted by `lookup_pc`. A
 * symbol names only the bytes that its size covers. */
static void match_symbols(struct symbol_table table, const symbolization_list *symbolizations)
{
    FOR_EACH (symbol, &table) {
        int type = ELF64_ST_TYPE(symbol->st_info);
        if (!symbol->st_size || symbol->st_shndx == SHN_UNDEF ||
            (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
            continue;
        for (size_t i = lower_bound(symbolizations, symbol->st_value);
             i < symbolizations->count &&
             symbolizations->items[i]->lookup_pc - symbol->st_value < symbol->st_size;
             i++) {
            const char *name = symbol_table_name(&table, symbol);
            if (*name && is_better_symbol(symbol, name, symbolizations->items[i])) {
                symbolizations->items[i]->symbol = symbol;
                symbolizations->items[i]->symbol_name = name;
            }
        }
    }
}

static void make_frames(struct module *module, const struct pc_cache_entry *cached,
                        struct symbolization *symbolization, bool with_lines)
{
    SCOPED_ARENA(scratch);
    struct arena *arena = &module->arena;
    source_location_list locations = {0};
    if (with_lines && module->file.elf && cached->kind != PC_SIGNAL_RETURN)
        locations = source_find(module, symbolization->lookup_pc, &scratch);
    if (!locations.count)
        LIST_PUSH(&scratch, &locations);

    symbolization->frames.items = arena_alloc(arena, locations.count * sizeof(struct frame));
    FOR_EACH (location, &locations) {
        struct frame *frame = &symbolization->frames.items[symbolization->frames.count++];
        *frame = (struct frame){
            .kind = FRAME_NATIVE,
            .module = module_path(module),
            .build_id = module->build_id,
            .address = cached->pc,
            .offset = cached->pc - module->bias,
            .inlined = symbolization->frames.count < locations.count,
        };
        if (location->file && location->line > 0) {
            frame->file = location->file;
            frame->line = location->line;
        }
        const char *name = frame->inlined ? NULL : symbolization->symbol_name;
        if (cached->kind == PC_SIGNAL_RETURN)
            frame->function = frame->full_function = "<signal handler called>";
        else
            demangle_into(frame, name ?: location->function, arena);
        cython_map_line(module, location, frame);
    }
}

void symbolize_request(struct modules *modules, struct native_stack *stack)
{
    FOR_EACH (native_frame, &stack->frames) {
        struct module *module = native_frame->module;
        if (native_frame->generated)
            native_frame->generated_frame = jit_symbolize(&modules->jit, modules, native_frame);
        if (!module || native_frame->generated)
            continue;
        struct pc_cache_entry *cached = module_pc_cache_entry(module, native_frame->pc);
        struct symbolization *symbolization = &cached->symbolizations[native_frame->interrupted];
        if (!symbolization->requested) {
            module_open(module);
            /* makecontext puts a coroutine's root on the stack as a return address, but no call
             * precedes it. */
            bool exact = native_frame->interrupted || cached->kind == PC_COROUTINE_ROOT;
            symbolization->requested = true;
            symbolization->lookup_pc = pc_for_lookup(native_frame->pc, exact) - module->bias;
            *LIST_PUSH(&module->arena, &module->pending_pcs) = cached;
        }
    }
}

static int compare_lookup_pcs(const void *a, const void *b)
{
    return compare_u64((*(struct symbolization *const *)a)->lookup_pc,
                       (*(struct symbolization *const *)b)->lookup_pc);
}

static bool is_pending(const struct symbolization *symbolization)
{
    return symbolization->requested && !symbolization->frames.count;
}

/* Tries the symbols that matched earlier. A sampler keeps meeting new addresses in the same
 * functions, and those need no pass over the symbol tables. */
static bool match_known_symbol(const struct module *module, struct symbolization *symbolization)
{
    FOR_EACH (item, &module->matched) {
        const struct symbolization *known = *item;
        if (symbolization->lookup_pc - known->symbol->st_value < known->symbol->st_size &&
            is_better_symbol(known->symbol, known->symbol_name, symbolization)) {
            symbolization->symbol = known->symbol;
            symbolization->symbol_name = known->symbol_name;
        }
    }
    return symbolization->symbol;
}

static void resolve_module(struct module *module, bool with_lines)
{
    SCOPED_ARENA(scratch);
    symbolization_list symbolizations = {0};
    FOR_EACH (cached, &module->pending_pcs) {
        for (size_t i = 0; i < COUNT_OF((*cached)->symbolizations); i++) {
            if (is_pending(&(*cached)->symbolizations[i]) &&
                !match_known_symbol(module, &(*cached)->symbolizations[i]))
                *LIST_PUSH(&scratch, &symbolizations) = &(*cached)->symbolizations[i];
        }
    }
    LIST_SORT(&symbolizations, compare_lookup_pcs);
    if (module->file.elf && symbolizations.count) {
        match_symbols(module->exported, &symbolizations);
        match_symbols(static_symbols(module), &symbolizations);
    }
    FOR_EACH (symbolization, &symbolizations) {
        if ((*symbolization)->symbol && (symbolization == symbolizations.items ||
                                         symbolization[0]->symbol != symbolization[-1]->symbol))
            *LIST_PUSH(&module->arena, &module->matched) = *symbolization;
    }
    FOR_EACH (cached, &module->pending_pcs) {
        for (size_t i = 0; i < COUNT_OF((*cached)->symbolizations); i++) {
            if (is_pending(&(*cached)->symbolizations[i]))
                make_frames(module, *cached, &(*cached)->symbolizations[i], with_lines);
        }
    }
    module->pending_pcs.count = 0;
}

void symbolize_resolve(struct modules *modules, bool with_lines)
{
    modules->jit.up_to_date = false;
    FOR_EACH (module, &modules->all) {
        if ((*module)->pending_pcs.count)
            resolve_module(*module, with_lines);
    }
}

size_t symbolize_result(const struct native_frame *native_frame, const struct frame **frames)
{
    *frames = native_frame->generated_frame;
    if (!native_frame->module || native_frame->generated)
        return native_frame->generated ? 1 : 0;
    const struct symbolization *symbolization =
        &module_pc_cache_entry(native_frame->module, native_frame->pc)
             ->symbolizations[native_frame->interrupted];
    *frames = symbolization->frames.items;
    return symbolization->frames.count;
}
