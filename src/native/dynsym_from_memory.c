/* Reads a module's exported symbols from its image in memory, through PT_DYNAMIC. This serves when
 * no .dynsym section can be read, as when the file is gone. */
#include "module.h"

#define MAX_DYNAMIC_ENTRIES 1000

struct dynamic_tables {
    remote_addr symtab, strtab, hash, gnu_hash;
    uint64_t strtab_size;
};

static struct dynamic_tables read_dynamic(struct module *module)
{
    struct dynamic_tables dynamic = {0};
    const Elf64_Phdr *segment = elf_file_segment(&module->file, PT_DYNAMIC);
    Elf64_Dyn entry;
    for (size_t i = 0; segment && i < MAX_DYNAMIC_ENTRIES; i++) {
        if (!target_read(module->modules->target,
                         module->bias + segment->p_vaddr + i * sizeof(entry), &entry,
                         sizeof(entry)) ||
            entry.d_tag == DT_NULL)
            break;
        /* glibc's loader adds the load bias to these entries in place, and musl's does not. */
        remote_addr address = entry.d_un.d_ptr;
        if (address < module->bias)
            address += module->bias;
        if (entry.d_tag == DT_SYMTAB)
            dynamic.symtab = address;
        else if (entry.d_tag == DT_STRTAB)
            dynamic.strtab = address;
        else if (entry.d_tag == DT_STRSZ)
            dynamic.strtab_size = entry.d_un.d_val;
        else if (entry.d_tag == DT_HASH)
            dynamic.hash = address;
        else if (entry.d_tag == DT_GNU_HASH)
            dynamic.gnu_hash = address;
    }
    return dynamic;
}

static void *copy_from_target(struct module *module, remote_addr from, uint64_t size,
                              struct arena *arena)
{
    if (!from || !size || size > MODULE_COPY_MAX_BYTES)
        return NULL;
    void *copy = arena_reserve(arena, size);
    return target_read(module->modules->target, from, copy, size) ? copy : NULL;
}

/* Only a hash table tells how many symbols there are. In DT_GNU_HASH, the last symbol is at the end
 * of the chain that starts highest, and the low bit of a chain word marks the end of a chain. */
static uint64_t count_symbols(struct module *module, const struct dynamic_tables *dynamic)
{
    SCOPED_ARENA(scratch);
    struct {
        uint32_t bucket_count, symoffset, bloom_size, bloom_shift;
    } *header =
        copy_from_target(module, dynamic->hash ?: dynamic->gnu_hash, sizeof(*header), &scratch);
    if (!header)
        return 0;
    if (dynamic->hash)
        return header->symoffset; /* in DT_HASH, the second word is the count */
    remote_addr table = dynamic->gnu_hash + sizeof(*header) + header->bloom_size * sizeof(uint64_t);
    const uint32_t *buckets =
        copy_from_target(module, table, header->bucket_count * sizeof(uint32_t), &scratch);
    uint64_t last = 0;
    for (size_t i = 0; buckets && i < header->bucket_count; i++)
        last = max_u64(last, buckets[i]);
    for (uint32_t chain_word;
         last >= header->symoffset && last * sizeof(Elf64_Sym) < MODULE_COPY_MAX_BYTES; last++) {
        remote_addr at =
            table + (header->bucket_count + last - header->symoffset) * sizeof(chain_word);
        if (!target_read(module->modules->target, at, &chain_word, sizeof(chain_word)) ||
            chain_word & 1)
            break;
    }
    return last + 1;
}

struct symbol_table dynsym_from_memory(struct module *module)
{
    struct dynamic_tables dynamic = read_dynamic(module);
    uint64_t count = count_symbols(module, &dynamic);
    struct symbol_table table = {
        .items = copy_from_target(module, dynamic.symtab, count * sizeof(Elf64_Sym),
                                  &module->shared->arena),
        .count = count,
        .strtab =
            copy_from_target(module, dynamic.strtab, dynamic.strtab_size, &module->shared->arena),
        .strtab_size = dynamic.strtab_size,
    };
    if (!table.items || !table.strtab || table.strtab[table.strtab_size - 1] != '\0')
        return (struct symbol_table){0};
    return table;
}
