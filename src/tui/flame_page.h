/* The state of the Flame page: boxes in columns and rows, with the root on top. */
#ifndef LWPSTACK_TUI_FLAME_PAGE_H
#define LWPSTACK_TUI_FLAME_PAGE_H

#include "keys.h"
#include "lwpstack/present.h"
#include "lwpstack/profile.h"

/* A NULL stack stands for all of them. */
struct flame_box {
    const struct stack *stack;
    int64_t time, start; /* `start` is the time of all that is to its left */
    int x, width;
    size_t row;
    size_t parent; /* its index */
    bool matches;
};

/* A zeroed one is empty. */
struct flame_page {
    struct rect area;

    /* These outlast an outline, so they are copies, in `copies`. */
    struct stack_table copies;
    const struct stack *zoom, *selected;
    stack_list zoom_history; /* those before it */

    struct arena arena;
    LIST(struct flame_box) boxes; /* by row, then from the left; the first is the zoomed one */
    size_t cursor, top, rows;
    int64_t matched; /* the time in stacks that match the filter */
};

/* The boxes borrow from `call_tree`. This must follow a change of width too. */
void flame_page_fill(struct flame_page *page, const struct call_tree *call_tree,
                     const struct view *view, const char *filter);
/* The line above the area describes the selected box. */
void flame_page_resize(struct flame_page *page, struct rect body);
/* True if it must be filled again. */
bool flame_page_handle_key(struct flame_page *page, const struct key_press *press);
/* Undoes the last zoom. False if there is none. */
bool flame_page_back(struct flame_page *page);
void flame_page_clear(struct flame_page *page);

#endif
