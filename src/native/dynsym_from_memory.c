/* The exported symbols of a module whose file is gone, from its image in memory. */
#include "module.h"

#define MAX_DYNAMIC_ENTRIES 1000

struct dynamic {
    remote_addr symbols, names, hash, gnu_hash;
    uint64_t names_size;
};

static struct dynamic read_dynamic(struct module *module)
{
    struct dynamic dynamic = {0};
    const Elf64_Phdr *segment = elf_file_segment(&module->file, PT_DYNAMIC);
    Elf64_Dyn entry;
    for (size_t i = 0; segment && i < MAX_DYNAMIC_ENTRIES; i++) {
        if (!target_read(module->owner->target, module->bias + segment->p_vaddr + i * sizeof(entry),
                         &entry, sizeof(entry)) ||
            entry.d_tag == DT_NULL)
            break;
        /* glibc adds the bias to these where they stand, and musl does not. */
        remote_addr address =
            entry.d_un.d_ptr + (entry.d_un.d_ptr < module->bias ? module->bias : 0);
        if (entry.d_tag == DT_SYMTAB)
            dynamic.symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            dynamic.names = address;
        else if (entry.d_tag == DT_STRSZ)
            dynamic.names_size = entry.d_un.d_val;
        else if (entry.d_tag == DT_HASH)
            dynamic.hash = address;
        else if (entry.d_tag == DT_GNU_HASH)
            dynamic.gnu_hash = address;
    }
    return dynamic;
}

static void *copy_part(struct module *module, remote_addr from, uint64_t size, struct arena *arena)
{
    if (!from || !size || size > MAX_IMAGE_PART)
        return NULL;
    void *copy = arena_reserve(arena, size);
    return target_read(module->owner->target, from, copy, size) ? copy : NULL;
}

/* Only the hash table says how many there are. In GNU's, the last is at the end of the last chain.
 */
static uint64_t count_symbols(struct module *module, const struct dynamic *dynamic)
{
    SCOPED_ARENA(scratch);
    struct {
        uint32_t buckets, first, filter_words, shift;
    } *header = copy_part(module, dynamic->hash ?: dynamic->gnu_hash, sizeof(*header), &scratch);
    if (!header || dynamic->hash)
        return header ? header->first : 0;
    remote_addr table =
        dynamic->gnu_hash + sizeof(*header) + header->filter_words * sizeof(uint64_t);
    const uint32_t *buckets =
        copy_part(module, table, header->buckets * sizeof(uint32_t), &scratch);
    uint64_t last = 0;
    for (size_t i = 0; buckets && i < header->buckets; i++)
        last = max_u64(last, buckets[i]);
    for (uint32_t link; last >= header->first && last * sizeof(Elf64_Sym) < MAX_IMAGE_PART;
         last++) {
        remote_addr at = table + (header->buckets + last - header->first) * sizeof(link);
        if (!target_read(module->owner->target, at, &link, sizeof(link)) || link & 1)
            break;
    }
    return last + 1;
}

struct symbol_table image_read_symbols(struct module *module)
{
    struct dynamic dynamic = read_dynamic(module);
    uint64_t count = count_symbols(module, &dynamic);
    struct symbol_table table = {
        copy_part(module, dynamic.symbols, count * sizeof(Elf64_Sym), &module->arena), count,
        copy_part(module, dynamic.names, dynamic.names_size, &module->arena), dynamic.names_size};
    return table.items && table.names && !table.names[table.names_size - 1]
               ? table
               : (struct symbol_table){0};
}
