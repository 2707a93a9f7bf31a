/* The names that the threading module gives to threads. */
#include <stdlib.h>

#include "interpreter.h"

static const char *read_name(struct object thread)
{
    bool is_three = thread.interpreter->layout.has_unicode;
    struct object name =
        items_find(items_of_attributes(thread), is_three ? "_name" : "_Thread__name");
    uint64_t flags = object_flags(name);
    name.failed |= !(flags & (TYPE_IS_TEXT | TYPE_IS_BYTES));
    const char *text = object_text(&name, flags & TYPE_IS_BYTES);
    /* That is what the module calls a thread that it did not start. */
    return text && !text_starts_with(text, "Dummy-") ? text : NULL;
}

static int compare_names(const void *a, const void *b)
{
    return compare_u64(((const struct python_thread_name *)a)->thread_pointer,
                       ((const struct python_thread_name *)b)->thread_pointer);
}

static struct object find_threads(struct interpreter *interpreter, remote_addr interp)
{
    bool is_main = interp == interpreter->interps.items[interpreter->interps.count - 1];
    struct object known = object_at(interpreter, is_main ? interpreter->named_threads : 0);
    if (object_is(known, "dict"))
        return known;
    struct object found = module_global(object_at(interpreter, interp), "threading", "_active");
    if (is_main)
        interpreter->named_threads = found.address;
    return found;
}

void python_name_threads(struct interpreter *interpreter, struct python_thread_name *names,
                         size_t count, struct arena *arena)
{
    LIST(struct python_thread_name) wanted = {names, count, count};
    LIST_SORT(&wanted, compare_names);
    aside_begin(interpreter, arena);
    if (!interpreter->interps.count)
        interpreter->named_threads = 0;
    /* The main interpreter first: another takes whichever thread it starts in for its main one. */
    for (size_t i = interpreter->interps.count; count && i-- > 0;) {
        struct items items =
            items_of_dict(find_threads(interpreter, interpreter->interps.items[i]));
        while (items_next(&items)) {
            /* An ID is its own hash, which spares reading each key. */
            struct python_thread_name key = {
                object_pointer(&items.entries, (int64_t)((items.at - 1) * items.entry_size)), 0, 0};
            struct python_thread_name *name =
                bsearch(&key, names, count, sizeof(key), compare_names);
            if (name && !name->name && integer_as_pointer(items.key) == key.thread_pointer)
                name->name = read_name(items.value);
        }
    }
    aside_end(interpreter);
}

remote_addr python_thread_ident(struct interpreter *interpreter, remote_addr thread)
{
    return integer_as_pointer(
        items_find(items_of_attributes(object_at(interpreter, thread)),
                   interpreter->layout.has_unicode ? "_ident" : "_Thread__ident"));
}
