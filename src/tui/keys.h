/* What the user can do, and the lists that it moves through. */
#ifndef LWPSTACK_TUI_KEYS_H
#define LWPSTACK_TUI_KEYS_H

#include "lwpstack/format.h"

/* A character stands for itself, and these come after them all. */
enum {
    PRESS_UP = 0x110000,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_ENTER,
    PRESS_ESCAPE,
    PRESS_BACKSPACE,
    PRESS_TAB,
    PRESS_BACK_TAB,
    PRESS_CLICK,
    PRESS_WHEEL_UP,
    PRESS_WHEEL_DOWN,
    PRESS_SORT_BY, /* plus the number of an order; it must stay the last */
};

#define PRESS_CONTROL(letter) ((letter)&0x1f)

struct key_press {
    int code;
    int x, y; /* of the mouse */
};

struct rect {
    int x, y, width, height;
};

static inline bool rect_contains(const struct rect *rect, int x, int y)
{
    return x >= rect->x && x < rect->x + rect->width && y >= rect->y && y < rect->y + rect->height;
}

/* All but the first line, if there are several. */
struct rect rect_under_heading(struct rect rect);

struct sort_state {
    int order;
    bool reversed;
};

/* Changes to the next of `order_count`, or to the one asked for, or turns it round. False for a key
 * that is not for sorting. */
bool sorting_handle_key(struct sort_state *sorting, int code, int order_count);

/* How many lines a key moves through, with `page_height` lines on the screen. 0 for other keys. */
long key_distance(int code, int page_height);
/* `at + distance`, kept below `count`. */
size_t scroll_cursor(size_t cursor, long distance, size_t count);
/* The first line shown of `count`, moved by `distance`, with no blank lines left below. */
size_t scroll_by(size_t top, long distance, size_t count, int height);
/* The first line to show so that the line `cursor` is among them. */
size_t scroll_to_show(size_t top, size_t cursor, size_t count, int height);

/* Whether `text`, which may be NULL, has `filter` in it, in any case. */
bool filter_matches(const char *filter, const char *text);
/* By its name, file or module. */
bool filter_matches_frame(const char *filter, const struct frame *frame, const struct view *view);

#endif
