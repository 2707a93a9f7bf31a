/* Finds a module's symbols by their names, and names its variables. symbols.c names its code. */
#include <inttypes.h>
#include <string.h>

#include "module.h"

/* Up to this many static functions may come from the C start-up files alone. */
#define STARTUP_MAX_STATICS 20

struct symbol_table module_static_symbols(struct module *module)
{
    struct symbol_table table = elf_file_symbols(&module->file, SHT_SYMTAB);
    if (!table.count && debug_file_find(module))
        table = elf_file_symbols(&module->shared->debug, SHT_SYMTAB);
    if (!table.count && debug_file_find_mini(module))
        table = elf_file_symbols(&module->shared->mini_debug, SHT_SYMTAB);
    return table;
}

bool module_has_static_symbols(struct module *module)
{
    /* `strip -x` leaves a .symtab but removes the static functions, so they are counted. */
    struct symbol_table table =
        module_open(module) ? module_static_symbols(module) : module->exported;
    size_t statics = 0;
    FOR_EACH (symbol, &table) {
        if (symbol->st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC) &&
            ++statics > STARTUP_MAX_STATICS)
            return true;
    }
    return false;
}

/* Most symbols are ruled out by a filter of the first three bytes of the names. */
static uint8_t prefix_hash(const char *name)
{
    const uint8_t *bytes = (const uint8_t *)name;
    return bytes[0] && bytes[1] ? (uint8_t)(bytes[0] * 7 + bytes[1] * 31 + bytes[2] * 3) : 0;
}

static void find_by_scan(const struct module *module, const struct symbol_table *table,
                         const char *const *names, size_t count, remote_addr *addresses)
{
    bool wanted[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < count; i++)
        wanted[prefix_hash(names[i])] |= !addresses[i];
    FOR_EACH (symbol, table) {
        if (symbol->st_shndx == SHN_UNDEF)
            continue;
        const char *name = symbol_table_name(table, symbol);
        for (size_t i = 0; wanted[prefix_hash(name)] && i < count; i++) {
            if (!addresses[i] && strcmp(name, names[i]) == 0)
                addresses[i] = module->bias + symbol->st_value;
        }
    }
}

/* .gnu.hash has four words, a Bloom filter, the index of the first symbol of each bucket, and a
 * word for each symbol from `first_hashed` on: its hash, whose low bit marks the end of a bucket.
 */
static remote_addr find_by_hash(const struct module *module, struct reader table, const char *name)
{
    const size_t word = sizeof(uint32_t);
    uint64_t bucket_count = reader_uint(&table, word), first_hashed = reader_uint(&table, word);
    uint64_t buckets = 4 * word + reader_uint(&table, word) * sizeof(Elf64_Xword);
    uint64_t hash = elf_gnu_hash(name), chains = buckets + bucket_count * word;
    uint64_t index =
        bucket_count ? reader_uint_at(&table, buckets + hash % bucket_count * word, word) : 0;
    for (uint64_t chain = 0;
         index && index >= first_hashed && index < module->exported.count && !(chain & 1);
         index++) {
        const Elf64_Sym *symbol = &module->exported.items[index];
        chain = reader_uint_at(&table, chains + (index - first_hashed) * word, word);
        if ((chain | 1) == (hash | 1) && symbol->st_shndx != SHN_UNDEF &&
            strcmp(symbol_table_name(&module->exported, symbol), name) == 0)
            return module->bias + symbol->st_value;
    }
    return 0;
}

void module_find_symbols(struct module *module, const char *const *names, size_t count,
                         bool exported_only, remote_addr *addresses)
{
    memset(addresses, 0, count * sizeof(*addresses));
    if (!module_open(module))
        return;
    const Elf_Data *hashes = elf_rawdata(elf_file_section(&module->file, ".gnu.hash"), NULL);
    if (hashes && hashes->d_buf) {
        for (size_t i = 0; i < count; i++)
            addresses[i] = find_by_hash(module, reader_of(hashes->d_buf, hashes->d_size), names[i]);
    } else {
        find_by_scan(module, &module->exported, names, count, addresses);
    }
    if (!exported_only) {
        struct symbol_table table = module_static_symbols(module);
        find_by_scan(module, &table, names, count, addresses);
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
                       ?: symbolize_variable(module_static_symbols(module), address - module->bias,
                                             size, arena);
    }
    return NULL;
}

struct region module_function_at(struct module *module, remote_addr address)
{
    if (!module_open(module))
        return (struct region){0};
    const struct symbol_table tables[] = {module->exported, module_static_symbols(module)};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        FOR_EACH (symbol, &tables[i]) {
            if (address - module->bias - symbol->st_value < symbol->st_size &&
                ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
                !strstr(symbol_table_name(&tables[i], symbol), ".cold"))
                return (struct region){module->bias + symbol->st_value, symbol->st_size, NULL};
        }
    }
    return (struct region){0};
}
