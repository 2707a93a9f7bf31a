/* The state of the Threads page: rows in order, the selected thread, and its stack. */
#ifndef LWPSTACK_TUI_THREAD_PAGE_H
#define LWPSTACK_TUI_THREAD_PAGE_H

#include "keys.h"
#include "lwpstack/format.h"

enum thread_order {
    THREADS_BY_CPU,
    THREADS_BY_GIL,
    THREADS_BY_AGE,
    THREADS_BY_TID,
    THREADS_BY_NAME,
    THREAD_ORDER_COUNT,
};

/* One thread, or several that look the same. */
struct thread_row {
    LIST(const struct thread_stats *) members;
    const struct thread_stats
        *representative;               /* the selected one if it is among them, else the first */
    const char *name, *syscall, *wait; /* what they have in common */
    double cpu, gil;                   /* summed */
    int64_t since;                     /* the latest */
};

/* A zeroed one is empty. */
struct thread_page {
    struct sort_state sorting;
    size_t selected;    /* a track's ID */
    bool user_selected; /* by the user; until then the selection is the first row */
    bool expanded;      /* the stack has the whole page */
    struct rect area, pane;

    struct arena arena;
    LIST(struct thread_row) rows;
    size_t cursor, top;
    size_t
        max_rows; /* so far: the list has room for those, so that the stack does not jump about */

    struct arena stack_arena;
    struct thread thread; /* the selected one */
    stack_line_list stack;
    size_t stack_top, where_line;
    bool scrolled;
    /* If `folded` is not 0, a note stands at the pane's line `fold_at`, and those below it show
     * lines that are so much further on. */
    size_t fold_at, folded;
};

/* The rows borrow from `table`. */
void thread_page_fill(struct thread_page *page, const struct thread_table *table,
                      const struct format_options *options, const char *filter);
/* Divides the page's area. Each part has a line above it, for its heading. */
void thread_page_resize(struct thread_page *page, struct rect body);
/* True if the list must be filled again. */
bool thread_page_handle_key(struct thread_page *page, const struct key_press *press,
                            const struct view *view);
/* Of one of the frames of `stack`. */
size_t thread_page_depth(const struct thread_page *page, const struct frame *frame);
void thread_page_clear(struct thread_page *page);

#endif
