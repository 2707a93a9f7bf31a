/* Makes the boxes of a flame graph. See flame_boxes.h. */
#include "flame_boxes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "markup.h"

#define NEUTRAL_FILL "#d2d2d2"

struct placed_stack {
    const struct stack *stack;
    const char *label;
};

struct flame_layout {
    flamegraph_box_list boxes;
    stack_list stacks; /* that of each box; NULL for the root */
};

static int compare_stacks(const void *left, const void *right)
{
    const struct placed_stack *a = left, *b = right;
    return compare_u64(a->stack->depth, b->stack->depth) ?: strcmp(a->label, b->label)
               ?: compare_u64(a->stack->id, b->stack->id);
}

/* `widths` is indexed by stack ID. Siblings go in the order of their labels. */
static struct flame_layout lay_out(const struct call_tree *tree, const double *widths,
                                   double min_width, const struct view *view, struct arena *arena)
{
    const char **labels = label_frames(tree, view, arena);
    LIST(struct placed_stack) placed = {0};
    FOR_EACH (stack, &tree->table.stacks) {
        if (widths[(*stack)->id] > 0 && widths[(*stack)->id] >= min_width)
            *LIST_PUSH(arena, &placed) =
                (struct placed_stack){*stack, labels[stack_table_frame_id((*stack)->frame)]};
    }
    LIST_SORT(&placed, compare_stacks);
    struct flame_layout layout = {0};
    *LIST_PUSH(arena, &layout.boxes) = (struct flamegraph_box){
        .label = "all", .fill = NEUTRAL_FILL, .kind = FRAME_NOTE, .width = 1};
    LIST_PUSH(arena, &layout.stacks);
    /* Indexed by stack ID: where the box of that stack's next callee starts. */
    double *next_start = arena_alloc(arena, (tree->table.stacks.count + 1) * sizeof(double));
    FOR_EACH (item, &placed) {
        const struct stack *stack = item->stack;
        double *start = &next_start[stack->caller ? stack->caller->id : 0];
        bool is_guessed = tree->certainty[stack->id] == FOUND_BY_GUESS;
        next_start[stack->id] = *start;
        *LIST_PUSH(arena, &layout.boxes) = (struct flamegraph_box){
            .label = is_guessed ? arena_printf(arena, "? %s", item->label) : item->label,
            .kind = stack->frame->kind,
            .depth = stack->depth,
            .start = *start,
            .width = widths[stack->id]};
        *LIST_PUSH(arena, &layout.stacks) = stack;
        *start += widths[stack->id];
    }
    return layout;
}

static const char *certainty_text(const struct call_tree *tree, const struct stack *stack)
{
    if (!stack || !(tree->certainty[stack->id] & FOUND_BY_GUESS))
        return "";
    return tree->certainty[stack->id] & FOUND_EXACTLY ? ", guessed in some samples" : ", guessed";
}

flamegraph_box_list flame_boxes_of_tree(const struct profile *profile, const struct call_tree *tree,
                                        const struct view *view, double min_width,
                                        struct arena *arena)
{
    double *widths = arena_alloc(arena, (tree->table.stacks.count + 1) * sizeof(*widths));
    for (size_t id = 1; id <= tree->table.stacks.count; id++)
        widths[id] = (double)tree->total[id] / (double)tree->total[0];
    struct flame_layout layout = lay_out(tree, widths, min_width, view, arena);
    FOR_EACH (box, &layout.boxes) {
        const struct stack *stack = layout.stacks.items[box - layout.boxes.items];
        box->detail = arena_printf(arena, "%" PRIu64 " samples, %.1f%%%s",
                                   profile_samples(profile, tree->total[stack ? stack->id : 0]),
                                   100 * box->width, certainty_text(tree, stack));
        if (stack)
            box->fill = markup_frame_color(stack->frame, arena);
    }
    return layout.boxes;
}

flamegraph_box_list flame_boxes_of_profile(const struct profile *profile,
                                           const struct format_options *options, double min_width,
                                           struct arena *arena)
{
    struct call_tree tree CLEANUP(call_tree_clear) = call_tree_build(
        profile, &(struct call_tree_options){
                     .view = options->view, .by_thread = !options->group, .by = options->by});
    return flame_boxes_of_tree(profile, &tree, &options->view, min_width, arena);
}

/* How often native frames could be read says nothing about the job. */
static bool shows_change(const struct change *change)
{
    const struct frame *frame = change->frame;
    return change_is_real(change) &&
           !(frame && frame->kind == FRAME_NOTE && strstr(frame->function, "native"));
}

/* The color deepens with the part of the time that has come or gone. */
static const char *change_color(const struct change *change, struct arena *arena)
{
    if (!shows_change(change))
        return NEUTRAL_FILL;
    double part = fabs(change->after - change->before) / fmax(change->after, change->before);
    int pale = (int)(205 - 95 * part);
    if (change->after > change->before)
        return arena_printf(arena, "#f7%02x%02x", pale, pale - 10);
    return arena_printf(arena, "#%02x%02xf7", pale - 15, (pale + 235) / 2 - 5);
}

flamegraph_box_list flame_boxes_of_comparison(const struct comparison *comparison,
                                              const struct view *view, double min_width,
                                              struct arena *arena)
{
    const struct call_tree *tree = &comparison->functions;
    const struct change *changes = comparison->stacks;
    double *widths = arena_alloc(arena, (tree->table.stacks.count + 1) * sizeof(*widths));
    double whole = changes[0].before + changes[0].after;
    for (size_t id = 1; whole > 0 && id <= tree->table.stacks.count; id++)
        widths[id] = (changes[id].before + changes[id].after) / whole;
    struct flame_layout layout = lay_out(tree, widths, min_width, view, arena);
    FOR_EACH (box, &layout.boxes) {
        const struct stack *stack = layout.stacks.items[box - layout.boxes.items];
        const struct change *change = &changes[stack ? stack->id : 0];
        const char *verdict = shows_change(change)
                                  ? arena_printf(arena, "%+.3f", change->after - change->before)
                                  : "no change beyond the noise";
        box->detail =
            arena_printf(arena, "%s; %.3f before and %.3f after, in seconds for each second%s",
                         verdict, change->before, change->after, certainty_text(tree, stack));
        box->fill = change_color(change, arena);
    }
    return layout.boxes;
}
