/* An outline's time by function. */
#include "lwpstack/profile.h"

struct counter {
    function_total_list tallies;
    size_t *counted_for; /* by frame: the last stack that added to its total */
};

static struct counter counter_of(const struct call_tree *call_tree, struct arena *arena)
{
    size_t count = call_tree->table.frames.count;
    struct counter counter = {
        {arena_alloc(arena, count * sizeof(struct function_total)), count, count},
        arena_alloc(arena, count * sizeof(size_t))};
    for (size_t i = 0; i < count; i++)
        counter.tallies.items[i].frame = call_tree->table.frames.items[i];
    return counter;
}

static struct function_total *count_once(struct counter *counter, const struct frame *frame,
                                         const struct stack *leaf, int64_t time)
{
    size_t index = stack_table_frame_id(frame) - 1;
    counter->tallies.items[index].total += counter->counted_for[index] == leaf->id ? 0 : time;
    counter->counted_for[index] = leaf->id;
    return &counter->tallies.items[index];
}

function_total_list call_tree_totals(const struct call_tree *call_tree, bool python_only,
                                     struct arena *arena)
{
    struct counter counter = counter_of(call_tree, arena);
    FOR_EACH (leaf, &call_tree->table.stacks) {
        int64_t time = call_tree->self[(*leaf)->id], self = time;
        for (const struct stack *stack = *leaf; time && stack; stack = stack->caller) {
            if (python_only && stack->frame->kind != FRAME_PYTHON)
                continue;
            count_once(&counter, stack->frame, *leaf, time)->self += self;
            self = 0;
        }
    }
    return counter.tallies;
}

function_total_list call_tree_neighbour_totals(const struct call_tree *call_tree,
                                               const struct frame *function, bool callers,
                                               struct arena *arena)
{
    struct counter counter = counter_of(call_tree, arena);
    FOR_EACH (leaf, &call_tree->table.stacks) {
        int64_t time = call_tree->self[(*leaf)->id];
        for (const struct stack *stack = *leaf; time && stack->caller; stack = stack->caller) {
            const struct frame *outer = stack->caller->frame, *inner = stack->frame;
            if ((callers ? inner : outer) == function)
                count_once(&counter, callers ? outer : inner, *leaf, time)->self +=
                    stack == *leaf ? time : 0;
        }
    }
    return counter.tallies;
}
