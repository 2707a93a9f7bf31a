/* Key codes that do not depend on ncurses, and the helpers that all pages share: rectangles,
 * sorting, scrolling and filtering. terminal.h reads the keys, and ui_state.h gives them their
 * meaning. All types here are plain values that own nothing. */
#ifndef LWPSTACK_TUI_PAGE_HELPERS_H
#define LWPSTACK_TUI_PAGE_HELPERS_H

#include "lwpstack/format.h"

/* Key codes. A character's code is its Unicode code point, and these codes follow the last one. */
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
    PRESS_SORT_BY, /* add the number of a sort order; this code must remain the last */
};

#define PRESS_CONTROL(letter) ((letter)&0x1f)

struct key_press {
    int code;
    int x, y; /* the mouse position, for a click or the wheel */
};

struct rect {
    int x, y, width, height;
};

static inline bool rect_contains(const struct rect *rect, int x, int y)
{
    return x >= rect->x && x < rect->x + rect->width && y >= rect->y && y < rect->y + rect->height;
}

/* Returns `rect` without its first line, which is kept for a heading. A rectangle with fewer than
 * two lines is returned unchanged. */
struct rect rect_under_heading(struct rect rect);

struct sort_state {
    int order; /* an enum thread_order or an enum function_order */
    bool reversed;
};

/* Handles a sorting key: `s` picks the next of `order_count` orders, `S` reverses the order, and
 * PRESS_SORT_BY + n picks order n, or reverses it if it is the current one. Returns false for any
 * other key. */
bool sorting_handle_key(struct sort_state *sorting, int code, int order_count);

/* Returns how many lines a key moves down, or up if negative, with `page_height` lines on the
 * screen. Returns 0 for a key that does not move vertically. */
long key_distance(int code, int page_height);
/* Returns `cursor + distance`, clamped to an index below `count`, or 0 if `count` is 0. */
size_t scroll_cursor(size_t cursor, long distance, size_t count);
/* For a list of `count` lines of which `height` fit on the screen, returns the first visible line
 * `top` moved by `distance`. Scrolling stops when the last line is at the bottom. */
size_t scroll_by(size_t top, long distance, size_t count, int height);
/* Returns `top`, moved as little as is needed to make the line `cursor` visible. */
size_t scroll_to_show(size_t top, size_t cursor, size_t count, int height);

/* Whether `text`, which may be NULL, contains `filter`, ignoring case. */
bool filter_matches(const char *filter, const char *text);
/* Whether the frame's function name, file or module contains `filter`, ignoring case. */
bool filter_matches_frame(const char *filter, const struct frame *frame, const struct view *view);

#endif
