/* The table of layouts, with one row for each supported version of CPython. */
#include "layout.h"

#include <string.h>

/* No real offset is larger, not even in PyInterpreterState. */
#define MAX_OFFSET (1 << 20)

/* The generated rows use this macro for an element of `debug_offsets`. */
#define AT(field, position)                                                                        \
    {                                                                                              \
        offsetof(struct layout, field), position                                                   \
    }

static const struct layout layouts[] = {
#ifdef __aarch64__
#include "layouts_aarch64.inc"
#else
#include "layouts_x86_64.inc"
#endif
};

const struct layout *layout_find(int major, int minor, bool free_threaded)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i].major == major && layouts[i].minor == minor &&
            layouts[i].free_threaded == free_threaded)
            return &layouts[i];
    }
    return NULL;
}

const char *layout_supported_versions(struct arena *arena)
{
    const char *list = "";
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const struct layout *row = &layouts[i];
        bool has_previous = layout_find(row->major, row->minor - 1, row->free_threaded);
        bool has_next = layout_find(row->major, row->minor + 1, row->free_threaded);
        if (has_previous && has_next)
            continue;
        const char *separator = "";
        if (has_previous)
            separator = " to ";
        else if (i)
            separator = ", ";
        list = arena_printf(arena, "%s%s%d.%d%s", list, separator, row->major, row->minor,
                            row->free_threaded ? "t" : "");
    }
    return list;
}

bool layout_apply_debug_offsets(struct layout *layout, struct reader runtime)
{
    struct layout updated = *layout;
    for (const struct debug_offset *entry = layout->debug_offsets; entry->position; entry++) {
        uint64_t value = reader_uint_at(&runtime, entry->position, sizeof(value));
        if (runtime.failed || value > MAX_OFFSET)
            return false;
        memcpy((char *)&updated + entry->field, &(int){(int)value}, sizeof(int));
    }
    /* Extension modules are compiled against these two offsets, so no patch release changes them. A
     * difference means that _Py_DebugOffsets was misread. */
    if (updated.object_type != layout->object_type || updated.code_name != layout->code_name)
        return false;
    *layout = updated;
    return true;
}
