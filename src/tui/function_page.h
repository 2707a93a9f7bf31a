/* The state of the Functions page: all functions in order, or the callers and callees of one. */
#ifndef LWPSTACK_TUI_FUNCTION_PAGE_H
#define LWPSTACK_TUI_FUNCTION_PAGE_H

#include "keys.h"
#include "lwpstack/present.h"
#include "lwpstack/profile.h"

enum function_order {
    FUNCTIONS_BY_OWN,
    FUNCTIONS_BY_TOTAL,
    FUNCTIONS_BY_NAME,
    FUNCTION_ORDERS,
};

struct function_row {
    struct function_total tally;
    enum function_role {
        ROLE_LISTED,
        ROLE_CALLER,
        ROLE_OPENED,
        ROLE_CALLEE,
    } role;
};

/* A zeroed one is empty. */
struct function_page {
    struct sorting sorting;
    struct rect area;

    /* These outlast an outline, so they are copies, in `marks`. NULL is none. */
    struct stack_table marks;
    const struct frame *selected;
    enum function_role selected_role;
    const struct stack *opened; /* the function whose calls are shown, on those opened before it */

    struct arena arena;
    LIST(struct function_row) rows;
    size_t at, top;
};

/* The rows borrow from `call_tree`. */
void function_page_fill(struct function_page *list, const struct call_tree *call_tree,
                        const struct view *view, const char *filter);
void function_page_place(struct function_page *list, struct rect page);
/* True if the list must be filled again. */
bool function_page_press(struct function_page *list, const struct press *press);
/* Goes back from an opened function. False if there is none. */
bool function_page_back(struct function_page *list);
void function_page_clear(struct function_page *list);

#endif
