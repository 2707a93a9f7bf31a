/* Finds all asyncio tasks of the process. No thread is held meanwhile, so tasks can change while
 * they are read. */
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"

#define MAX_TASKS 100000

/* From 3.14, the section .AsyncioDebug is an array of offsets. These are the indexes of three: of
 * the list node in a task, and of the list heads in an interpreter and in a thread state. */
enum {
    DEBUG_TASK_NODE = 6,
    DEBUG_INTERP_TASKS = 8,
    DEBUG_THREAD_TASKS = 12,
};

/* With `weak`, `set` is a WeakSet. Its attribute `data` is a set of weak references, each of which
 * has its referent as its first field. */
static void add_from_set(address_list *tasks, struct object set, bool weak)
{
    struct interpreter *interpreter = set.interpreter;
    struct container_iter members =
        container_iter_set(weak ? container_find(container_iter_attributes(set), "data") : set);
    while (tasks->count <= MAX_TASKS && container_next(&members))
        *LIST_PUSH(interpreter->read_arena, tasks) =
            weak ? object_pointer(&members.key, interpreter->layout.object_body)
                 : members.key.address;
}

/* Follows a circular linked list. Returns false if it breaks off before it returns to `head`. */
static bool add_from_list(address_list *tasks, struct object head, uint64_t node_offset)
{
    struct object node = object_follow(&head, 0);
    for (; !node.failed && node.address != head.address && tasks->count <= MAX_TASKS;
         node = object_follow(&node, 0))
        *LIST_PUSH(head.interpreter->read_arena, tasks) = node.address - node_offset;
    return !node.failed;
}

/* The section is in the _asyncio extension, or in the interpreter if that module is built in. */
static remote_addr find_debug_section(struct interpreter *interpreter, struct modules *modules)
{
    FOR_EACH (module, modules_list(modules)) {
        if (text_starts_with(text_basename(module_path(*module)), "_asyncio."))
            return module_section(*module, ".AsyncioDebug");
    }
    return module_section(interpreter->module, ".AsyncioDebug");
}

/* Adds the tasks in the linked lists of an interpreter and of its threads. Returns why some are
 * missing, or NULL. */
static const char *add_from_interp_lists(address_list *tasks, struct object interp,
                                         struct modules *modules)
{
    struct interpreter *interpreter = interp.interpreter;
    const struct layout *layout = &interpreter->layout;
    if (layout->tasks != TASKS_IN_LISTS ||
        container_module_global(interp, "_asyncio", "Task").failed)
        return NULL;
    struct object debug = object_at(interpreter, find_debug_section(interpreter, modules));
    uint64_t node_offset = object_pointer(&debug, DEBUG_TASK_NODE * WORD_SIZE);
    uint64_t thread_list_offset = object_pointer(&debug, DEBUG_THREAD_TASKS * WORD_SIZE);
    uint64_t interp_list_offset = object_pointer(&debug, DEBUG_INTERP_TASKS * WORD_SIZE);
    if (debug.failed)
        return "its asyncio tasks cannot be listed without the file of the module _asyncio";
    bool complete = add_from_list(
        tasks, object_at(interpreter, interp.address + interp_list_offset), node_offset);
    struct object thread = object_follow(&interp, layout->interp_threads);
    for (int steps = 0; !thread.failed && steps < MAX_TASKS; steps++) {
        complete &= add_from_list(
            tasks, object_at(interpreter, thread.address + thread_list_offset), node_offset);
        thread = object_follow(&thread, layout->thread_next);
    }
    return complete ? NULL
                    : "its list of asyncio tasks changed while it was read, so some are missing";
}

static address_list list_tasks(struct interpreter *interpreter, struct modules *modules,
                               const char **problem)
{
    address_list tasks = {0};
    FOR_EACH (address, &interpreter->interps) {
        struct object interp = object_at(interpreter, *address);
        add_from_set(&tasks, container_module_global(interp, "asyncio.tasks", "_all_tasks"), true);
        add_from_set(&tasks, container_module_global(interp, "asyncio.tasks", "_scheduled_tasks"),
                     true);
        add_from_set(&tasks, container_module_global(interp, "asyncio.tasks", "_eager_tasks"),
                     false);
        *problem = add_from_interp_lists(&tasks, interp, modules) ?: *problem;
    }
    return tasks;
}

static int compare_tasks(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    return strverscmp(a->name ?: "", b->name ?: "")
               ?: compare_u64(a->frames.count, b->frames.count);
}

static int compare_addresses(const void *a, const void *b)
{
    return compare_u64(*(const remote_addr *)a, *(const remote_addr *)b);
}

static struct pytask read_task_uncached(struct object object, bool with_locals)
{
    page_cache_flush(object.interpreter->pages);
    locals_reset(object.interpreter);
    return pytask_read(object, with_locals);
}

/* Reads a task twice, each time with an empty page cache, and marks it as truncated if the two
 * reads differ. */
static struct pytask read_task_twice(struct object object, bool with_locals)
{
    struct pytask first = read_task_uncached(object, false);
    struct pytask task = read_task_uncached(object, with_locals);
    if (task.chain.frames.count && !task.chain.truncated &&
        (first.coroutine != task.coroutine || !text_equal(first.name, task.name) ||
         !python_stacks_agree(&first.chain, &task.chain, false)))
        task.chain.truncated = TASK_RAN_MESSAGE;
    return task;
}

/* A task that is running or has finished is left out. */
static void add_task(struct interpreter *interpreter, const struct pytask *task, thread_list *tasks)
{
    if (!task->chain.frames.count && !task->chain.truncated)
        return;
    struct thread *thread = LIST_PUSH(interpreter->read_arena, tasks);
    thread->name = task->name;
    thread->python_truncated = task->chain.truncated;
    for (size_t depth = task->chain.frames.count; depth-- > 0;)
        *LIST_PUSH(interpreter->read_arena, &thread->frames) =
            python_describe(interpreter, &task->chain.frames.items[depth]);
}

const char *python_read_tasks(struct interpreter *interpreter, struct modules *modules,
                              bool with_locals, bool read_twice, thread_list *tasks,
                              struct arena *arena)
{
    *tasks = (thread_list){0};
    if (interpreter->layout.tasks == TASKS_ABSENT)
        return "asyncio tasks are read from CPython 3.7 on";
    side_read_begin(interpreter, arena);
    const char *problem = NULL;
    address_list addresses = list_tasks(interpreter, modules, &problem);
    LIST_SORT(&addresses, compare_addresses);
    FOR_EACH (address, &addresses) {
        if (address > addresses.items && address[0] == address[-1])
            continue;
        /* No thread is held, so each task may take the full time for its locals. */
        interpreter->locals_time = 0;
        struct object object = object_at(interpreter, *address);
        struct pytask task =
            read_twice ? read_task_twice(object, with_locals) : pytask_read(object, with_locals);
        add_task(interpreter, &task, tasks);
    }
    if (interpreter->read_cost > READ_BUDGET)
        problem = "its asyncio tasks are too many or corrupt, so some are missing";
    python_end_read(interpreter);
    LIST_SORT(tasks, compare_tasks);
    return addresses.count > MAX_TASKS ? "only its first 100,000 asyncio tasks were read" : problem;
}
