/* Symbol lookup, from addresses to frames. No index is built: for the few hundred addresses of a
 * dump, one pass over a symbol table is much cheaper. */
#include <stdlib.h>
#include <string.h>

#include "module.h"

/* A filter has a flag for each granule of addresses, modulo its size. */
#define FILTER_SIZE 8192
#define FILTER_GRANULE 4096

typedef LIST(struct symbolization *) symbolization_list;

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
    /* A symbol no larger than a granule can cover a pc only if it starts in the granule of that pc,
     * or in the one before. That rules out nearly all symbols, with no search. */
    bool filter[FILTER_SIZE] = {0};
    FOR_EACH (symbolization, symbolizations) {
        uint64_t granule = (*symbolization)->lookup_pc / FILTER_GRANULE;
        filter[granule % FILTER_SIZE] = filter[(granule - 1) % FILTER_SIZE] = true;
    }
    FOR_EACH (symbol, &table) {
        if (symbol->st_size <= FILTER_GRANULE &&
            !filter[symbol->st_value / FILTER_GRANULE % FILTER_SIZE])
            continue;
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
                        struct symbolization *symbolization)
{
    SCOPED_ARENA(scratch);
    struct module_file *file = module->shared;
    source_location_list locations = {0};
    if (symbolization->requested > DETAIL_NAMES && file->elf.elf &&
        cached->kind != PC_SIGNAL_RETURN)
        locations =
            source_find(module, symbolization->lookup_pc, symbolization->requested, &scratch);
    if (!locations.count)
        LIST_PUSH(&scratch, &locations);
    struct frame *frames = arena_alloc(&file->arena, locations.count * sizeof(*frames));
    for (size_t i = 0; i < locations.count; i++) {
        const struct source_location *location = &locations.items[i];
        struct frame *frame = &frames[i];
        *frame = (struct frame){
            .kind = FRAME_NATIVE,
            .module = file->path,
            .build_id = file->build_id,
            .offset = cached->offset,
            .inlined = i + 1 < locations.count,
        };
        if (location->file && location->line > 0) {
            frame->file = location->file;
            frame->line = location->line;
        }
        const char *name = frame->inlined ? NULL : symbolization->symbol_name;
        if (cached->kind == PC_SIGNAL_RETURN)
            frame->function = frame->full_function = "<signal handler called>";
        else
            demangle_into(frame, name ?: location->function, &file->arena);
        cython_map_line(module, location, frame);
    }
    /* A name from a method table is kept. */
    struct frame *own = &frames[locations.count - 1];
    if (symbolization->looked_for_method && !own->function)
        own->function = own->full_function =
            symbolization->frames.items[symbolization->frames.count - 1].function;
    symbolization->frames.items = frames;
    symbolization->frames.count = locations.count;
    symbolization->resolved = symbolization->requested;
}

void symbolize_request(struct modules *modules, struct native_frame *frame,
                       enum symbol_detail detail)
{
    struct module *module = frame->module;
    if (frame->generated)
        frame->generated_frame = jit_symbolize(&modules->jit, modules, frame);
    if (!module || frame->generated)
        return;
    struct pc_cache_entry *cached = module_pc_cache_entry(module, frame->pc);
    struct symbolization *symbolization = &cached->symbolizations[frame->interrupted];
    if (symbolization->requested >= detail)
        return;
    /* makecontext puts a coroutine's root on the stack as a return address, but no call precedes
     * it. */
    bool exact = frame->interrupted || cached->kind == PC_COROUTINE_ROOT;
    symbolization->requested = detail;
    symbolization->lookup_pc = pc_for_lookup(cached->offset, exact);
    *LIST_PUSH(&module->shared->arena, &module->shared->pending_pcs) = cached;
}

static int compare_lookup_pcs(const void *a, const void *b)
{
    return compare_u64((*(struct symbolization *const *)a)->lookup_pc,
                       (*(struct symbolization *const *)b)->lookup_pc);
}

static bool is_pending(const struct symbolization *symbolization)
{
    return symbolization->requested > symbolization->resolved;
}

/* Tries the symbols that matched earlier. A sampler keeps meeting new addresses in the same
 * functions, and those need no pass over the symbol tables. */
static bool match_known_symbol(const struct module *module, struct symbolization *symbolization)
{
    FOR_EACH (item, &module->shared->matched) {
        const struct symbolization *known = *item;
        if (symbolization->lookup_pc - known->symbol->st_value < known->symbol->st_size &&
            is_better_symbol(known->symbol, known->symbol_name, symbolization)) {
            symbolization->symbol = known->symbol;
            symbolization->symbol_name = known->symbol_name;
        }
    }
    return symbolization->symbol;
}

static void resolve_module(struct module *module)
{
    SCOPED_ARENA(scratch);
    symbolization_list symbolizations = {0};
    FOR_EACH (cached, &module->shared->pending_pcs) {
        for (size_t i = 0; i < COUNT_OF((*cached)->symbolizations); i++) {
            if (is_pending(&(*cached)->symbolizations[i]) &&
                !(*cached)->symbolizations[i].resolved &&
                !match_known_symbol(module, &(*cached)->symbolizations[i]))
                *LIST_PUSH(&scratch, &symbolizations) = &(*cached)->symbolizations[i];
        }
    }
    LIST_SORT(&symbolizations, compare_lookup_pcs);
    if (module->file.elf && symbolizations.count) {
        match_symbols(module->exported, &symbolizations);
        match_symbols(module_static_symbols(module), &symbolizations);
    }
    FOR_EACH (symbolization, &symbolizations) {
        if ((*symbolization)->symbol && (symbolization == symbolizations.items ||
                                         symbolization[0]->symbol != symbolization[-1]->symbol))
            *LIST_PUSH(&module->shared->arena, &module->shared->matched) = *symbolization;
    }
    FOR_EACH (cached, &module->shared->pending_pcs) {
        for (size_t i = 0; i < COUNT_OF((*cached)->symbolizations); i++) {
            if (is_pending(&(*cached)->symbolizations[i]))
                make_frames(module, *cached, &(*cached)->symbolizations[i]);
        }
    }
    module->shared->pending_pcs.count = 0;
}

void symbolize_resolve(struct modules *modules)
{
    modules->jit.up_to_date = false;
    FOR_EACH (module, &modules->all) {
        if ((*module)->shared && (*module)->shared->pending_pcs.count)
            resolve_module(*module);
    }
}

size_t symbolize_result(const struct native_frame *native_frame, const struct frame **frames)
{
    static const struct frame unknown = {
        .kind = FRAME_NATIVE, .function = UNKNOWN_CALLER, .full_function = UNKNOWN_CALLER};
    *frames = native_frame->is_unknown ? &unknown : native_frame->generated_frame;
    if (!native_frame->module || native_frame->generated)
        return native_frame->generated || native_frame->is_unknown ? 1 : 0;
    const struct symbolization *symbolization =
        &module_pc_cache_entry(native_frame->module, native_frame->pc)
             ->symbolizations[native_frame->interrupted];
    *frames = symbolization->frames.items;
    return symbolization->frames.count;
}
