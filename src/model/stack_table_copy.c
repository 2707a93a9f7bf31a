/* Copying stacks from one stack table to another. Each frame and stack is copied only once. */
#include "lwpstack/model_ticks.h"

static const struct frame *copy_frame(struct stack_copier *copier, const struct frame *frame)
{
    size_t id = stack_table_frame_id(frame);
    while (copier->frames.count <= id)
        LIST_PUSH(&copier->arena, &copier->frames);
    if (copier->frames.items[id])
        return copier->frames.items[id];
    struct frame copy = *frame;
    if (copier->coarse && frame->kind != FRAME_PYTHON)
        copy.address = copy.offset = 0;
    if (copier->coarse && frame->kind != FRAME_PYTHON && !frame_is_cython(frame)) {
        copy.file = NULL;
        copy.line = 0;
    }
    copier->frames.items[id] = stack_table_intern_frame(copier->to, &copy);
    return copier->frames.items[id];
}

const struct stack *stack_copy(struct stack_copier *copier, const struct stack *stack)
{
    while (stack && copier->stacks.count <= stack->id)
        LIST_PUSH(&copier->arena, &copier->stacks);
    /* Walk out to the first caller that has a copy, then copy the rest from there inwards. */
    for (; stack && !copier->stacks.items[stack->id]; stack = stack->caller)
        *LIST_PUSH(&copier->arena, &copier->pending) = stack;
    const struct stack *copy = stack ? copier->stacks.items[stack->id] : NULL;
    while (copier->pending.count) {
        stack = copier->pending.items[--copier->pending.count];
        copy = stack_table_push(copier->to, copy, copy_frame(copier, stack->frame));
        copier->stacks.items[stack->id] = copy;
    }
    return copy;
}

struct sample sample_copy(struct stack_copier *copier, const struct sample *sample)
{
    struct sample copy = *sample;
    copy.stack = stack_copy(copier, sample->stack);
    copy.native_truncated = stack_table_intern_text(copier->to, sample->native_truncated);
    copy.python_truncated = stack_table_intern_text(copier->to, sample->python_truncated);
    return copy;
}

void stack_copier_clear(struct stack_copier *copier)
{
    arena_clear(&copier->arena);
    *copier = (struct stack_copier){.to = copier->to, .coarse = copier->coarse};
}

bool stack_table_compact(struct stack_table *table, size_t limit, root_visitor *visit_roots,
                         void *context)
{
    if (stack_table_size(table) <= max_u64(limit, 2 * table->compacted_size))
        return false;
    struct stack_table old = *table;
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = table};
    *table = (struct stack_table){0};
    visit_roots(context, &copier);
    stack_table_clear(&old);
    table->compacted_size = stack_table_size(table);
    return true;
}
