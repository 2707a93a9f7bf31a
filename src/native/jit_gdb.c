/* Reads gdb's JIT interface. The variable __jit_debug_descriptor heads a linked list of entries,
 * each of which points to an ELF object in the target's memory. */
#include <stdlib.h>
#include <string.h>

#include "module.h"

#define MAX_ENTRIES 1000000
/* The most bytes of objects and names that one update copies. Without a limit, many entries that
 * point to one large object would multiply its size. */
#define UPDATE_MAX_BYTES ((size_t)512 << 20)

/* This struct and jit_code_entry have the layouts that gdb's manual defines. */
struct jit_descriptor {
    uint32_t version, action_flag;
    remote_addr relevant_entry, first_entry;
};

struct jit_code_entry {
    remote_addr next_entry, prev_entry, symfile_addr;
    uint64_t symfile_size;
};

/* The functions of one registered ELF object. */
struct jit_gdb_object {
    struct jit_gdb_object_key {
        remote_addr entry, object;
        uint64_t size;
    } key;
    bool listed; /* the current update has met it in the target's list */
    size_t count;
    struct jit_symbol *functions; /* one allocation, which also holds the names */
    UT_hash_handle hh;
};

static void find_descriptors(struct jit_gdb_list *list, struct modules *modules)
{
    static const char *const name = "__jit_debug_descriptor";
    list->descriptors.count = 0;
    FOR_EACH (module, modules_list(modules)) {
        remote_addr address;
        bool is_executable = *module == modules_find(modules, target_facts(modules->target)->entry);
        /* Numba's llvmlite has LLVM linked into it, and does not export the variable. */
        bool has_llvm = text_starts_with(text_basename(module_path(*module)), "libllvmlite");
        module_find_symbols(*module, &name, 1, !is_executable && !has_llvm, &address);
        if (address)
            *LIST_PUSH(&list->arena, &list->descriptors) = address;
    }
}

/* In a relocatable object, a symbol's value is an offset into its section, and the JIT compiler has
 * put the section's address in sh_addr. */
static jit_symbol_list list_functions(const struct elf_file *file, struct arena *arena)
{
    jit_symbol_list functions = {0};
    struct symbol_table table = elf_file_symbols(file, SHT_SYMTAB);
    FOR_EACH (symbol, &table) {
        const Elf64_Shdr *section = elf64_getshdr(elf_getscn(file->elf, symbol->st_shndx));
        if (!section || !symbol->st_shndx || !symbol->st_size ||
            ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        remote_addr start = symbol->st_value;
        if (elf64_getehdr(file->elf)->e_type == ET_REL)
            start += section->sh_addr;
        *LIST_PUSH(arena, &functions) = (struct jit_symbol){
            .range = {.start = start, .size = symbol->st_size},
            .name = symbol_table_name(&table, symbol),
        };
    }
    return functions;
}

static void read_object(struct jit_gdb_object *object, struct target *target, size_t *budget)
{
    SCOPED_ARENA(scratch);
    struct elf_file file CLEANUP(elf_file_close) = {0};
    size_t size = object->key.size;
    if (size > min_u64(*budget, MODULE_COPY_MAX_BYTES))
        return;
    *budget -= size;
    char *bytes = arena_reserve(&scratch, size);
    if (!target_read(target, object->key.object, bytes, size) ||
        !elf_file_from_memory(&file, bytes, size, ""))
        return;
    jit_symbol_list functions = list_functions(&file, &scratch);
    size_t total = functions.count * sizeof(struct jit_symbol);
    for (size_t i = 0; i < functions.count && total <= *budget; i++)
        total += strnlen(functions.items[i].name, JIT_NAME_MAX_BYTES) + 1;
    if (total > *budget) {
        *budget = 0;
        return;
    }
    *budget -= total;
    object->functions = must_calloc(total + 1);
    char *names = (char *)(object->functions + functions.count);
    FOR_EACH (function, &functions) {
        object->functions[object->count++] = (struct jit_symbol){function->range, names};
        size_t length = strnlen(function->name, JIT_NAME_MAX_BYTES);
        memcpy(names, function->name, length);
        names += length + 1;
    }
}

/* Walks one linked list in the target, reads the objects that are new, and marks all as listed. */
static void mark_listed_objects(struct jit_gdb_list *list, struct target *target,
                                remote_addr first_entry, size_t *budget)
{
    struct jit_code_entry entry;
    for (remote_addr at = first_entry; at && HASH_COUNT(list->objects) < MAX_ENTRIES &&
                                       target_read(target, at, &entry, sizeof(entry));
         at = entry.next_entry) {
        struct jit_gdb_object_key key;
        memset(&key, 0, sizeof(key));
        key.entry = at;
        key.object = entry.symfile_addr;
        key.size = entry.symfile_size;
        struct jit_gdb_object *object;
        HASH_FIND(hh, list->objects, &key, sizeof(key), object);
        if (object && object->listed) /* the list loops, or joins one that was walked */
            return;
        if (!object) {
            object = must_calloc(sizeof(*object));
            object->key = key;
            read_object(object, target, budget);
            HASH_ADD(hh, list->objects, key, sizeof(key), object);
        }
        object->listed = true;
    }
}

/* Frees the objects that are not marked as listed, and clears the mark of the others. */
static void sweep_unlisted_objects(struct jit_gdb_list *list)
{
    struct jit_gdb_object *object = list->objects;
    HASH_CLEAR(hh, list->objects);
    for (struct jit_gdb_object *next; object; object = next) {
        next = object->hh.next;
        if (object->listed) {
            object->listed = false;
            HASH_ADD(hh, list->objects, key, sizeof(object->key), object);
        } else {
            free(object->functions);
            free(object);
        }
    }
}

bool jit_gdb_update(struct jit_gdb_list *list, struct modules *modules)
{
    SCOPED_ARENA(scratch);
    if (!list->searched || list->generation != modules->generation)
        find_descriptors(list, modules);
    list->searched = true;
    list->generation = modules->generation;
    /* A descriptor names the entry that was registered or unregistered last, so the lists are
     * walked only if a descriptor has changed. */
    address_list first_entries = {0};
    uint64_t fingerprint = 0;
    FOR_EACH (address, &list->descriptors) {
        struct jit_descriptor descriptor;
        if (!target_read(modules->target, *address, &descriptor, sizeof(descriptor)) ||
            descriptor.version != 1)
            continue;
        fingerprint =
            ((fingerprint * 31 + descriptor.action_flag) * 31 + descriptor.relevant_entry) * 31 +
            descriptor.first_entry;
        *LIST_PUSH(&scratch, &first_entries) = descriptor.first_entry;
    }
    if (fingerprint == list->fingerprint)
        return false;
    list->fingerprint = fingerprint;
    size_t budget = UPDATE_MAX_BYTES;
    FOR_EACH (first_entry, &first_entries)
        mark_listed_objects(list, modules->target, *first_entry, &budget);
    sweep_unlisted_objects(list);
    return true;
}

const char *jit_gdb_find(const struct jit_gdb_list *list, remote_addr address)
{
    const char *name = NULL;
    for (const struct jit_gdb_object *object = list->objects; object; object = object->hh.next) {
        jit_symbol_list functions = {.items = object->functions, .count = object->count};
        name = jit_symbol_find(&functions, address) ?: name;
    }
    return name;
}

void jit_gdb_clear(struct jit_gdb_list *list)
{
    sweep_unlisted_objects(list);
    arena_clear(&list->arena);
}
