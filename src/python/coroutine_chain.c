/* Reads the stack of a task of asyncio or trio: a chain of coroutines that await each other. */
#include "tasks.h"

#define MAX_CHAIN_LENGTH 10000

/* Returns the coroutine or generator that `object` is or wraps, or else a failed object. A wrapper
 * has the wrapped object as its first field, and that may be a second wrapper. asyncio's own, for
 * its debug mode, is a Python class. */
static struct object unwrap_coroutine(struct object object)
{
    static const char *const wrappers[] = {"coroutine_wrapper", "async_generator_asend",
                                           "async_generator_athrow", "anext_awaitable"};
    if (text_equal(object_type_name(object), "CoroWrapper"))
        object = object_attribute(object, "gen");
    for (int pass = 0; pass < 3; pass++) {
        const char *type =
            object_type_flags(object) & TPFLAGS_HEAPTYPE ? NULL : object_type_name(object);
        if (text_equal(type, "coroutine") || text_equal(type, "generator") ||
            text_equal(type, "async_generator"))
            return object;
        if (!text_starts_with_any(type, wrappers, COUNT_OF(wrappers)))
            break;
        object = object_follow(&object, object.interpreter->layout.object_body);
    }
    object.failed = true;
    return object;
}

bool coroutine_chain_begins_at(struct object object)
{
    return address_may_be_object(object.address) && !unwrap_coroutine(object).failed;
}

/* Whether a coroutine is suspended in an await or a yield from, as opposed to a plain yield or its
 * start. */
static bool is_awaiting(struct interpreter *interpreter, const struct pyframe *frame, int state)
{
    const struct layout *layout = &interpreter->layout;
    struct object code = object_at(interpreter, frame->code->address);
    if (layout->has_awaiting_state)
        return state >= layout->gen_awaiting;
    /* In 3.11 and 3.12 the next instruction is RESUME, whose argument is 2 after a yield from and 3
     * after an await. */
    if (layout->frames != FRAMES_ARE_OBJECTS)
        return frame->position > frame->code->first_traceable &&
               object_field(&code, layout->code_bytecode + frame->position + CODE_UNIT_SIZE + 1,
                            1) >= 2;
    /* Before 3.11 the next instruction is YIELD_FROM, which is repeated until the await ends. */
    struct object bytecode = object_follow(&code, layout->code_bytecode);
    int64_t next = layout->bytes_data + frame->position + layout->yield_from_distance;
    return frame->position >= 0 &&
           (int)object_field(&bytecode, next, 1) == layout->yield_from_opcode;
}

/* The object that a suspended frame awaits, which is at or near the top of its value stack. */
static struct object awaited_object(struct object frame)
{
    struct object stack = object_at(frame.interpreter, frame_slots_top(frame));
    return object_follow_slot(&stack,
                              -WORD_SIZE * (1 + frame.interpreter->layout.slots_above_awaited));
}

/* Returns why a chain cannot be followed into `awaited`, which is not a coroutine. Returns NULL for
 * the iterator of a future, where a chain normally ends. */
static const char *truncation_reason(struct object awaited)
{
    const char *type = object_type_name(awaited);
    if (!type)
        return TASK_RAN_MESSAGE;
    if (text_ends_with(type, "FutureIter"))
        return NULL;
    return arena_printf(awaited.interpreter->read_arena,
                        "what it awaits, of the type %s, cannot be followed", type);
}

/* The frames come out with the outermost first. */
static struct pystack read_await_chain(struct object awaited, bool with_locals)
{
    struct pystack chain = {0};
    for (;;) {
        int state = 0;
        bool complete;
        struct pyframe frame;
        struct object coroutine = unwrap_coroutine(awaited);
        struct object object = pyframe_of_generator(&coroutine, &state);
        if (coroutine.failed) {
            if (!awaited.failed || chain.frames.count)
                chain.truncated = truncation_reason(awaited);
            return chain;
        }
        if (object.failed) {
            if (chain.frames.count)
                chain.truncated = TASK_RAN_MESSAGE;
            return chain;
        }
        if (!pyframe_read(&object, &frame, &complete) || chain.frames.count == MAX_CHAIN_LENGTH) {
            chain.truncated = "its chain of coroutines is corrupt, or longer than 10,000";
            return chain;
        }
        frame.locals = with_locals ? locals_read(object, frame.code) : NULL;
        *LIST_PUSH(awaited.interpreter->read_arena, &chain.frames) = frame;
        if (!is_awaiting(awaited.interpreter, &frame, state))
            return chain;
        awaited = awaited_object(object);
    }
}

/* A running task gets just its outermost frame, with no position. */
static bool read_running_frame(struct pytask *task, struct object outermost)
{
    const struct layout *layout = &outermost.interpreter->layout;
    int state = 0;
    bool complete;
    struct pyframe frame;
    struct object coroutine = unwrap_coroutine(outermost);
    struct object object =
        object_at(outermost.interpreter, pyframe_of_generator(&coroutine, &state).address);
    if (coroutine.failed || (layout->gen_state && state != layout->gen_running) ||
        !pyframe_read(&object, &frame, &complete))
        return false;
    frame.position = 0;
    *LIST_PUSH(outermost.interpreter->read_arena, &task->stack.frames) = frame;
    return true;
}

bool coroutine_chain_read(struct pytask *task, struct object coroutine, bool with_locals)
{
    task->stack = read_await_chain(coroutine, with_locals);
    struct pyframe *frames = task->stack.frames.items;
    size_t count = task->stack.frames.count;
    for (size_t i = 0; i < count / 2; i++) {
        struct pyframe outer = frames[i];
        frames[i] = frames[count - 1 - i];
        frames[count - 1 - i] = outer;
    }
    if (count || task->stack.truncated)
        return true;
    task->is_running = read_running_frame(task, coroutine);
    return task->is_running;
}
