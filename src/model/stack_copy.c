#include "lwpstack/model_ticks.h"

static const struct frame *move_frame(struct stack_mover *mover, const struct frame *frame)
{
    size_t id = stack_table_frame_id(frame);
    while (mover->frames.count <= id)
        LIST_PUSH(&mover->arena, &mover->frames);
    if (mover->frames.items[id])
        return mover->frames.items[id];
    struct frame copy = *frame;
    if (mover->coarse && frame->kind != FRAME_PYTHON) {
        copy.address = copy.offset = 0;
        copy.file = NULL;
        copy.line = 0;
    }
    return mover->frames.items[id] = stack_table_frame(mover->to, &copy);
}

const struct stack *stack_move(struct stack_mover *mover, const struct stack *stack)
{
    while (stack && mover->stacks.count <= stack->id)
        LIST_PUSH(&mover->arena, &mover->stacks);
    for (; stack && !mover->stacks.items[stack->id]; stack = stack->caller)
        *LIST_PUSH(&mover->arena, &mover->pending) = stack;
    const struct stack *moved = stack ? mover->stacks.items[stack->id] : NULL;
    while (mover->pending.count) {
        stack = mover->pending.items[--mover->pending.count];
        moved = stack_table_push(mover->to, moved, move_frame(mover, stack->frame));
        mover->stacks.items[stack->id] = moved;
    }
    return moved;
}

struct sample sample_move(struct stack_mover *mover, const struct sample *sample)
{
    struct sample moved = *sample;
    moved.stack = stack_move(mover, sample->stack);
    moved.native_cut = stack_table_text(mover->to, sample->native_cut);
    moved.python_cut = stack_table_text(mover->to, sample->python_cut);
    return moved;
}

void stack_mover_clear(struct stack_mover *mover)
{
    arena_clear(&mover->arena);
    *mover = (struct stack_mover){.to = mover->to, .coarse = mover->coarse};
}
