/* Finds the variables of an interpreter that has no symbols at all, by their contents. A stripped
 * executable is like that if it links Python in and loads no extension modules. */
#include <string.h>

#include "interpreter.h"

/* The size of Py_GetVersion's buffer, which ends with the compiler in square brackets. */
#define VERSION_BUFFER_SIZE 250
#define MAX_INTERPS 1000
/* In every type object, tp_name is two words after ob_type. That is word 1 of the object, or word 3
 * if the object's header is larger, as in a free-threaded build. */
#define NAME_AFTER_TYPE 2
static const size_t type_indexes[] = {1, 3};

static const remote_addr *words_of(const struct region *data)
{
    return (const remote_addr *)data->bytes;
}

static remote_addr address_of(const struct region *data, size_t index)
{
    return data->start + index * sizeof(remote_addr);
}

/* Returns the address of the type object with this name whose ob_type is its word `type_index`, and
 * points to `metatype`, or with a `metatype` of 0 to the object itself. */
static remote_addr find_type(struct target *target, const region_list *copies, size_t type_index,
                             remote_addr metatype, const char *name)
{
    FOR_EACH (data, copies) {
        const remote_addr *words = words_of(data);
        for (size_t i = type_index; i + NAME_AFTER_TYPE < data->size / sizeof(*words); i++) {
            remote_addr object = address_of(data, i - type_index);
            char text[16] = "";
            if (words[i] == (metatype ?: object) &&
                target_read(target, words[i + NAME_AFTER_TYPE], text, strlen(name) + 1) &&
                text_equal(text, name))
                return object;
        }
    }
    return 0;
}

bool data_search_types(struct target *target, struct module *module, remote_addr *symbols)
{
    SCOPED_ARENA(scratch);
    region_list copies = module_copy_data(module, false, &scratch);
    for (size_t i = 0; i < COUNT_OF(type_indexes); i++) {
        remote_addr type = find_type(target, &copies, type_indexes[i], 0, "type");
        if (!type)
            continue;
        symbols[SYMBOL_TYPE_TYPE] = type;
        symbols[SYMBOL_CODE_TYPE] = find_type(target, &copies, type_indexes[i], type, "code");
        symbols[SYMBOL_FRAME_TYPE] = find_type(target, &copies, type_indexes[i], type, "frame");
        return symbols[SYMBOL_CODE_TYPE] && symbols[SYMBOL_FRAME_TYPE];
    }
    return false;
}

const char *data_search_version(struct interpreter *interpreter, struct arena *arena)
{
    region_list copies = module_copy_data(interpreter->module, true, arena);
    const char *version = NULL;
    FOR_EACH (data, &copies) {
        for (size_t at = 0; at + VERSION_BUFFER_SIZE <= data->size; at += sizeof(remote_addr)) {
            const char *text = (const char *)data->bytes + at;
            if (!memcmp(text, DEBUG_OFFSETS_COOKIE, strlen(DEBUG_OFFSETS_COOKIE)))
                interpreter->symbols[SYMBOL_RUNTIME] = data->start + at;
            if (!version && text[1] == '.' && memchr(text, 0, VERSION_BUFFER_SIZE) &&
                python_version_length(text) && strchr(text, '(') && text_ends_with(text, "]"))
                version = text;
        }
    }
    return version;
}

/* An interp is known by its first thread state, which points back to it, and by its modules. */
static bool is_interp(struct object interp)
{
    const struct layout *layout = &interp.interpreter->layout;
    if (!address_may_be_object(interp.address))
        return false;
    struct object state = object_follow(&interp, layout->interp_threads);
    return address_may_be_object(state.address) &&
           object_pointer(&state, layout->thread_interp) == interp.address &&
           object_is_builtin(object_follow(&interp, layout->interp_modules), "dict");
}

/* Returns the length of the list of interps that begins at `address`, and sets `*last`. A list that
 * has anything else in it counts as empty, since one of pymalloc's pools can pass for an interp. */
static size_t count_interps(struct interpreter *interpreter, remote_addr address, remote_addr *last)
{
    size_t count = 0;
    struct object interp = object_at(interpreter, address);
    for (; count < MAX_INTERPS && is_interp(interp); count++) {
        *last = interp.address;
        interp = object_follow(&interp, interpreter->layout.interp_next);
    }
    return interp.address ? 0 : count;
}

/* Several variables point to the main interp, which is the last of the list. In _PyRuntime, one of
 * them follows the list's head. In older versions, the head is the one with the longest list. */
remote_addr data_search_interp_list(struct interpreter *interpreter)
{
    SCOPED_ARENA(scratch);
    region_list copies = module_copy_data(interpreter->module, true, &scratch);
    bool in_runtime = interpreter->layout.gil >= GIL_IN_RUNTIME;
    remote_addr head = 0;
    size_t longest = 0;
    side_read_begin(interpreter, &scratch);
    FOR_EACH (data, &copies) {
        const remote_addr *words = words_of(data);
        for (size_t i = 0; i + 1 < data->size / sizeof(*words); i++) {
            const struct mapping *mapping =
                words[i] ? target_mapping_at(interpreter->target, words[i]) : NULL;
            /* The heap can have grown since the mappings were read. */
            if (!words[i] || (mapping && mapping->executable))
                continue;
            remote_addr last = 0;
            size_t count = count_interps(interpreter, words[i], &last);
            if (count > longest && (!in_runtime || words[i + 1] == last)) {
                longest = count;
                head = address_of(data, i);
            }
        }
    }
    python_end_read(interpreter);
    return head;
}
