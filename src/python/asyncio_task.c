/* Reads one task of asyncio, on its own event loop or on uvloop's. */
#include "tasks.h"

#define TASK_MAX_BYTES 512
#define LOOP_MAX_BYTES 1024

struct task_fields {
    struct object awaited, coroutine, name;
};

/* In the C implementation the fields are private, and move between patch releases. Its objects end
 * with the awaited future, the coroutine, from 3.8 the name, and from 3.7 the context. So they are
 * searched for from the end. */
static int64_t find_coroutine_offset(struct object task)
{
    const struct layout *layout = &task.interpreter->layout;
    struct object type = object_type(task);
    int64_t size = (int64_t)min_u64(object_pointer(&type, layout->type_basicsize), TASK_MAX_BYTES);
    for (int64_t offset = size - WORD_SIZE; offset > layout->object_body + WORD_SIZE;
         offset -= WORD_SIZE) {
        struct object field = object_follow(&task, offset);
        if (!layout->has_contexts && coroutine_chain_begins_at(field))
            return offset;
        if (layout->has_contexts && address_may_be_object(field.address) &&
            object_has_class(field, "Context"))
            return offset - (layout->tasks_have_names ? 2 : 1) * WORD_SIZE;
    }
    return 0;
}

static struct task_fields read_fields(struct task_reader *reader, remote_addr address)
{
    struct interpreter *interpreter = reader->interpreter;
    struct object task = object_at(interpreter, address), none = object_at(interpreter, 0);
    if (!object_has_class(task, "_asyncio.Task"))
        return (struct task_fields){object_attribute(task, "_fut_waiter"),
                                    object_attribute(task, "_coro"),
                                    object_attribute(task, "_name")};
    remote_addr type = object_type(task).address;
    const int64_t *offset = address_table_find(&reader->task_types, type);
    if (!offset) {
        int64_t *found = arena_reserve(interpreter->session_arena, sizeof(*found));
        *found = find_coroutine_offset(task);
        if (!*found)
            return (struct task_fields){none, none, none};
        address_table_add(&reader->task_types, type, found, interpreter->session_arena);
        offset = found;
    }
    return (struct task_fields){
        object_follow(&task, *offset - WORD_SIZE), object_follow(&task, *offset),
        interpreter->layout.tasks_have_names ? object_follow(&task, *offset + WORD_SIZE) : none};
}

static bool read_stack(struct task_reader *reader, struct pytask *task, bool with_locals)
{
    struct task_fields fields = read_fields(reader, task->address);
    if (!coroutine_chain_read(task, fields.coroutine, with_locals))
        return false;
    /* A coroutine of Cython does not show that it has finished, but then it awaits nothing. */
    return task->stack.frames.count || (!fields.awaited.failed && !object_is_none(fields.awaited));
}

static const char *read_name(struct object name)
{
    uint64_t flags = object_type_flags(name);
    /* Until the default name is first asked for, a task stores only its number. */
    if (flags & TPFLAGS_LONG_SUBCLASS)
        return arena_printf(name.interpreter->read_arena, "Task-%s", object_repr(name));
    return flags & TPFLAGS_UNICODE_SUBCLASS ? object_text(&name, false) : NULL;
}

/* While it runs, a loop records its thread: in an attribute, or with uvloop in a C field. */
static remote_addr read_loop_thread(struct object loop)
{
    struct interpreter *interpreter = loop.interpreter;
    struct object ident = object_attribute(loop, "_thread_id");
    if (!ident.failed)
        return object_as_uint(ident);
    struct object type = object_type(loop);
    int64_t size = min_i64(object_int(&type, interpreter->layout.type_basicsize), LOOP_MAX_BYTES);
    for (int64_t offset = interpreter->layout.object_body; offset < size; offset += WORD_SIZE) {
        size_t count;
        remote_addr word = object_pointer(&loop, offset);
        if (thread_states_of(interpreter, word, &count))
            return word;
    }
    return 0;
}

/* A forked worker has its parent's loop, which still names the thread that forked. That loop runs
 * only if a frame which the worker has not inherited can reach it. */
static bool is_inherited(struct object loop, remote_addr thread_pointer)
{
    struct interpreter *interpreter = loop.interpreter;
    struct pystack stack = python_read_stack(interpreter, thread_pointer, false), own = stack;
    for (own.frames.count = 0; own.frames.count < stack.frames.count; own.frames.count++) {
        struct frame frame = python_describe(interpreter, &stack.frames.items[own.frames.count]);
        if (frame_role(&frame) == FRAME_FORKS)
            break;
    }
    if (own.frames.count == stack.frames.count)
        return false;
    FOR_EACH (frame, &own.frames) {
        if (python_self(interpreter, frame) == loop.address ||
            frame_slots_find_variable(interpreter, frame, "loop").address == loop.address ||
            object_attribute(frame_slots_find_variable(interpreter, frame, "self"), "_loop")
                    .address == loop.address)
            return false;
    }
    return true;
}

static void identify(struct task_reader *reader, struct pytask *task)
{
    struct interpreter *interpreter = reader->interpreter;
    struct object loop = asyncio_loop_of(object_at(interpreter, task->address));
    const remote_addr *thread = address_table_find(&reader->loops, loop.address);
    if (!thread) {
        remote_addr *found = arena_reserve(interpreter->session_arena, sizeof(*found));
        *found = read_loop_thread(loop);
        if (*found && is_inherited(loop, *found))
            *found = 0;
        address_table_add(&reader->loops, loop.address, found, interpreter->session_arena);
        thread = found;
    }
    task->name = read_name(read_fields(reader, task->address).name);
    task->loop = loop.address;
    task->thread_pointer = *thread;
}

static void describe_wait(struct task_reader *reader, struct pytask *task)
{
    struct object awaited = read_fields(reader, task->address).awaited;
    task->wait.timeout = TIMEOUT_NONE;
    if (!task_wait_from_frames(reader->interpreter, task))
        asyncio_describe_future(task, awaited);
    if (!asyncio_is_pending(awaited))
        task->wait = (struct pytask_wait){
            .kind = WAIT_AWAIT, .role = ROLE_TURN, .object = task->wait.object, .fd = -1};
}

const struct task_library asyncio_library = {asyncio_list_tasks, read_stack, identify,
                                             describe_wait};
