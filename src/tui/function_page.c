#include "function_page.h"

#include <stdlib.h>
#include <string.h>

static int compare_by(enum function_order order, const struct function_total *a,
                      const struct function_total *b)
{
    int by_own = compare_u64((uint64_t)b->self, (uint64_t)a->self);
    int by_total = compare_u64((uint64_t)b->total, (uint64_t)a->total);
    int by_time = order == FUNCTIONS_BY_OWN     ? by_own ?: by_total
                  : order == FUNCTIONS_BY_TOTAL ? by_total ?: by_own
                                                : 0;
    return by_time
               ?: strcmp(a->frame->function, b->frame->function)
               ?: strcmp(a->frame->file ?: a->frame->module ?: "",
                         b->frame->file ?: b->frame->module ?: "");
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct function_page *list = context;
    const struct function_row *a = left, *b = right;
    if (list->opened)
        return compare_u64(a->role, b->role)
                   ?: compare_by(FUNCTIONS_BY_TOTAL, &a->tally, &b->tally);
    return compare_by(list->sorting.order, &a->tally, &b->tally) *
           (list->sorting.reversed ? -1 : 1);
}

static void add_rows(struct function_page *list, const function_total_list *tallies,
                     enum function_role role, const struct view *view, const char *filter)
{
    FOR_EACH (tally, tallies) {
        if (tally->total && (!*filter || filter_matches_frame(filter, tally->frame, view)))
            *LIST_PUSH(&list->arena, &list->rows) = (struct function_row){*tally, role};
    }
}

static void add_calls(struct function_page *list, const struct call_tree *call_tree,
                      const function_total_list *all)
{
    struct function_row opened = {{.frame = list->opened->frame}, ROLE_OPENED};
    FOR_EACH (tally, all) {
        if (frame_equal(tally->frame, list->opened->frame))
            opened.tally = *tally;
    }
    *LIST_PUSH(&list->arena, &list->rows) = opened;
    function_total_list callers =
        call_tree_neighbour_totals(call_tree, opened.tally.frame, true, &list->arena);
    function_total_list callees =
        call_tree_neighbour_totals(call_tree, opened.tally.frame, false, &list->arena);
    add_rows(list, &callers, ROLE_CALLER, NULL, "");
    add_rows(list, &callees, ROLE_CALLEE, NULL, "");
}

static void move_to(struct function_page *list, size_t at)
{
    list->at = step_within(at, 0, list->rows.count);
    list->top = scroll_to(list->top, list->at, list->rows.count, list->area.height);
}

void function_page_fill(struct function_page *list, const struct call_tree *call_tree,
                        const struct view *view, const char *filter)
{
    arena_reuse(&list->arena);
    list->rows = (typeof(list->rows)){0};
    function_total_list all = call_tree_totals(call_tree, false, &list->arena);
    if (list->opened)
        add_calls(list, call_tree, &all);
    else
        add_rows(list, &all, ROLE_LISTED, view, filter);
    if (list->rows.count)
        qsort_r(list->rows.items, list->rows.count, sizeof(struct function_row), compare_rows,
                list);
    size_t at = 0;
    FOR_EACH (row, &list->rows) {
        if (list->selected && row->role == list->selected_role &&
            frame_equal(row->tally.frame, list->selected))
            at = (size_t)(row - list->rows.items);
    }
    move_to(list, at);
}

void function_page_place(struct function_page *list, struct rect page)
{
    list->area = rect_under_heading(page);
    move_to(list, list->at);
}

static void select_row(struct function_page *list, size_t at)
{
    move_to(list, at);
    if (!list->rows.count)
        return;
    const struct function_row *row = &list->rows.items[list->at];
    list->selected = stack_table_frame(&list->marks, row->tally.frame);
    list->selected_role = row->role;
}

bool function_page_back(struct function_page *list)
{
    if (!list->opened)
        return false;
    const struct stack *before = list->opened->caller;
    list->selected = (before ?: list->opened)->frame;
    list->selected_role = before ? ROLE_OPENED : ROLE_LISTED;
    list->opened = before;
    return true;
}

static bool open_selected(struct function_page *list)
{
    select_row(list, list->at);
    if (!list->rows.count || list->selected_role == ROLE_OPENED)
        return false;
    list->opened = stack_table_push(&list->marks, list->opened, list->selected);
    list->selected_role = ROLE_OPENED;
    list->top = 0;
    return true;
}

bool function_page_press(struct function_page *list, const struct press *press)
{
    long distance = press_distance(press->code, list->area.height);
    size_t clicked = list->top + (size_t)(press->y - list->area.y);
    if (distance)
        select_row(list, step_within(list->at, distance, list->rows.count));
    else if (press->code == PRESS_CLICK && rect_holds(&list->area, press->x, press->y) &&
             clicked < list->rows.count)
        select_row(list, clicked);
    else if (press->code == PRESS_ENTER || press->code == PRESS_RIGHT)
        return open_selected(list);
    else if (press->code == PRESS_LEFT)
        return function_page_back(list);
    else if (!list->opened && sorting_press(&list->sorting, press->code, FUNCTION_ORDERS)) {
        /* Whoever sorts wants to see what comes first. */
        list->selected = NULL;
        return true;
    }
    return false;
}

void function_page_clear(struct function_page *list)
{
    stack_table_clear(&list->marks);
    arena_clear(&list->arena);
}
