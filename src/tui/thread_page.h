/* The state of the Threads page: rows in order, the selected thread, and its stack. */
#ifndef LWPSTACK_TUI_THREAD_PAGE_H
#define LWPSTACK_TUI_THREAD_PAGE_H

#include "keys.h"
#include "lwpstack/format.h"

enum thread_order {
    THREADS_BY_CPU,
    THREADS_BY_GIL,
    THREADS_BY_STAY,
    THREADS_BY_TID,
    THREADS_BY_NAME,
    THREAD_ORDERS,
};

/* One thread, or several that look the same. */
struct thread_row {
    LIST(const struct thread_stats *) members;
    const struct thread_stats *face; /* the selected one if it is among them, else the first */
    const char *name, *call, *wait;  /* what they have in common */
    double cpu, gil;                 /* summed */
    int64_t since;                   /* the latest */
};

/* A zeroed one is empty. */
struct thread_page {
    struct sorting sorting;
    size_t selected; /* a track's ID */
    bool chosen;     /* by the user; until then the selection is the first row */
    bool expanded;   /* the stack has the whole page */
    struct rect area, pane;

    struct arena arena;
    LIST(struct thread_row) rows;
    size_t at, top;
    size_t
        most_rows; /* so far: the list has room for those, so that the stack does not jump about */

    struct arena stack_arena;
    struct thread thread; /* the selected one */
    stack_line_list stack;
    size_t stack_top, telling_line;
    bool scrolled;
    /* If `folded` is not 0, a note stands at the pane's line `fold_at`, and those below it show
     * lines that are so much further on. */
    size_t fold_at, folded;
};

/* The rows borrow from `thread_table`. */
void thread_page_fill(struct thread_page *list, const struct thread_table *thread_table,
                      const struct format_options *options, const char *filter);
/* Divides the page's area. Each part has a line above it, for its heading. */
void thread_page_place(struct thread_page *list, struct rect page);
/* True if the list must be filled again. */
bool thread_page_press(struct thread_page *list, const struct press *press,
                       const struct view *view);
/* Of one of the frames of `stack`. */
size_t thread_page_depth(const struct thread_page *list, const struct frame *frame);
void thread_page_clear(struct thread_page *list);

#endif
