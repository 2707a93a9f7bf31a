/* The state of the Functions page: a sorted list of all functions, or the callers, lines and
 * callees of one function that the user has opened. This module handles the page's keys, and
 * paint_profile.c draws it.
 *
 * The page owns its memory until function_page_clear. Its rows point into the call tree that it was
 * filled from, so it must be filled again once that tree is freed. */
#ifndef LWPSTACK_TUI_FUNCTION_PAGE_H
#define LWPSTACK_TUI_FUNCTION_PAGE_H

#include "lwpstack/present.h"
#include "lwpstack/profile.h"
#include "page_helpers.h"

enum function_order {
    FUNCTIONS_BY_SELF,
    FUNCTIONS_BY_TOTAL,
    FUNCTIONS_BY_NAME,
    FUNCTION_ORDER_COUNT,
};

struct function_row {
    struct function_total totals;
    enum function_role {
        ROLE_LISTED, /* a row of the list of all functions */
        ROLE_CALLER, /* this role and the rest are for an opened function, in display order */
        ROLE_OPENED,
        ROLE_LINE, /* one of its lines */
        ROLE_CALLEE,
    } role;
    const char *source; /* the text of that line, or NULL */
};

/* A zeroed page is empty. */
struct function_page {
    struct sort_state sorting;
    struct rect area;

    /* The selected and the opened functions outlive each call tree, so they are copies, interned in
     * `copies`. NULL means none. */
    struct stack_table copies;
    const struct frame *selected;
    enum function_role selected_role;
    /* The functions that the user has opened, as a stack. The page shows the innermost one, and
     * function_page_back pops it. */
    const struct stack *opened;

    struct arena arena;
    LIST(struct function_row) rows;
    size_t cursor, top; /* the selected row, and the first row on the screen */
};

/* Rebuilds the rows, which borrow from `call_tree`. The filter does not apply to the callers and
 * callees of an opened function. */
void function_page_fill(struct function_page *page, const struct profile *profile,
                        const struct call_tree *call_tree, const struct view *view,
                        const char *filter);
void function_page_resize(struct function_page *page, struct rect body);
/* Returns true if the page must be filled again. */
bool function_page_handle_key(struct function_page *page, const struct key_press *press);
/* Closes the opened function, after which the page must be filled again. Returns false if no
 * function is open. */
bool function_page_back(struct function_page *page);
void function_page_clear(struct function_page *page);

#endif
