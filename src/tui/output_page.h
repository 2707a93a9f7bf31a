/* The state of the Output page: the end of what a launched command has written, as plain lines. */
#ifndef LWPSTACK_TUI_OUTPUT_PAGE_H
#define LWPSTACK_TUI_OUTPUT_PAGE_H

#include "keys.h"

/* Zeroed and given its first two fields, it is empty. */
struct output_page {
    int fd; /* -1 if there is no command */
    const char *path;
    struct rect area;
    uint64_t size, size_read;
    bool scrolled; /* away from the end, so new lines wait */

    struct arena arena;
    text_list lines;
    size_t top;
};

/* Looks how much there is. With `shown`, it also reads that. True if anything is new. */
bool output_page_update(struct output_page *page, bool shown);
/* Replaces the lines. Escape sequences are dropped, and a carriage return starts a line again. */
void output_page_parse(struct output_page *page, const char *bytes, size_t size);
void output_page_resize(struct output_page *page, struct rect body);
void output_page_handle_key(struct output_page *page, const struct key_press *press);

#endif
