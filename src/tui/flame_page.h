/* The state of the Flame page: a flame graph with its root on top, laid out in the terminal's
 * columns and rows. This module handles the page's keys, and paint_profile.c draws it.
 *
 * The page owns its memory until flame_page_clear. Its boxes point into the call tree that it was
 * filled from, so it must be filled again once that tree is freed. */
#ifndef LWPSTACK_TUI_FLAME_PAGE_H
#define LWPSTACK_TUI_FLAME_PAGE_H

#include "lwpstack/present.h"
#include "lwpstack/profile.h"
#include "page_helpers.h"

/* One box of the graph. The box with a NULL `stack` is the root, which stands for all stacks. */
struct flame_box {
    const struct stack *stack;
    int64_t time, start; /* `start` is the position of the left edge, measured in time */
    int x, width;        /* in columns, from the left edge of the page's area */
    size_t row;
    size_t parent; /* the index of the caller's box */
    bool is_guessed;
    bool matches; /* the box's own frame matches the filter */
};

/* A zeroed page is empty. */
struct flame_page {
    struct rect area;

    /* The zoom and the selection outlive each call tree, so their stacks are copies, interned in
     * `copies`. NULL stands for the root. */
    struct stack_table copies;
    const struct stack *zoom, *selected;
    bool is_steered; /* the user has moved the selection, which until then goes to own code */
    stack_list zoom_history; /* the earlier values of `zoom`, oldest first */

    struct arena arena;
    LIST(struct flame_box) boxes; /* by row, then from the left; item 0 is the zoomed stack */
    /* The index of the selected box, the first row on the screen, and the number of rows. */
    size_t cursor, top, rows;
    int64_t matched; /* the time in stacks that match the filter */
};

/* Rebuilds the boxes, which borrow from `call_tree`. A change of width needs this call too. */
void flame_page_fill(struct flame_page *page, const struct call_tree *call_tree,
                     const struct view *view, const char *filter);
/* Places the page in `body`, whose first line is kept for describing the selected box. */
void flame_page_resize(struct flame_page *page, struct rect body);
/* Returns true if the page must be filled again. */
bool flame_page_handle_key(struct flame_page *page, const struct key_press *press);
/* Undoes the last zoom, after which the page must be filled again. Returns false if there is no
 * zoom to undo. */
bool flame_page_back(struct flame_page *page);
void flame_page_clear(struct flame_page *page);

#endif
