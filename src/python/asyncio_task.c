/* Reads one asyncio task: its name, and the chain of coroutines that await each other. */
#include "interpreter.h"

#define MAX_CHAIN_LENGTH 10000
#define TASK_MAX_BYTES 512

struct task_fields {
    struct object coroutine, name;
};

/* A task that is implemented in Python has these fields as attributes. In the C implementation they
 * are private, and move between patch releases. Its last object is always its context, and its
 * coroutine and name come just before that, so the context is searched for from the end. */
static struct task_fields read_task_fields(struct object object)
{
    struct interpreter *interpreter = object.interpreter;
    const struct layout *layout = &interpreter->layout;
    struct task_fields task = {
        .coroutine = container_find(container_iter_attributes(object), "_coro"),
        .name = container_find(container_iter_attributes(object), "_name"),
    };
    struct object type = object_follow(&object, layout->object_type);
    int64_t size = (int64_t)min_u64(object_pointer(&type, layout->type_basicsize), TASK_MAX_BYTES);
    if (!task.coroutine.failed)
        return task;
    for (int64_t offset = size - WORD_SIZE; offset > layout->object_body + WORD_SIZE;
         offset -= WORD_SIZE) {
        const char *name = object_type_name(object_follow(&object, offset));
        if (!text_equal(name, "Context") && !text_equal(name, "_contextvars.Context"))
            continue;
        if (layout->tasks_have_names) {
            offset -= WORD_SIZE;
            task.name = object_follow(&object, offset);
        }
        task.coroutine = object_follow(&object, offset - WORD_SIZE);
        break;
    }
    return task;
}

static const char *read_task_name(struct object name)
{
    uint64_t flags = object_type_flags(name);
    /* Until the default name is first asked for, a task stores only its number. */
    if (flags & TPFLAGS_LONG_SUBCLASS)
        return arena_printf(name.interpreter->read_arena, "Task-%s", object_repr(name));
    return flags & TPFLAGS_UNICODE_SUBCLASS ? object_text(&name, false) : NULL;
}

/* Returns the coroutine or generator that `object` is or wraps, or else a failed object. A wrapper
 * has the wrapped object as its first field, and that may be a second wrapper. */
static struct object unwrap_coroutine(struct object object)
{
    static const char *const wrappers[] = {"coroutine_wrapper", "async_generator_asend",
                                           "async_generator_athrow", "anext_awaitable"};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
            if (object_is_builtin(object, wrappers[i]))
                object = object_follow(&object, object.interpreter->layout.object_body);
        }
    }
    object.failed |= !object_is_builtin(object, "coroutine") &&
                     !object_is_builtin(object, "generator") &&
                     !object_is_builtin(object, "async_generator");
    return object;
}

/* Whether a coroutine is suspended in an await or a yield from, as opposed to a plain yield or its
 * start. `object` and `frame` are the same frame. */
static bool is_awaiting(struct object *object, const struct pyframe *frame, int state)
{
    const struct layout *layout = &object->interpreter->layout;
    struct object code = object_at(object->interpreter, frame->code->address);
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
    return frame->position >= 0 &&
           (int)object_field(&bytecode, layout->bytes_data + frame->position + CODE_UNIT_SIZE, 1) ==
               layout->yield_from_opcode;
}

/* The object that a suspended frame awaits, which is at or near the top of its value stack. */
static struct object awaited_object(struct object *frame)
{
    const struct layout *layout = &frame->interpreter->layout;
    remote_addr base = layout->frame_valuestack
                           ? object_pointer(frame, layout->frame_valuestack)
                           : frame->address + (uint64_t)layout->frame_localsplus;
    remote_addr top =
        layout->frame_stack_top
            ? object_pointer(frame, layout->frame_stack_top)
            : base + (uint64_t)(object_int(frame, layout->frame_stack_depth) * WORD_SIZE);
    struct object stack = object_at(frame->interpreter, top);
    return object_follow_slot(&stack, -WORD_SIZE * (1 + layout->slots_above_awaited));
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
        if (!is_awaiting(&object, &frame, state))
            return chain;
        awaited = awaited_object(&object);
    }
}

struct pytask pytask_read(struct object object, bool with_locals)
{
    struct task_fields task = read_task_fields(object);
    return (struct pytask){.name = read_task_name(task.name),
                           .coroutine = task.coroutine.address,
                           .chain = read_await_chain(task.coroutine, with_locals)};
}
