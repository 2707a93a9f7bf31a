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
struct flame {
    struct rect area;

    /* These outlast an outline, so they are copies, in `marks`. */
    struct stack_table marks;
    const struct stack *zoom, *selected;
    stack_list zooms; /* those before it */

    struct arena arena;
    LIST(struct flame_box) boxes; /* by row, then from the left; the first is the zoomed one */
    size_t at, top, rows;
    int64_t matched; /* the time in stacks that match the filter */
};

/* The boxes borrow from `call_tree`. This must follow a change of width too. */
void flame_fill(struct flame *flame, const struct call_tree *call_tree, const struct view *view,
                const char *filter);
/* The line above the area describes the selected box. */
void flame_place(struct flame *flame, struct rect page);
/* True if it must be filled again. */
bool flame_press(struct flame *flame, const struct press *press);
/* Undoes the last zoom. False if there is none. */
bool flame_back(struct flame *flame);
void flame_clear(struct flame *flame);

#endif
