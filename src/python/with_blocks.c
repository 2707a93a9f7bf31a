/* Finds the context managers of the `with` and `async with` blocks that a frame is in. Each block
 * keeps its manager's __exit__ or __aexit__ method on the frame's value stack. */
#include "interpreter.h"

/* How many nested generators of contextlib are followed from one frame. */
#define MAX_GENERATORS 16

/* A frame with the blocks that it is in. */
struct block_frame {
    struct pyframe frame;
    object_list managers;
    object_list iterated; /* the asynchronous generators of its `async for` loops */
};

typedef LIST(struct block_frame) block_frame_list;

/* Returns the manager of the method in this slot, or a failed object. */
static struct object manager_in_slot(struct object *values, int64_t slot)
{
    struct pymethod method = pymethod_read(object_follow_slot(values, slot * WORD_SIZE));
    if (!text_equal(method.name, "__exit__") && !text_equal(method.name, "__aexit__"))
        return object_at(values->interpreter, 0);
    /* From 3.14 a method and its `self` take a slot each. */
    if (method.self.failed)
        method.self = object_follow_slot(values, (slot + 1) * WORD_SIZE);
    return method.self;
}

/* The top of a value stack is known only while its frame is suspended. */
static struct block_frame read_blocks(struct interpreter *interpreter, const struct pyframe *frame,
                                      bool is_suspended)
{
    struct block_frame blocks = {.frame = *frame};
    int64_t depth;
    struct object values = frame_slots_value_stack(interpreter, frame, &depth);
    if (is_suspended)
        depth = min_i64(depth, (int64_t)(frame_slots_top(object_at(interpreter, frame->address)) -
                                         values.address) /
                                   WORD_SIZE);
    else
        depth = frame_slots_block_depth(interpreter, frame);
    for (int64_t slot = 0; slot < depth; slot++) {
        struct object manager = manager_in_slot(&values, slot);
        if (!manager.failed)
            *LIST_PUSH(interpreter->read_arena, &blocks.managers) = manager;
        struct object value = object_follow_slot(&values, slot * WORD_SIZE);
        if (is_suspended && object_is_builtin(value, "async_generator"))
            *LIST_PUSH(interpreter->read_arena, &blocks.iterated) = value;
    }
    return blocks;
}

/* The generators that hold locks on a frame's behalf: those of the managers that contextlib has
 * made, and those that it iterates over. */
static object_list generators_of(struct interpreter *interpreter, struct block_frame *blocks)
{
    object_list generators = LIST_COPY(interpreter->read_arena, blocks->iterated);
    FOR_EACH (manager, &blocks->managers) {
        if (text_ends_with(object_type_name(*manager) ?: "", "GeneratorContextManager"))
            *LIST_PUSH(interpreter->read_arena, &generators) = object_attribute(*manager, "gen");
    }
    return generators;
}

static bool read_generator_frame(struct object generator, struct pyframe *frame)
{
    int state;
    bool complete;
    if (!object_is_builtin(generator, "generator") &&
        !object_is_builtin(generator, "async_generator"))
        return false;
    struct object suspended = pyframe_of_generator(&generator, &state);
    return !suspended.failed && pyframe_read(&suspended, frame, &complete);
}

/* Returns `first`, and then the generators that it leads to, but not the frame that it awaits. */
static block_frame_list follow_generators(struct interpreter *interpreter, struct block_frame first,
                                          const struct pyframe *awaited)
{
    block_frame_list all = {0};
    *LIST_PUSH(interpreter->read_arena, &all) = first;
    for (size_t i = 0; i < min_u64(all.count, MAX_GENERATORS); i++) {
        object_list generators = generators_of(interpreter, &all.items[i]);
        struct pyframe inner;
        FOR_EACH (generator, &generators) {
            if (!read_generator_frame(*generator, &inner) ||
                (awaited && inner.address == awaited->address))
                continue;
            struct block_frame blocks = read_blocks(interpreter, &inner, true);
            *LIST_PUSH(interpreter->read_arena, &all) = blocks;
        }
    }
    return all;
}

static object_list all_managers(struct interpreter *interpreter, struct block_frame first,
                                const struct pyframe *awaited)
{
    object_list managers = {0};
    block_frame_list all = follow_generators(interpreter, first, awaited);
    FOR_EACH (blocks, &all) {
        FOR_EACH (manager, &blocks->managers)
            *LIST_PUSH(interpreter->read_arena, &managers) = *manager;
    }
    return managers;
}

object_list with_blocks_managers(struct interpreter *interpreter, const struct pyframe *frame)
{
    return all_managers(interpreter, read_blocks(interpreter, frame, false), NULL);
}

object_list with_blocks_coroutine_managers(struct interpreter *interpreter,
                                           const struct pyframe *frame,
                                           const struct pyframe *awaited)
{
    struct block_frame blocks = read_blocks(interpreter, frame, true);
    /* A block has its __aexit__ on the stack while it still awaits __aenter__. */
    if (awaited && blocks.managers.count && text_equal(awaited->code->name, "__aenter__") &&
        python_self(interpreter, awaited) ==
            blocks.managers.items[blocks.managers.count - 1].address)
        blocks.managers.count--;
    return all_managers(interpreter, blocks, awaited);
}

struct object with_blocks_being_entered(struct interpreter *interpreter,
                                        const struct pyframe *frame)
{
    int64_t slot_count;
    struct object values = frame_slots_value_stack(interpreter, frame, &slot_count);
    /* Its __exit__ lies just above those of the outer blocks. */
    return manager_in_slot(&values, frame_slots_block_depth(interpreter, frame));
}

struct pystack with_blocks_holding_frames(struct interpreter *interpreter,
                                          const struct pystack *stack)
{
    struct pystack holding = {0};
    FOR_EACH (frame, &stack->frames) {
        block_frame_list all =
            follow_generators(interpreter, read_blocks(interpreter, frame, false), NULL);
        FOR_EACH (blocks, &all)
            *LIST_PUSH(interpreter->read_arena, &holding.frames) = blocks->frame;
    }
    return holding;
}
