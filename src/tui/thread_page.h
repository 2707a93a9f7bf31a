/* The state of the Threads page: a sorted list of threads, and a pane with the selected thread's
 * stack. This module handles the page's keys, and paint_threads.c draws it.
 *
 * The page owns its memory until thread_page_clear. Its rows and stack point into the thread table
 * that it was filled from, so it must be filled again once that table is freed. */
#ifndef LWPSTACK_TUI_THREAD_PAGE_H
#define LWPSTACK_TUI_THREAD_PAGE_H

#include "lwpstack/format.h"
#include "page_helpers.h"

enum thread_order {
    THREADS_BY_CPU,
    THREADS_BY_GIL,
    THREADS_BY_AGE,
    THREADS_BY_TID,
    THREADS_BY_NAME,
    THREAD_ORDER_COUNT,
};

/* A row of the list: one thread, or a group of threads with the same state and stack. */
struct thread_row {
    LIST(const struct thread_stats *) members;
    const struct thread_stats
        *representative;               /* the selected thread if it is a member, else the first */
    const char *name, *syscall, *wait; /* what the members have in common */
    double cpu, gil;                   /* the sums of the members' shares */
    int64_t since; /* the time of the latest move of any member; see job_status.h */
};

/* A zeroed page is empty. */
struct thread_page {
    struct sort_state sorting;
    size_t selected;        /* the ID of the selected thread's track */
    bool user_selected;     /* the user chose a thread; until then the first row is selected */
    bool expanded;          /* the stack pane fills the whole page */
    bool has_sockets;       /* a row has had a wait on a connection */
    struct rect area, pane; /* where the list and the stack are, without their headings */

    struct arena arena;
    LIST(struct thread_row) rows;
    size_t cursor, top; /* the selected row, and the first row on the screen */
    size_t max_rows;    /* the most rows so far; it sizes the list, so the pane does not jump */

    struct arena stack_arena;
    struct thread thread; /* the selected thread */
    stack_line_list stack;
    size_t stack_top, where_line; /* in `stack`: the first line shown, and the WHERE frame's */
    bool scrolled;                /* the user has scrolled the stack */
    /* The middle of a long stack is hidden to keep the WHERE frame visible. If `folded` is not 0,
     * the pane's line `fold_at` has a note that says so, and each line below the note shows the
     * stack line that is `folded` lines further on. */
    size_t fold_at, folded;
};

/* Rebuilds the rows and the selected thread's stack, which borrow from `table`. */
void thread_page_fill(struct thread_page *page, const struct thread_table *table,
                      const struct format_options *options, const char *filter);
/* Divides `body` between the list and the stack pane. Each has a line above it for its heading. */
void thread_page_resize(struct thread_page *page, struct rect body);
/* Returns true if the page must be filled again. */
bool thread_page_handle_key(struct thread_page *page, const struct key_press *press,
                            const struct view *view);
/* Returns the depth of a frame of `page->stack`, where the outermost frame has depth 1. */
size_t thread_page_depth(const struct thread_page *page, const struct frame *frame);
void thread_page_clear(struct thread_page *page);

#endif
