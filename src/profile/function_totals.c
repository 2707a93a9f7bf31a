/* Sums a call tree's time by function: over all stacks, or for one function's callers or
 * callees. */
#include "lwpstack/profile.h"

struct totals_builder {
    function_total_list totals;
    /* For each frame, the ID of the last stack that added to its total. This makes a recursive
     * function count once per stack. */
    size_t *counted_for;
};

static struct totals_builder start_totals(const struct call_tree *tree, struct arena *arena)
{
    size_t count = tree->table.frames.count;
    struct totals_builder builder = {
        .totals = {.items = arena_alloc(arena, count * sizeof(struct function_total)),
                   .count = count,
                   .capacity = count},
        .counted_for = arena_alloc(arena, count * sizeof(size_t)),
    };
    for (size_t i = 0; i < count; i++)
        builder.totals.items[i].frame = tree->table.frames.items[i];
    return builder;
}

static struct function_total *add_total_once(struct totals_builder *builder,
                                             const struct frame *frame, const struct stack *leaf,
                                             int64_t time)
{
    size_t index = stack_table_frame_id(frame) - 1;
    if (builder->counted_for[index] != leaf->id)
        builder->totals.items[index].total += time;
    builder->counted_for[index] = leaf->id;
    return &builder->totals.items[index];
}

function_total_list call_tree_totals(const struct call_tree *tree, struct arena *arena)
{
    struct totals_builder builder = start_totals(tree, arena);
    FOR_EACH (leaf, &tree->table.stacks) {
        int64_t time = tree->self[(*leaf)->id], self = time;
        for (const struct stack *stack = *leaf; time && stack; stack = stack->caller) {
            if (stack->frame->plumbing)
                continue;
            struct function_total *totals = add_total_once(&builder, stack->frame, *leaf, time);
            totals->self += self;
            totals->certainty |= tree->certainty[stack->id];
            self = 0;
        }
    }
    return builder.totals;
}

function_total_list call_tree_edge_totals(const struct call_tree *tree,
                                          const struct frame *function, bool callers,
                                          struct arena *arena)
{
    struct totals_builder builder = start_totals(tree, arena);
    FOR_EACH (leaf, &tree->table.stacks) {
        int64_t time = tree->self[(*leaf)->id];
        const struct frame *inner = NULL;
        int64_t self = time;
        for (const struct stack *stack = *leaf; time && stack; stack = stack->caller) {
            const struct frame *outer = stack->frame;
            if (outer->plumbing)
                continue;
            if (inner && (callers ? inner : outer) == function)
                add_total_once(&builder, callers ? outer : inner, *leaf, time)->self += self;
            self = inner ? 0 : self;
            inner = outer;
        }
    }
    return builder.totals;
}
