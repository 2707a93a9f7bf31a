/* The sorting, scrolling and filtering helpers that all pages share. See page_helpers.h. */
#include "page_helpers.h"

#include <limits.h>
#include <string.h>

#define WHEEL_LINES 3

struct rect rect_under_heading(struct rect rect)
{
    if (rect.height > 1) {
        rect.y++;
        rect.height--;
    }
    return rect;
}

bool sorting_handle_key(struct sort_state *sorting, int code, int order_count)
{
    int wanted = code - PRESS_SORT_BY;
    if (code == 's')
        wanted = (sorting->order + 1) % order_count;
    else if (code == 'S')
        wanted = sorting->order;
    if (wanted < 0 || wanted >= order_count)
        return false;
    sorting->reversed = wanted == sorting->order && !sorting->reversed;
    sorting->order = wanted;
    return true;
}

long key_distance(int code, int page_height)
{
    if (page_height < 1)
        page_height = 1;
    switch (code) {
    case PRESS_UP:
        return -1;
    case PRESS_DOWN:
        return 1;
    case PRESS_WHEEL_UP:
        return -WHEEL_LINES;
    case PRESS_WHEEL_DOWN:
        return WHEEL_LINES;
    case PRESS_PAGE_UP:
        return -page_height;
    case PRESS_PAGE_DOWN:
        return page_height;
    case PRESS_HOME:
        return -INT_MAX;
    case PRESS_END:
        return INT_MAX;
    default:
        return 0;
    }
}

size_t scroll_cursor(size_t cursor, long distance, size_t count)
{
    long wanted = (long)cursor + distance;
    return wanted < 0 || !count ? 0 : min_u64((size_t)wanted, count - 1);
}

size_t scroll_by(size_t top, long distance, size_t count, int height)
{
    return scroll_cursor(top, distance, count - min_u64(count, (size_t)height) + 1);
}

size_t scroll_to_show(size_t top, size_t cursor, size_t count, int height)
{
    if (cursor < top || height < 1)
        top = cursor;
    else if (cursor >= top + (size_t)height)
        top = cursor + 1 - (size_t)height;
    return scroll_by(top, 0, count, height);
}

bool filter_matches(const char *filter, const char *text)
{
    return text && strcasestr(text, filter);
}

bool filter_matches_frame(const char *filter, const struct frame *frame, const struct view *view)
{
    return filter_matches(filter, frame->function) || filter_matches(filter, frame->qualname) ||
           filter_matches(filter, view_function(view, frame)) ||
           (frame->file && filter_matches(filter, label_file(frame, view))) ||
           (frame->module && filter_matches(filter, text_basename(frame->module)));
}
