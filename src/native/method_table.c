/* Names the builtins of a stripped interpreter or extension from its method tables. An entry of
 * such a table, a PyMethodDef, is four words of writable data: pointers to a name and to a
 * function, some flags, and a docstring. The copy in the process is read, as only that one is
 * relocated. */
#include <ctype.h>
#include <string.h>

#include "unwinder.h"

#define MAX_NAME_BYTES 64
/* All of Python's METH_* flags together are less than this. */
#define METHOD_FLAGS_LIMIT 0x400

static bool uses_python(const struct module *module)
{
    FOR_EACH (symbol, &module->exported) {
        if (text_starts_with(symbol_table_name(&module->exported, symbol), "PyErr_"))
            return true;
    }
    return false;
}

static void scan_data(struct module *module, const struct region *data)
{
    const remote_addr *words = (const remote_addr *)data->bytes;
    size_t count = data->size / sizeof(*words);
    for (size_t i = 0; i + 3 < count; i++) {
        if (module_code_at(module, words[i + 1]) && words[i + 2] < METHOD_FLAGS_LIMIT && words[i] &&
            (words[i + 2] || words[i + 3]))
            *LIST_PUSH(&module->arena, &module->methods) =
                (struct method_entry){.function = words[i + 1], .name = words[i]};
    }
}

static void find_methods(struct module *module)
{
    SCOPED_ARENA(scratch);
    module->methods_searched = true;
    if (module_has_static_symbols(module) || !(module->has_python || uses_python(module)))
        return;
    region_list copies = module_copy_data(module, false, &scratch);
    FOR_EACH (data, &copies)
        scan_data(module, data);
}

/* Returns NULL unless there is an identifier at `address`, in the module's constant data. */
static const char *read_identifier(struct module *module, remote_addr address)
{
    char text[MAX_NAME_BYTES] = "";
    if (module_segment_at(module, address, false).size)
        target_read_some(module->modules->target, address, text, sizeof(text) - 1);
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length && !text[length] ? arena_strdup(&module->shared->arena, text) : NULL;
}

/* A function with several names, such as acquire, acquire_lock and __enter__, gets the shortest. */
static const char *method_name(struct module *module, remote_addr function)
{
    const char *best = NULL;
    FOR_EACH (method, &module->methods) {
        const char *name =
            method->function == function ? read_identifier(module, method->name) : NULL;
        if (name && (!best || strlen(name) < strlen(best)))
            best = name;
    }
    return best;
}

void symbolize_builtins(struct unwinder *unwinder, const struct native_stack *stack)
{
    FOR_EACH (native, &stack->frames) {
        struct module *module = native->module;
        if (!module || native->generated || (module->methods_searched && !module->methods.count))
            continue;
        struct symbolization *symbolization =
            &module_pc_cache_entry(module, native->pc)->symbolizations[native->interrupted];
        if (symbolization->looked_for_method || symbolization->frames.count != 1 ||
            symbolization->frames.items->function)
            continue;
        symbolization->looked_for_method = true;
        if (!module->methods_searched)
            find_methods(module);
        if (!module->methods.count)
            continue;
        struct region function =
            unwinder_function_at(unwinder, pc_for_lookup(native->pc, native->interrupted));
        struct frame *frame = symbolization->frames.items;
        frame->function = frame->full_function = method_name(module, function.start);
    }
}
