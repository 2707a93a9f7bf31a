/* The state of the Output page: the end of what a launched command has written, as lines of plain
 * text. The caller of tui_open collects that output in a file, and paint.c draws the page.
 *
 * The page borrows the file's descriptor and path. Its lines are in its own arena, which its owner
 * must clear, and they last until the file is read again. */
#ifndef LWPSTACK_TUI_OUTPUT_PAGE_H
#define LWPSTACK_TUI_OUTPUT_PAGE_H

#include "page_helpers.h"

/* To make an empty page, set the first two fields and zero the rest. */
struct output_page {
    int fd; /* -1 if no command was launched */
    const char *path;
    struct rect area;
    uint64_t size, size_read; /* the file's size at the last check, and at the last read */
    bool scrolled;            /* the user has scrolled up, so new output is not read yet */

    struct arena arena;
    text_list lines;
    size_t top; /* the first line on the screen */
};

/* Checks the file's size. With `shown`, it also reads any new output, unless the user has scrolled
 * up. Returns true if the size or the lines have changed. */
bool output_page_update(struct output_page *page, bool shown);
/* Replaces the page's lines with those in `bytes`. Escape sequences are dropped, and text after a
 * carriage return replaces its line. */
void output_page_parse(struct output_page *page, const char *bytes, size_t size);
void output_page_resize(struct output_page *page, struct rect body);
void output_page_handle_key(struct output_page *page, const struct key_press *press);

#endif
