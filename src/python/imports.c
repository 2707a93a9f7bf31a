/* Finds the modules that an interpreter has imported, in sys.modules.
 *
 * A large program has thousands, whose names are scattered over its heap, and the search for one
 * that was never imported would read them all. So the lengths of the names are read once, in
 * batches, and a search reads only the names of the right length. */
#include <string.h>

#include "interpreter.h"

#define BATCH_SIZE 256
/* A larger table is corrupt, and is searched without an index. */
#define MAX_INDEXED_SLOTS (1 << 20)

bool imports_is_main_interp(struct object interp)
{
    const address_list *interps = &interp.interpreter->interps;
    return interps->count && interp.address == interps->items[interps->count - 1];
}

static struct object modules_of(struct object interp)
{
    return object_follow(&interp, interp.interpreter->layout.interp_modules);
}

static uint64_t count_modules(struct object modules)
{
    return object_pointer(&modules, modules.interpreter->layout.dict_used);
}

/* Reads the low byte of each key's length, which comes first. */
static void read_name_lengths(struct container_iter iter, uint8_t *lengths)
{
    const struct interpreter *interpreter = iter.entries.interpreter;
    for (size_t count = BATCH_SIZE; count == BATCH_SIZE;) {
        struct remote_read reads[BATCH_SIZE];
        for (count = 0; count < BATCH_SIZE && container_next(&iter); count++)
            reads[count] = (struct remote_read){.from = iter.key.address +
                                                        (uint64_t)interpreter->layout.object_size,
                                                .to = &lengths[iter.next_index - 1],
                                                .size = 1};
        target_read_many(interpreter->target, reads, count);
    }
}

static const uint8_t *name_lengths(struct object modules, const struct container_iter *iter)
{
    struct module_index *index = &modules.interpreter->module_index;
    uint64_t module_count = count_modules(modules);
    if (index->table == iter->entries.address && index->slots == iter->count &&
        index->module_count == module_count)
        return index->name_lengths;
    index->table = 0;
    arena_clear(&index->arena);
    index->name_lengths = arena_alloc(&index->arena, iter->count);
    read_name_lengths(*iter, index->name_lengths);
    /* The table is stored last, so a tracer that is killed above leaves the work to the next. */
    index->slots = iter->count;
    index->module_count = module_count;
    index->table = iter->entries.address;
    return index->name_lengths;
}

static struct object find_module(struct object interp, const char *name)
{
    struct object modules = modules_of(interp);
    struct container_iter iter = container_iter_dict(modules);
    if (!imports_is_main_interp(interp) || iter.entries.failed || iter.count > MAX_INDEXED_SLOTS)
        return container_find(iter, name);
    const uint8_t *lengths = name_lengths(modules, &iter), length = (uint8_t)strlen(name);
    for (uint64_t slot = 0; slot < iter.count; slot++) {
        if (lengths[slot] != length)
            continue;
        struct container_iter one = iter;
        one.next_index = slot;
        one.count = slot + 1;
        struct object module = container_find(one, name);
        if (!module.failed)
            return module;
    }
    return object_at(interp.interpreter, 0);
}

struct object imports_globals_in(struct object interp, const char *module)
{
    struct object found = find_module(interp, module);
    return object_follow(&found, interp.interpreter->layout.object_body);
}

struct object imports_global_in(struct object interp, const char *module, const char *name)
{
    return container_find(container_iter_dict(imports_globals_in(interp, module)), name);
}

struct object imports_globals(struct interpreter *interpreter, const char *module)
{
    if (!interpreter->interps.count)
        return object_at(interpreter, 0);
    struct object interp =
        object_at(interpreter, interpreter->interps.items[interpreter->interps.count - 1]);
    uint64_t module_count = count_modules(modules_of(interp));
    struct imported_module *known = NULL;
    FOR_EACH (imported, &interpreter->imported) {
        if (text_equal(imported->name, module))
            known = imported;
    }
    if (!known)
        known = LIST_PUSH(&interpreter->arena, &interpreter->imported);
    known->name = module;
    if (known->module_count != module_count) {
        known->globals = imports_globals_in(interp, module).address;
        known->module_count = module_count;
    }
    return object_at(interpreter, known->globals);
}

struct object imports_global(struct interpreter *interpreter, const char *module, const char *name)
{
    return container_find(container_iter_dict(imports_globals(interpreter, module)), name);
}
