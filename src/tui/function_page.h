/* The state of the Functions page: all functions in order, or the callers and callees of one. */
#ifndef LWPSTACK_TUI_FUNCTION_PAGE_H
#define LWPSTACK_TUI_FUNCTION_PAGE_H

#include "keys.h"
#include "lwpstack/present.h"
#include "lwpstack/profile.h"

enum function_order {
    FUNCTIONS_BY_SELF,
    FUNCTIONS_BY_TOTAL,
    FUNCTIONS_BY_NAME,
    FUNCTION_ORDER_COUNT,
};

struct function_row {
    struct function_total totals;
    enum function_role {
        ROLE_LISTED,
        ROLE_CALLER,
        ROLE_OPENED,
        ROLE_CALLEE,
    } role;
};

/* A zeroed one is empty. */
struct function_page {
    struct sort_state sorting;
    struct rect area;

    /* These outlast an outline, so they are copies, in `copies`. NULL is none. */
    struct stack_table copies;
    const struct frame *selected;
    enum function_role selected_role;
    const struct stack *opened; /* the function whose calls are shown, on those opened before it */

    struct arena arena;
    LIST(struct function_row) rows;
    size_t cursor, top;
};

/* The rows borrow from `call_tree`. */
void function_page_fill(struct function_page *page, const struct call_tree *call_tree,
                        const struct view *view, const char *filter);
void function_page_resize(struct function_page *page, struct rect body);
/* True if the list must be filled again. */
bool function_page_handle_key(struct function_page *page, const struct key_press *press);
/* Goes back from an opened function. False if there is none. */
bool function_page_back(struct function_page *page);
void function_page_clear(struct function_page *page);

#endif
