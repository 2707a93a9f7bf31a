/* The asyncio tasks that are suspended, and what each one awaits. Nothing is held for this. */
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"

#define WORD ((int64_t)sizeof(remote_addr))
#define MAX_TASKS 100000
#define MAX_CHAIN 10000
#define LARGEST_TASK 512

/* Words of the section .AsyncioDebug. */
enum {
    DEBUG_TASK_NODE = 6,
    DEBUG_INTERP_TASKS = 8,
    DEBUG_THREAD_TASKS = 12,
};

static void add_set(address_list *tasks, struct object set, bool weak)
{
    struct interpreter *interpreter = set.interpreter;
    struct items members = items_of_set(weak ? items_find(items_of_attributes(set), "data") : set);
    while (tasks->count <= MAX_TASKS && items_next(&members))
        *LIST_PUSH(interpreter->look_arena, tasks) =
            weak ? object_pointer(&members.key, interpreter->layout.object_body)
                 : members.key.address;
}

static void add_ring(address_list *tasks, struct object head, uint64_t node_offset)
{
    for (struct object node = object_follow(&head, 0);
         !node.failed && node.address != head.address && tasks->count <= MAX_TASKS;
         node = object_follow(&node, 0))
        *LIST_PUSH(head.interpreter->look_arena, tasks) = node.address - node_offset;
}

static remote_addr find_debug_section(struct interpreter *interpreter, struct modules *modules)
{
    FOR_EACH (module, modules_list(modules)) {
        if (text_starts_with(text_basename(module_path(*module)), "_asyncio."))
            return module_section(*module, ".AsyncioDebug");
    }
    return module_section(interpreter->module, ".AsyncioDebug");
}

static void add_rings(address_list *tasks, struct object interp, struct object debug)
{
    struct interpreter *interpreter = interp.interpreter;
    const struct layout *layout = &interpreter->layout;
    uint64_t node = object_pointer(&debug, DEBUG_TASK_NODE * WORD);
    uint64_t in_thread = object_pointer(&debug, DEBUG_THREAD_TASKS * WORD);
    uint64_t in_interp = object_pointer(&debug, DEBUG_INTERP_TASKS * WORD);
    if (debug.failed)
        return;
    add_ring(tasks, object_at(interpreter, interp.address + in_interp), node);
    struct object thread = object_follow(&interp, layout->interp_threads);
    for (int steps = 0; !thread.failed && steps < MAX_TASKS; steps++) {
        add_ring(tasks, object_at(interpreter, thread.address + in_thread), node);
        thread = object_follow(&thread, layout->thread_next);
    }
}

static address_list list_tasks(struct interpreter *interpreter, remote_addr debug)
{
    address_list tasks = {0};
    FOR_EACH (address, &interpreter->interps) {
        struct object interp = object_at(interpreter, *address);
        add_set(&tasks, module_global(interp, "asyncio.tasks", "_all_tasks"), true);
        add_set(&tasks, module_global(interp, "asyncio.tasks", "_scheduled_tasks"), true);
        add_set(&tasks, module_global(interp, "asyncio.tasks", "_eager_tasks"), false);
        add_rings(&tasks, interp, object_at(interpreter, debug));
    }
    return tasks;
}

struct task {
    struct object coroutine, name;
};

/* The fields of a task in C are private, and move between patch releases. Its last object is always
 * its context, after its coroutine and its name. */
static struct task read_task(struct object object)
{
    struct interpreter *interpreter = object.interpreter;
    const struct layout *layout = &interpreter->layout;
    struct task task = {items_find(items_of_attributes(object), "_coro"),
                        items_find(items_of_attributes(object), "_name")};
    struct object type = object_follow(&object, layout->object_type);
    int64_t at = (int64_t)min_u64(object_pointer(&type, layout->type_size), LARGEST_TASK);
    while (task.coroutine.failed && (at -= WORD) > layout->object_body + WORD) {
        const char *name = object_type_name(object_follow(&object, at));
        if (!text_equal(name, "Context") && !text_equal(name, "_contextvars.Context"))
            continue;
        if (layout->tasks_have_names)
            task.name = object_follow(&object, at -= WORD);
        task.coroutine = object_follow(&object, at - WORD);
        break;
    }
    return task;
}

static const char *name_of(struct object name)
{
    uint64_t flags = object_flags(name);
    /* A name that nobody has asked for is still a number. */
    if (flags & TYPE_IS_INT)
        return arena_printf(name.interpreter->look_arena, "Task-%s", object_repr(name));
    return flags & TYPE_IS_TEXT ? object_text(&name, false) : NULL;
}

/* Through the objects that only stand for one: a coroutine or a generator, or a failed object. */
static struct object unwrap(struct object object)
{
    static const char *const wrappers[] = {"coroutine_wrapper", "async_generator_asend",
                                           "async_generator_athrow", "anext_awaitable"};
    for (int turn = 0; turn < 2; turn++) {
        for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
            if (object_is(object, wrappers[i]))
                object = object_follow(&object, object.interpreter->layout.object_body);
        }
    }
    object.failed |= !object_is(object, "coroutine") && !object_is(object, "generator") &&
                     !object_is(object, "async_generator");
    return object;
}

/* Failed if it is running, or has finished. */
static struct object suspended_frame(struct object *coroutine, int *state)
{
    const struct layout *layout = &coroutine->interpreter->layout;
    bool is_object = layout->frames == FRAMES_ARE_OBJECTS;
    struct object frame = is_object ? object_follow(coroutine, layout->gen_frame)
                                    : object_at(coroutine->interpreter,
                                                coroutine->address + (uint64_t)layout->gen_frame);
    if (!layout->gen_state) {
        frame.failed |= !object_pointer(&frame, layout->frame_stack_top);
        return frame;
    }
    *state = (int8_t)object_field(is_object ? &frame : coroutine, layout->gen_state, 1);
    frame.failed |= coroutine->failed || *state >= layout->gen_running;
    return frame;
}

/* Whether it stopped in an await or a yield from, and not in a yield or before its start. */
static bool is_awaiting(struct object *object, const struct pyframe *frame, int state)
{
    const struct layout *layout = &object->interpreter->layout;
    struct object code = object_at(object->interpreter, frame->code->address);
    if (layout->has_awaiting_state)
        return state >= layout->gen_awaiting;
    /* The next instruction resumes it, and its argument says from what. */
    if (layout->frames != FRAMES_ARE_OBJECTS)
        return frame->position > frame->code->first_traceable &&
               object_field(&code, layout->code_bytecode + frame->position + CODE_UNIT + 1, 1) >= 2;
    struct object bytecode = object_follow(&code, layout->code_bytecode);
    return frame->position >= 0 &&
           (int)object_field(&bytecode, layout->bytes_data + frame->position + CODE_UNIT, 1) ==
               layout->yield_from;
}

static struct object awaited_by(struct object *frame)
{
    const struct layout *layout = &frame->interpreter->layout;
    remote_addr base = layout->frame_stack ? object_pointer(frame, layout->frame_stack)
                                           : frame->address + (uint64_t)layout->frame_locals;
    remote_addr top = layout->frame_stack_top
                          ? object_pointer(frame, layout->frame_stack_top)
                          : base + (uint64_t)(object_int(frame, layout->frame_stack_depth) * WORD);
    struct object stack = object_at(frame->interpreter, top);
    return object_follow_slot(&stack, -WORD * (1 + layout->awaited_below));
}

/* Outermost first. */
static struct pystack read_chain(struct object awaited, bool with_locals)
{
    struct pystack chain = {0};
    struct arena *arena = awaited.interpreter->look_arena;
    for (struct object coroutine; !(coroutine = unwrap(awaited)).failed;) {
        int state = 0;
        bool begun;
        struct pyframe frame;
        struct object object = suspended_frame(&coroutine, &state);
        if (object.failed)
            break;
        if (!pyframe_read(&object, &frame, &begun) || chain.frames.count == MAX_CHAIN) {
            chain.cut = "its chain of coroutines is corrupt, or longer than 10,000";
            break;
        }
        frame.locals = with_locals ? locals_read(object, frame.code) : NULL;
        *LIST_PUSH(arena, &chain.frames) = frame;
        if (!is_awaiting(&object, &frame, state))
            break;
        awaited = awaited_by(&object);
    }
    return chain;
}

static int compare_tasks(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    return strverscmp(a->name ?: "", b->name ?: "")
               ?: strcmp(a->frames.items->function, b->frames.items->function);
}

static int compare_addresses(const void *a, const void *b)
{
    return compare_u64(*(const remote_addr *)a, *(const remote_addr *)b);
}

const char *python_read_tasks(struct interpreter *interpreter, struct modules *modules,
                              bool with_locals, thread_list *tasks, struct arena *arena)
{
    if (interpreter->layout.tasks == TASKS_UNKNOWN)
        return "asyncio tasks are read from CPython 3.7 on";
    remote_addr debug =
        interpreter->layout.tasks == TASKS_IN_LISTS ? find_debug_section(interpreter, modules) : 0;
    aside_begin(interpreter, arena);
    address_list addresses = list_tasks(interpreter, debug);
    LIST_SORT(&addresses, compare_addresses);
    struct pystack *chains = arena_alloc(arena, addresses.count * sizeof(*chains));
    for (size_t i = 0; i < addresses.count; i++)
        chains[i] =
            read_chain(read_task(object_at(interpreter, addresses.items[i])).coroutine, false);
    aside_end(interpreter);

    /* The loop may be running, so a chain counts only if it is the same twice. */
    aside_begin(interpreter, arena);
    for (size_t i = 0; i < addresses.count; i++) {
        struct task task = read_task(object_at(interpreter, addresses.items[i]));
        struct pystack chain = read_chain(task.coroutine, with_locals);
        if (!chain.frames.count || (i && addresses.items[i] == addresses.items[i - 1]))
            continue;
        struct thread *thread = LIST_PUSH(arena, tasks);
        thread->name = name_of(task.name);
        thread->python_cut = chain.cut;
        if (!chain.cut && !python_stacks_agree(&chain, &chains[i], false))
            thread->python_cut = "it ran while it was read, so those above may mix two moments";
        for (size_t depth = chain.frames.count; depth-- > 0;)
            *LIST_PUSH(arena, &thread->frames) =
                python_describe(interpreter, &chain.frames.items[depth]);
    }
    aside_end(interpreter);
    LIST_SORT(tasks, compare_tasks);
    return addresses.count > MAX_TASKS ? "only its first 100,000 asyncio tasks were read" : NULL;
}
