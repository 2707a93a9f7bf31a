/* Lays out the flame graph, and handles its selection and zoom. See flame_page.h. */
#include "flame_page.h"

#include <stdlib.h>
#include <string.h>

/* A call tree's stacks, sorted so that the callees of each stack are adjacent and in name order. */
struct callee_index {
    stack_list stacks;
    /* For each stack ID, the index in `stacks` of the first callee, or `stacks.count` if there is
     * no callee. */
    size_t *first_callee;
};

static size_t id_of(const struct stack *stack)
{
    return stack ? stack->id : 0;
}

static int compare_stacks(const void *left, const void *right)
{
    const struct stack *a = *(const struct stack *const *)left;
    const struct stack *b = *(const struct stack *const *)right;
    return compare_u64(id_of(a->caller), id_of(b->caller))
               ?: strcmp(a->frame->function, b->frame->function) ?: compare_u64(a->id, b->id);
}

static struct callee_index index_callees(const struct call_tree *call_tree, struct arena *arena)
{
    size_t count = call_tree->table.stacks.count;
    struct callee_index index = {.first_callee =
                                     arena_reserve(arena, (count + 1) * sizeof(size_t))};
    FOR_EACH (stack, &call_tree->table.stacks)
        *LIST_PUSH(arena, &index.stacks) = *stack;
    LIST_SORT(&index.stacks, compare_stacks);
    for (size_t id = 0; id <= count; id++)
        index.first_callee[id] = count;
    for (size_t i = index.stacks.count; i-- > 0;)
        index.first_callee[id_of(index.stacks.items[i]->caller)] = i;
    return index;
}

#define FOR_EACH_CALLEE(position, index, stack)                                                    \
    for (size_t position = (index)->first_callee[id_of(stack)];                                    \
         (position) < (index)->stacks.count && (index)->stacks.items[position]->caller == (stack); \
         (position)++)

/* Returns the call tree's stack that corresponds to `copy`, a stack in the page's `copies`. Frames
 * that the tree lacks, as after a change of frame mode, are skipped. */
static const struct stack *find_copied_stack(const struct callee_index *index,
                                             const struct stack *copy)
{
    SCOPED_ARENA(scratch);
    stack_list path = {0};
    stack_path(copy, &path, &scratch);
    const struct stack *found = NULL;
    FOR_EACH (step, &path) {
        const struct stack *caller = found;
        FOR_EACH_CALLEE(i, index, caller)
        {
            if (frame_equal(index->stacks.items[i]->frame, (*step)->frame))
                found = index->stacks.items[i];
        }
    }
    return found;
}

static const struct stack *copy_stack(struct flame_page *page, const struct stack *stack)
{
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &page->copies};
    return stack_copy(&copier, stack);
}

static int column_of(const struct flame_page *page, int64_t time)
{
    return (int)((double)time * page->area.width / (double)page->boxes.items[0].time + 0.5);
}

/* Adds the boxes below the first one, breadth first. A stack whose width rounds to no column gets
 * no box, and neither do its callees. */
static void add_boxes(struct flame_page *page, const struct call_tree *call_tree,
                      const struct callee_index *index)
{
    for (size_t parent = 0; parent < page->boxes.count; parent++) {
        struct flame_box next = page->boxes.items[parent];
        const struct stack *caller = next.stack;
        next.row++;
        page->rows = next.row;
        next.parent = parent;
        FOR_EACH_CALLEE(i, index, caller)
        {
            next.stack = index->stacks.items[i];
            next.time = call_tree->total[next.stack->id];
            next.is_guessed = call_tree->certainty[next.stack->id] == FOUND_BY_GUESS;
            next.x = column_of(page, next.start);
            next.width = column_of(page, next.start + next.time) - next.x;
            if (next.width)
                *LIST_PUSH(&page->arena, &page->boxes) = next;
            next.start += next.time;
        }
    }
}

static void apply_filter(struct flame_page *page, const struct call_tree *call_tree,
                         const struct view *view, const char *filter)
{
    SCOPED_ARENA(scratch);
    bool *frame_matches = arena_alloc(&scratch, call_tree->table.frames.count + 1);
    bool *under_match = arena_alloc(&scratch, call_tree->table.stacks.count + 1);
    FOR_EACH (frame, &call_tree->table.frames)
        frame_matches[stack_table_frame_id(*frame)] = filter_matches_frame(filter, *frame, view);
    FOR_EACH (item, &call_tree->table.stacks) {
        const struct stack *stack = *item;
        under_match[stack->id] =
            under_match[id_of(stack->caller)] || frame_matches[stack_table_frame_id(stack->frame)];
        if (under_match[stack->id])
            page->matched += call_tree->self[stack->id];
    }
    FOR_EACH (box, &page->boxes)
        box->matches = box->stack && frame_matches[stack_table_frame_id(box->stack->frame)];
}

static void update_scroll(struct flame_page *page)
{
    size_t row = page->boxes.count ? page->boxes.items[page->cursor].row : 0;
    page->top = scroll_to_show(page->top, row, page->rows, page->area.height);
}

/* Returns the index of the stack's box, or of the box of its nearest caller that has one. */
static size_t nearest_box(const struct flame_page *page, const struct stack *stack)
{
    for (size_t i = page->boxes.count; i-- > 1;) {
        const struct stack *boxed = page->boxes.items[i].stack;
        while (stack && stack->depth > boxed->depth)
            stack = stack->caller;
        if (stack == boxed)
            return i;
    }
    return 0;
}

/* Selects the function of own code that has the most time which is not that of other own code, and
 * scrolls to the outermost own function above it, as far as the screen's height allows. */
static void open_at_own_code(struct flame_page *page)
{
    const struct flame_box *boxes = page->boxes.items;
    int64_t *times = arena_alloc(&page->arena, page->boxes.count * sizeof(*times));
    size_t *owners = arena_alloc(&page->arena, page->boxes.count * sizeof(*owners));
    for (size_t i = 1; i < page->boxes.count; i++) {
        const struct frame *frame = boxes[i].stack->frame;
        owners[i] = owners[boxes[i].parent];
        if (frame->origin != OWN_PYTHON && !frame_is_own_source(frame))
            continue;
        times[owners[i]] -= boxes[i].time;
        times[i] += boxes[i].time;
        owners[i] = i;
    }
    size_t best = 0;
    for (size_t i = 1; i < page->boxes.count; i++)
        best = times[i] > max_i64(times[best], 0) ? i : best;
    size_t first = best, room = (size_t)page->area.height * 2 / 3;
    while (first && owners[boxes[first].parent] &&
           boxes[best].row - boxes[owners[boxes[first].parent]].row < room)
        first = owners[boxes[first].parent];
    page->cursor = best;
    page->top = boxes[first].row ? boxes[first].row - 1 : 0;
}

void flame_page_fill(struct flame_page *page, const struct call_tree *call_tree,
                     const struct view *view, const char *filter)
{
    SCOPED_ARENA(scratch);
    arena_reuse(&page->arena);
    page->boxes = (typeof(page->boxes)){0};
    page->cursor = page->rows = 0;
    page->matched = 0;
    if (!call_tree->total[0])
        return;
    struct callee_index index = index_callees(call_tree, &scratch);
    const struct stack *zoom = find_copied_stack(&index, page->zoom);
    *LIST_PUSH(&page->arena, &page->boxes) = (struct flame_box){
        .stack = zoom, .time = call_tree->total[id_of(zoom)], .width = page->area.width};
    add_boxes(page, call_tree, &index);
    if (*filter)
        apply_filter(page, call_tree, view, filter);
    page->cursor = nearest_box(page, find_copied_stack(&index, page->selected));
    if (!page->is_steered)
        open_at_own_code(page);
    update_scroll(page);
}

void flame_page_resize(struct flame_page *page, struct rect body)
{
    page->area = rect_under_heading(body);
    update_scroll(page);
}

/* Returns the box that is `distance` rows away. Each step goes up to the caller, or down to the
 * widest callee. */
static size_t move_vertically(const struct flame_page *page, size_t cursor, long distance)
{
    const struct flame_box *boxes = page->boxes.items;
    for (; distance < 0 && cursor; distance++)
        cursor = boxes[cursor].parent;
    for (size_t i = cursor + 1; distance > 0; distance--) {
        size_t widest = 0;
        for (; i < page->boxes.count && boxes[i].parent <= cursor; i++) {
            if (boxes[i].parent == cursor && (!widest || boxes[i].time > boxes[widest].time))
                widest = i;
        }
        if (!widest)
            break;
        cursor = widest;
    }
    return cursor;
}

static size_t box_at(const struct flame_page *page, int x, int y)
{
    FOR_EACH (box, &page->boxes) {
        struct rect rect = {page->area.x + box->x, page->area.y + (int)box->row - (int)page->top,
                            box->width, 1};
        if (rect_contains(&page->area, x, y) && rect_contains(&rect, x, y))
            return (size_t)(box - page->boxes.items);
    }
    return SIZE_MAX;
}

bool flame_page_back(struct flame_page *page)
{
    if (!page->zoom_history.count)
        return false;
    page->zoom = page->zoom_history.items[--page->zoom_history.count];
    return true;
}

static void zoom_to(struct flame_page *page, const struct stack *copy)
{
    *LIST_PUSH(&page->copies.arena, &page->zoom_history) = page->zoom;
    page->zoom = page->selected = copy;
}

static size_t move_sideways(const struct flame_page *page, size_t cursor, long distance)
{
    size_t beside = scroll_cursor(cursor, distance, page->boxes.count);
    return page->boxes.items[beside].row == page->boxes.items[cursor].row ? beside : cursor;
}

bool flame_page_handle_key(struct flame_page *page, const struct key_press *press)
{
    if (!page->boxes.count)
        return false;
    const struct flame_box *boxes = page->boxes.items;
    if (!page->is_steered)
        page->selected = copy_stack(page, boxes[page->cursor].stack);
    page->is_steered = true;
    size_t cursor = page->cursor, clicked = box_at(page, press->x, press->y);
    long distance = key_distance(press->code, page->area.height);
    if (cursor &&
        (press->code == PRESS_ENTER || (press->code == PRESS_CLICK && clicked == cursor))) {
        zoom_to(page, copy_stack(page, boxes[cursor].stack));
        return true;
    }
    if (press->code == PRESS_UP && !cursor && boxes[0].stack) {
        page->zoom = page->selected = copy_stack(page, boxes[0].stack->caller);
        page->zoom_history.count = page->zoom ? min_u64(page->zoom_history.count, 1) : 0;
        return true;
    }
    if (distance)
        cursor = move_vertically(page, cursor, distance);
    else if (press->code == PRESS_LEFT || press->code == PRESS_RIGHT)
        cursor = move_sideways(page, cursor, press->code == PRESS_LEFT ? -1 : 1);
    else if (press->code == PRESS_CLICK && clicked != SIZE_MAX)
        cursor = clicked;
    else
        return false;
    page->cursor = cursor;
    page->selected = copy_stack(page, boxes[cursor].stack);
    /* The wheel and the paging keys scroll the graph at once, without waiting for the selection to
     * reach the edge of the screen. */
    if (labs(distance) > 1)
        page->top = scroll_by(page->top, distance, page->rows, page->area.height);
    update_scroll(page);
    return false;
}

void flame_page_clear(struct flame_page *page)
{
    stack_table_clear(&page->copies);
    arena_clear(&page->arena);
}
