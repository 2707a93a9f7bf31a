/* Builds and sorts the rows of the Functions page, and handles its keys. See function_page.h. */
#include "function_page.h"

#include <stdlib.h>
#include <string.h>

#define MAX_LINE_ROWS 10

static int compare_by(enum function_order order, const struct function_total *a,
                      const struct function_total *b)
{
    int by_self = compare_u64((uint64_t)b->self, (uint64_t)a->self);
    int by_total = compare_u64((uint64_t)b->total, (uint64_t)a->total);
    int by_time = 0;
    if (order == FUNCTIONS_BY_SELF)
        by_time = by_self ?: by_total;
    else if (order == FUNCTIONS_BY_TOTAL)
        by_time = by_total ?: by_self;
    return by_time
               ?: strcmp(a->frame->function, b->frame->function)
               ?: strcmp(a->frame->file ?: a->frame->module ?: "",
                         b->frame->file ?: b->frame->module ?: "");
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct function_page *page = context;
    const struct function_row *a = left, *b = right;
    if (page->opened)
        return compare_u64(a->role, b->role)
                   ?: compare_by(FUNCTIONS_BY_TOTAL, &a->totals, &b->totals) ?: a->totals.frame->line - b->totals.frame->line;
    int result = compare_by(page->sorting.order, &a->totals, &b->totals);
    return page->sorting.reversed ? -result : result;
}

static void add_rows(struct function_page *page, const function_total_list *functions,
                     enum function_role role, const struct view *view, const char *filter)
{
    FOR_EACH (totals, functions) {
        if (totals->total && (!*filter || filter_matches_frame(filter, totals->frame, view)))
            *LIST_PUSH(&page->arena, &page->rows) =
                (struct function_row){.totals = *totals, .role = role};
    }
}

static void add_opened_rows(struct function_page *page, const struct call_tree *call_tree,
                            const function_total_list *all)
{
    struct function_row opened = {.totals.frame = page->opened->frame, .role = ROLE_OPENED};
    FOR_EACH (totals, all) {
        if (frame_equal(totals->frame, page->opened->frame))
            opened.totals = *totals;
    }
    *LIST_PUSH(&page->arena, &page->rows) = opened;
    function_total_list callers =
        call_tree_edge_totals(call_tree, opened.totals.frame, true, &page->arena);
    function_total_list callees =
        call_tree_edge_totals(call_tree, opened.totals.frame, false, &page->arena);
    add_rows(page, &callers, ROLE_CALLER, NULL, "");
    add_rows(page, &callees, ROLE_CALLEE, NULL, "");
}

static const char *source_of(const struct profile *profile, const struct frame *line,
                             struct arena *arena)
{
    FOR_EACH (file, &profile->sources) {
        if (text_equal((*file)->name, line->file))
            return source_line_text(&(*file)->lines, line->line, arena);
    }
    return NULL;
}

static int compare_lines(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return compare_by(FUNCTIONS_BY_TOTAL, a, b) ?: a->frame->line - b->frame->line;
}

static void add_line_rows(struct function_page *page, const struct profile *profile,
                          const struct view *view)
{
    const struct frame *function = page->opened->frame;
    if (!function->file)
        return;
    struct call_tree tree CLEANUP(call_tree_clear) =
        call_tree_build(profile, &(struct call_tree_options){.view = *view, .lines = true});
    function_total_list all = call_tree_totals(&tree, &page->arena), lines = {0};
    FOR_EACH (totals, &all) {
        const struct frame *frame = totals->frame;
        if (totals->total && frame->line && text_equal(frame->function, function->function) &&
            text_equal(frame->file, function->file))
            *LIST_PUSH(&page->arena, &lines) = *totals;
    }
    LIST_SORT(&lines, compare_lines);
    lines.count = min_u64(lines.count, MAX_LINE_ROWS);
    FOR_EACH (line, &lines) {
        line->frame = stack_table_intern_frame(&page->copies, line->frame);
        *LIST_PUSH(&page->arena, &page->rows) =
            (struct function_row){*line, ROLE_LINE, source_of(profile, line->frame, &page->arena)};
    }
}

static void move_to(struct function_page *page, size_t cursor)
{
    page->cursor = scroll_cursor(cursor, 0, page->rows.count);
    page->top = scroll_to_show(page->top, page->cursor, page->rows.count, page->area.height);
}

void function_page_fill(struct function_page *page, const struct profile *profile,
                        const struct call_tree *call_tree, const struct view *view,
                        const char *filter)
{
    arena_reuse(&page->arena);
    page->rows = (typeof(page->rows)){0};
    function_total_list all = call_tree_totals(call_tree, &page->arena);
    if (page->opened) {
        add_opened_rows(page, call_tree, &all);
        add_line_rows(page, profile, view);
    } else {
        add_rows(page, &all, ROLE_LISTED, view, filter);
    }
    if (page->rows.count)
        qsort_r(page->rows.items, page->rows.count, sizeof(struct function_row), compare_rows,
                page);
    size_t cursor = 0;
    FOR_EACH (row, &page->rows) {
        if (page->selected && row->role == page->selected_role &&
            frame_equal(row->totals.frame, page->selected))
            cursor = (size_t)(row - page->rows.items);
    }
    move_to(page, cursor);
}

void function_page_resize(struct function_page *page, struct rect body)
{
    page->area = rect_under_heading(body);
    move_to(page, page->cursor);
}

static void select_row(struct function_page *page, size_t cursor)
{
    move_to(page, cursor);
    if (!page->rows.count)
        return;
    const struct function_row *row = &page->rows.items[page->cursor];
    page->selected = stack_table_intern_frame(&page->copies, row->totals.frame);
    page->selected_role = row->role;
}

bool function_page_back(struct function_page *page)
{
    if (!page->opened)
        return false;
    const struct stack *before = page->opened->caller;
    page->selected = (before ?: page->opened)->frame;
    page->selected_role = before ? ROLE_OPENED : ROLE_LISTED;
    page->opened = before;
    return true;
}

static bool open_selected(struct function_page *page)
{
    select_row(page, page->cursor);
    if (!page->rows.count || page->selected_role == ROLE_OPENED || page->selected_role == ROLE_LINE)
        return false;
    page->opened = stack_table_push(&page->copies, page->opened, page->selected);
    page->selected_role = ROLE_OPENED;
    page->top = 0;
    return true;
}

bool function_page_handle_key(struct function_page *page, const struct key_press *press)
{
    long distance = key_distance(press->code, page->area.height);
    size_t clicked = page->top + (size_t)(press->y - page->area.y);
    if (distance)
        select_row(page, scroll_cursor(page->cursor, distance, page->rows.count));
    else if (press->code == PRESS_CLICK && rect_contains(&page->area, press->x, press->y) &&
             clicked < page->rows.count)
        select_row(page, clicked);
    else if (press->code == PRESS_ENTER || press->code == PRESS_RIGHT)
        return open_selected(page);
    else if (press->code == PRESS_LEFT)
        return function_page_back(page);
    else if (!page->opened &&
             sorting_handle_key(&page->sorting, press->code, FUNCTION_ORDER_COUNT)) {
        /* A user who sorts wants to see what comes first, so the selection returns to the top. */
        page->selected = NULL;
        return true;
    }
    return false;
}

void function_page_clear(struct function_page *page)
{
    stack_table_clear(&page->copies);
    arena_clear(&page->arena);
}
