#include "layout.h"

#include <string.h>

/* No offset in an interpreter's state is larger. */
#define LARGEST_OFFSET (1 << 20)

#define AT(field, at)                                                                              \
    {                                                                                              \
        offsetof(struct layout, field), at                                                         \
    }

static const struct layout layouts[] = {
#include "layouts_x86_64.inc"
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

const char *layout_list(struct arena *arena)
{
    const char *list = "";
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const struct layout *row = &layouts[i];
        bool follows = layout_find(row->major, row->minor - 1, row->free_threaded);
        if (!follows || !layout_find(row->major, row->minor + 1, row->free_threaded))
            list = arena_printf(arena, "%s%s%d.%d%s", list,
                                follows ? " to "
                                : i     ? ", "
                                        : "",
                                row->major, row->minor, row->free_threaded ? "t" : "");
    }
    return list;
}

bool layout_adopt_published(struct layout *layout, struct reader runtime)
{
    struct layout adopted = *layout;
    for (const struct published *item = layout->published; item->at; item++) {
        uint64_t value = reader_uint_at(&runtime, item->at, sizeof(value));
        if (runtime.failed || value > LARGEST_OFFSET)
            return false;
        memcpy((char *)&adopted + item->field, &(int){(int)value}, sizeof(int));
    }
    /* Extension modules are compiled against these, so no patch release moves them. */
    if (adopted.object_type != layout->object_type || adopted.code_name != layout->code_name)
        return false;
    *layout = adopted;
    return true;
}
