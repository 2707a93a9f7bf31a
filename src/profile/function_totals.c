/* An outline's time by function. */
#include "lwpstack/profile.h"

struct counter {
    tally_list tallies;
    size_t *counted_for; /* by frame: the last stack that added to its total */
};

static struct counter counter_of(const struct outline *outline, struct arena *arena)
{
    size_t count = outline->table.frames.count;
    struct counter counter = {{arena_alloc(arena, count * sizeof(struct tally)), count, count},
                              arena_alloc(arena, count * sizeof(size_t))};
    for (size_t i = 0; i < count; i++)
        counter.tallies.items[i].frame = outline->table.frames.items[i];
    return counter;
}

static struct tally *count_once(struct counter *counter, const struct frame *frame,
                                const struct stack *leaf, int64_t time)
{
    size_t index = stack_table_frame_id(frame) - 1;
    counter->tallies.items[index].total += counter->counted_for[index] == leaf->id ? 0 : time;
    counter->counted_for[index] = leaf->id;
    return &counter->tallies.items[index];
}

tally_list outline_tally(const struct outline *outline, bool python_only, struct arena *arena)
{
    struct counter counter = counter_of(outline, arena);
    FOR_EACH (leaf, &outline->table.stacks) {
        int64_t time = outline->own[(*leaf)->id], own = time;
        for (const struct stack *stack = *leaf; time && stack; stack = stack->caller) {
            if (python_only && stack->frame->kind != FRAME_PYTHON)
                continue;
            count_once(&counter, stack->frame, *leaf, time)->own += own;
            own = 0;
        }
    }
    return counter.tallies;
}

tally_list outline_tally_calls(const struct outline *outline, const struct frame *function,
                               bool callers, struct arena *arena)
{
    struct counter counter = counter_of(outline, arena);
    FOR_EACH (leaf, &outline->table.stacks) {
        int64_t time = outline->own[(*leaf)->id];
        for (const struct stack *stack = *leaf; time && stack->caller; stack = stack->caller) {
            const struct frame *outer = stack->caller->frame, *inner = stack->frame;
            if ((callers ? inner : outer) == function)
                count_once(&counter, callers ? outer : inner, *leaf, time)->own +=
                    stack == *leaf ? time : 0;
        }
    }
    return counter.tallies;
}
