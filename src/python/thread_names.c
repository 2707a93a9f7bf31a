/* Reads the names and idents of the threading module's Thread objects. */
#include <stdlib.h>

#include "interpreter.h"

const char *thread_names_read(struct object thread)
{
    bool is_python3 = thread.interpreter->layout.has_unicode;
    const char *text =
        object_as_text(object_attribute(thread, is_python3 ? "_name" : "_Thread__name"));
    /* The threading module makes up such a name for a thread that it did not start. */
    return text && !text_starts_with(text, "Dummy-") ? text : NULL;
}

static int compare_thread_pointers(const void *a, const void *b)
{
    return compare_u64(((const struct python_thread_name *)a)->thread_pointer,
                       ((const struct python_thread_name *)b)->thread_pointer);
}

/* The dict threading._active, which maps idents to Thread objects. The address of the main
 * interpreter's is cached. */
static struct object find_threading_active(struct interpreter *interpreter, remote_addr interp)
{
    bool is_main = interp == interpreter->interps.items[interpreter->interps.count - 1];
    struct object cached = object_at(interpreter, is_main ? interpreter->threading_active : 0);
    if (object_is_builtin(cached, "dict"))
        return cached;
    struct object found = imports_global_in(object_at(interpreter, interp), "threading", "_active");
    if (is_main)
        interpreter->threading_active = found.address;
    return found;
}

void python_name_threads(struct interpreter *interpreter, struct python_thread_name *names,
                         size_t count, struct arena *arena)
{
    LIST(struct python_thread_name) list = {names, count, count};
    LIST_SORT(&list, compare_thread_pointers);
    side_read_begin(interpreter, arena);
    if (!interpreter->interps.count)
        interpreter->threading_active = 0;
    /* The main interpreter's names take precedence, because a subinterpreter regards whichever
     * thread it starts in as its main thread. */
    for (size_t i = interpreter->interps.count; count && i-- > 0;) {
        struct container_iter iter =
            container_iter_dict(find_threading_active(interpreter, interpreter->interps.items[i]));
        while (container_next(&iter)) {
            /* The hash of an ident is the ident itself, and is the first word of its entry. So only
             * the keys whose hash matches need to be read. */
            int64_t entry_offset = (int64_t)((iter.next_index - 1) * iter.entry_size);
            struct python_thread_name key = {.thread_pointer =
                                                 object_pointer(&iter.entries, entry_offset)};
            struct python_thread_name *name =
                bsearch(&key, names, count, sizeof(key), compare_thread_pointers);
            if (name && !name->name && object_as_uint(iter.key) == key.thread_pointer)
                name->name = thread_names_read(iter.value);
        }
    }
    python_end_read(interpreter);
}

remote_addr python_thread_ident(struct interpreter *interpreter, remote_addr thread)
{
    return object_as_uint(
        object_attribute(object_at(interpreter, thread),
                         interpreter->layout.has_unicode ? "_ident" : "_Thread__ident"));
}

address_list python_non_daemon_threads(struct interpreter *interpreter)
{
    address_list idents = {0};
    if (!interpreter->interps.count)
        return idents;
    struct container_iter iter = container_iter_dict(find_threading_active(
        interpreter, interpreter->interps.items[interpreter->interps.count - 1]));
    while (container_next(&iter)) {
        struct object daemonic = object_attribute(iter.value, "_daemonic");
        if (object_is_builtin(daemonic, "bool") && !object_as_uint(daemonic))
            *LIST_PUSH(interpreter->read_arena, &idents) = object_as_uint(iter.key);
    }
    return idents;
}
