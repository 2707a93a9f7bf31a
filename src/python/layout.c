#include "layout.h"

static const struct layout layouts[] = {
#include "layouts_x86_64.inc"
};

const struct layout *layout_find(int major, int minor)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i].major == major && layouts[i].minor == minor)
            return &layouts[i];
    }
    return NULL;
}

const char *layout_list(struct arena *arena)
{
    const char *list = "";
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        list = arena_printf(arena, "%s%s%d.%d", list, i ? ", " : "", layouts[i].major,
                            layouts[i].minor);
    return list;
}
