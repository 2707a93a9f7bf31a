#include "flame_page.h"

#include <stdlib.h>
#include <string.h>

/* An outline's stacks with each one's callees together, in the order of their names. */
struct tree {
    stack_list stacks;
    size_t *first_callee; /* by ID: an index into `stacks`, or its count */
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

static struct tree tree_of(const struct call_tree *call_tree, struct arena *arena)
{
    size_t count = call_tree->table.stacks.count;
    struct tree tree = {.first_callee = arena_reserve(arena, (count + 1) * sizeof(size_t))};
    FOR_EACH (stack, &call_tree->table.stacks)
        *LIST_PUSH(arena, &tree.stacks) = *stack;
    LIST_SORT(&tree.stacks, compare_stacks);
    for (size_t id = 0; id <= count; id++)
        tree.first_callee[id] = count;
    for (size_t i = tree.stacks.count; i-- > 0;)
        tree.first_callee[id_of(tree.stacks.items[i]->caller)] = i;
    return tree;
}

#define FOR_EACH_CALLEE(index, tree, stack)                                                        \
    for (size_t index = (tree)->first_callee[id_of(stack)];                                        \
         (index) < (tree)->stacks.count && (tree)->stacks.items[index]->caller == (stack);         \
         (index)++)

/* The tree's stack for a mark. Frames that it lacks, as in another frame mode, are passed over. */
static const struct stack *find_mark(const struct tree *tree, const struct stack *mark)
{
    SCOPED_ARENA(scratch);
    stack_list path = {0};
    stack_path(mark, &path, &scratch);
    const struct stack *found = NULL;
    FOR_EACH (step, &path) {
        const struct stack *caller = found;
        FOR_EACH_CALLEE(i, tree, caller)
        {
            if (frame_equal(tree->stacks.items[i]->frame, (*step)->frame))
                found = tree->stacks.items[i];
        }
    }
    return found;
}

static const struct stack *make_mark(struct flame *flame, const struct stack *stack)
{
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &flame->marks};
    return stack_copy(&copier, stack);
}

static int column_of(const struct flame *flame, int64_t time)
{
    return (int)((double)time * flame->area.width / (double)flame->boxes.items[0].time + 0.5);
}

static void add_boxes(struct flame *flame, const struct call_tree *call_tree,
                      const struct tree *tree)
{
    for (size_t parent = 0; parent < flame->boxes.count; parent++) {
        struct flame_box next = flame->boxes.items[parent];
        const struct stack *caller = next.stack;
        flame->rows = ++next.row;
        next.parent = parent;
        FOR_EACH_CALLEE(i, tree, caller)
        {
            next.stack = tree->stacks.items[i];
            next.time = call_tree->total[next.stack->id];
            next.x = column_of(flame, next.start);
            next.width = column_of(flame, next.start + next.time) - next.x;
            if (next.width)
                *LIST_PUSH(&flame->arena, &flame->boxes) = next;
            next.start += next.time;
        }
    }
}

static void mark_matches(struct flame *flame, const struct call_tree *call_tree,
                         const struct view *view, const char *filter)
{
    SCOPED_ARENA(scratch);
    bool *frames = arena_alloc(&scratch, call_tree->table.frames.count + 1);
    bool *under_match = arena_alloc(&scratch, call_tree->table.stacks.count + 1);
    FOR_EACH (frame, &call_tree->table.frames)
        frames[stack_table_frame_id(*frame)] = filter_matches_frame(filter, *frame, view);
    FOR_EACH (item, &call_tree->table.stacks) {
        const struct stack *stack = *item;
        under_match[stack->id] =
            under_match[id_of(stack->caller)] || frames[stack_table_frame_id(stack->frame)];
        flame->matched += under_match[stack->id] ? call_tree->self[stack->id] : 0;
    }
    FOR_EACH (box, &flame->boxes)
        box->matches = box->stack && frames[stack_table_frame_id(box->stack->frame)];
}

static void fit(struct flame *flame)
{
    size_t row = flame->boxes.count ? flame->boxes.items[flame->at].row : 0;
    flame->top = scroll_to(flame->top, row, flame->rows, flame->area.height);
}

/* The box of the stack, or of its nearest caller that has one. */
static size_t nearest_box(const struct flame *flame, const struct stack *stack)
{
    for (size_t i = flame->boxes.count; i-- > 1;) {
        const struct stack *boxed = flame->boxes.items[i].stack;
        while (stack && stack->depth > boxed->depth)
            stack = stack->caller;
        if (stack == boxed)
            return i;
    }
    return 0;
}

void flame_fill(struct flame *flame, const struct call_tree *call_tree, const struct view *view,
                const char *filter)
{
    SCOPED_ARENA(scratch);
    arena_reuse(&flame->arena);
    flame->boxes = (typeof(flame->boxes)){0};
    flame->at = flame->rows = 0;
    flame->matched = 0;
    if (!call_tree->total[0])
        return;
    struct tree tree = tree_of(call_tree, &scratch);
    const struct stack *zoom = find_mark(&tree, flame->zoom);
    *LIST_PUSH(&flame->arena, &flame->boxes) = (struct flame_box){
        .stack = zoom, .time = call_tree->total[id_of(zoom)], .width = flame->area.width};
    add_boxes(flame, call_tree, &tree);
    if (*filter)
        mark_matches(flame, call_tree, view, filter);
    flame->at = nearest_box(flame, find_mark(&tree, flame->selected));
    fit(flame);
}

void flame_place(struct flame *flame, struct rect page)
{
    flame->area = rect_under_heading(page);
    fit(flame);
}

/* Up to the caller, or down to the widest callee. */
static size_t climb(const struct flame *flame, size_t at, long distance)
{
    const struct flame_box *boxes = flame->boxes.items;
    for (; distance < 0 && at; distance++)
        at = boxes[at].parent;
    for (size_t i = at + 1; distance > 0; distance--) {
        size_t widest = 0;
        for (; i < flame->boxes.count && boxes[i].parent <= at; i++) {
            if (boxes[i].parent == at && (!widest || boxes[i].time > boxes[widest].time))
                widest = i;
        }
        if (!widest)
            break;
        at = widest;
    }
    return at;
}

static size_t box_at(const struct flame *flame, int x, int y)
{
    FOR_EACH (box, &flame->boxes) {
        struct rect place = {flame->area.x + box->x,
                             flame->area.y + (int)box->row - (int)flame->top, box->width, 1};
        if (rect_holds(&flame->area, x, y) && rect_holds(&place, x, y))
            return (size_t)(box - flame->boxes.items);
    }
    return SIZE_MAX;
}

bool flame_back(struct flame *flame)
{
    if (!flame->zooms.count)
        return false;
    flame->zoom = flame->zooms.items[--flame->zooms.count];
    return true;
}

static bool zoom_to(struct flame *flame, const struct stack *mark)
{
    *LIST_PUSH(&flame->marks.arena, &flame->zooms) = flame->zoom;
    flame->zoom = flame->selected = mark;
    return true;
}

bool flame_press(struct flame *flame, const struct press *press)
{
    if (!flame->boxes.count)
        return false;
    const struct flame_box *boxes = flame->boxes.items;
    size_t at = flame->at, clicked = box_at(flame, press->x, press->y);
    size_t beside = step_within(at, press->code == PRESS_LEFT ? -1 : 1, flame->boxes.count);
    long distance = press_distance(press->code, flame->area.height);
    if (at && (press->code == PRESS_ENTER || (press->code == PRESS_CLICK && clicked == at)))
        return zoom_to(flame, make_mark(flame, boxes[at].stack));
    if (press->code == PRESS_UP && !at && boxes[0].stack) {
        flame->zoom = flame->selected = make_mark(flame, boxes[0].stack->caller);
        flame->zooms.count = flame->zoom ? min_u64(flame->zooms.count, 1) : 0;
        return true;
    }
    if (distance)
        at = climb(flame, at, distance);
    else if (press->code == PRESS_LEFT || press->code == PRESS_RIGHT)
        at = boxes[beside].row == boxes[at].row ? beside : at;
    else if (press->code == PRESS_CLICK && clicked != SIZE_MAX)
        at = clicked;
    else
        return false;
    flame->at = at;
    flame->selected = make_mark(flame, boxes[at].stack);
    /* The wheel and the paging keys move the picture at once, and not only at its edge. */
    if (labs(distance) > 1)
        flame->top = scroll_within(flame->top, distance, flame->rows, flame->area.height);
    fit(flame);
    return false;
}

void flame_clear(struct flame *flame)
{
    stack_table_clear(&flame->marks);
    arena_clear(&flame->arena);
}
