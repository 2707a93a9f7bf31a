/* Reads greenlets as tasks: finds them, and gives each its name and its thread. */
#include <inttypes.h>

#include "greenlets.h"
#include "tasks.h"

static const char *unknown_layout_text(struct interpreter *interpreter)
{
    return arena_printf(interpreter->session_arena,
                        "its greenlets are missing, as lwpstack does not know the layout of "
                        "greenlet %s",
                        interpreter->greenlets.version);
}

static void list_greenlets(struct task_reader *reader)
{
    struct interpreter *interpreter = reader->interpreter;
    struct pytasks *result = reader->result;
    if (interpreter->greenlets.version && !interpreter->greenlets.type)
        result->problem = unknown_layout_text(interpreter);
    if (!interpreter->greenlets.type)
        return;
    address_list types = type_with_subclasses(object_at(interpreter, interpreter->greenlets.type));
    if (result->options.with_waits)
        gevent_add_waitable_types(interpreter, &types);
    bool is_complete, has_main = false, has_invalid = false;
    address_list objects = greenlet_search(reader, &types, &is_complete);
    size_t before = reader->found.count;
    reader->knows_gevent_timeouts = is_complete;
    FOR_EACH (address, &objects) {
        interpreter->read_cost = 0;
        struct greenlet greenlet = greenlet_read(object_at(interpreter, *address));
        has_main |= greenlet.is_main;
        has_invalid |= greenlet.is_genuine && greenlet.state == GREENLET_INVALID;
        if (greenlet.state >= GREENLET_RUNNING)
            task_reader_add(reader, TASK_GREENLET, *address, 0);
        if (result->options.with_waits)
            *LIST_PUSH(interpreter->session_arena, &result->waitables) = *address;
    }
    /* Every thread that uses greenlets has a main one, so its fields must have moved. */
    if (is_complete && !has_main && (has_invalid || reader->found.count > before)) {
        reader->found.count = before;
        result->problem = unknown_layout_text(interpreter);
    }
}

static bool read_stack(struct task_reader *reader, struct pytask *task, bool with_locals)
{
    struct greenlet greenlet = greenlet_read(object_at(reader->interpreter, task->address));
    task->is_running = greenlet.state == GREENLET_RUNNING;
    if (greenlet.state == GREENLET_SUSPENDED)
        task->stack = frames_read_suspended(object_at(reader->interpreter, greenlet.top_frame),
                                            &greenlet.saved, with_locals);
    /* A main greenlet that has never been suspended is no more than its thread. */
    return greenlet.state >= GREENLET_RUNNING && greenlet.stack_address;
}

/* A thread's struct pthread lies just above its stack, except for the process's first thread. */
static remote_addr find_thread(struct task_reader *reader, remote_addr stack_address)
{
    struct interpreter *interpreter = reader->interpreter;
    const struct mapping *stack = target_mapping_at(interpreter->target, stack_address);
    if (!stack)
        return 0;
    if (text_equal(stack->path, "[stack]"))
        return reader->result->options.main_thread;
    FOR_EACH (state, &interpreter->states) {
        if (state->thread_pointer > stack_address && state->thread_pointer < stack->end)
            return state->thread_pointer;
    }
    return 0;
}

/* Once gevent has patched threading, a Thread is a greenlet, and its ident is that one's address.
 */
static const char *thread_name_of(struct task_reader *reader, remote_addr greenlet)
{
    struct interpreter *interpreter = reader->interpreter;
    if (!reader->has_thread_names) {
        struct container_iter threads =
            container_iter_dict(imports_global(interpreter, "threading", "_active"));
        while (container_next(&threads)) {
            remote_addr ident = object_as_uint(threads.key);
            const char *name = thread_names_read(threads.value);
            if (name && !address_table_find(&reader->thread_names, ident))
                address_table_add(&reader->thread_names, ident,
                                  arena_strdup(interpreter->session_arena, name),
                                  interpreter->session_arena);
        }
        reader->has_thread_names = true;
    }
    return address_table_find(&reader->thread_names, greenlet);
}

/* gevent numbers a greenlet when its name is first asked for. No other field of it is an int. */
static const char *gevent_name_of(struct object object)
{
    if (!object_has_class(object, "Greenlet"))
        return NULL;
    struct object ident = object_attribute(object, "_ident");
    object_list fields = ident.failed ? object_fields(object) : (object_list){&ident, 1, 1};
    FOR_EACH (field, &fields) {
        int64_t number = object_as_count(*field);
        if (number >= 0)
            return arena_printf(object.interpreter->read_arena, "Greenlet-%" PRId64, number);
    }
    return NULL;
}

static void identify(struct task_reader *reader, struct pytask *task)
{
    struct object object = object_at(reader->interpreter, task->address);
    struct greenlet greenlet = greenlet_read(object);
    task->thread_pointer = find_thread(reader, greenlet.stack_address);
    task->is_main_greenlet = greenlet.is_main;
    /* eventlet's hub is a plain greenlet, so only its frames tell. */
    struct pystack stack = task->is_running
                               ? python_read_stack(reader->interpreter, task->thread_pointer, false)
                               : task->stack;
    task->is_hub = object_has_class(object, "Hub") ||
                   (stack.frames.count && pyframe_is(&stack.frames.items[stack.frames.count - 1],
                                                     "eventlet/hubs/hub.py", "run"));
    task->name = object_as_text(object_attribute(object, "name"));
    if (!task->name && (greenlet.is_main || task->is_hub))
        task->name = greenlet.is_main ? "main" : "hub";
    if (!task->name)
        task->name = thread_name_of(reader, task->address) ?: gevent_name_of(object);
}

const struct task_library greenlet_library = {list_greenlets, read_stack, identify,
                                              gevent_describe_wait};
