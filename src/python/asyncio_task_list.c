/* Lists the tasks of asyncio, in each of the ways in which its versions keep them. */
#include "tasks.h"

#define MAX_THREADS 100000
#define MAX_WALKS 3
/* How much of the static data of 3.6's module _asyncio is searched for its set of tasks. */
#define STATIC_DATA_BYTES 512

/* From 3.14, the section .AsyncioDebug is an array of offsets. These are the indexes of three: of
 * the list node in a task, and of the list heads in an interpreter and in a thread state. */
enum {
    DEBUG_TASK_NODE = 6,
    DEBUG_INTERP_TASKS = 8,
    DEBUG_THREAD_TASKS = 12,
};

/* With `weak`, `set` is a WeakSet. Its attribute `data` is a set of weak references, each of which
 * has its referent as its first field. */
static void add_from_set(struct task_reader *reader, struct object set, bool weak)
{
    struct container_iter members = container_iter_set(weak ? object_attribute(set, "data") : set);
    while (container_next(&members)) {
        remote_addr task = weak ? object_pointer(&members.key, set.interpreter->layout.object_body)
                                : members.key.address;
        if (!task_reader_add(reader, TASK_ASYNCIO, task, 0))
            return;
    }
}

/* Follows a circular linked list. Returns false if it breaks off, or loops, before it returns to
 * `head`. */
static bool add_from_list(struct task_reader *reader, struct object head, uint64_t node_offset)
{
    struct object node = object_follow(&head, 0);
    remote_addr checkpoint = 0;
    for (size_t steps = 1; !node.failed && node.address != checkpoint; steps++) {
        if (node.address == head.address ||
            !task_reader_add(reader, TASK_ASYNCIO, node.address - node_offset, 0))
            return true;
        if (!(steps & (steps - 1)))
            checkpoint = node.address;
        node = object_follow(&node, 0);
    }
    return false;
}

/* Returns the extension _asyncio, or the interpreter if that module is built in. */
static struct module *find_extension(const struct task_reader *reader)
{
    FOR_EACH (module, modules_list(reader->modules)) {
        if (text_starts_with(text_basename(module_path(*module)), "_asyncio."))
            return *module;
    }
    return reader->interpreter->module;
}

/* Adds the tasks in the linked lists of an interpreter and of its threads. Returns false if a list
 * has changed meanwhile. */
static bool add_from_interp_lists(struct task_reader *reader, struct object interp,
                                  struct object debug)
{
    struct interpreter *interpreter = reader->interpreter;
    const struct layout *layout = &interpreter->layout;
    uint64_t node_offset = object_pointer(&debug, DEBUG_TASK_NODE * WORD_SIZE);
    uint64_t thread_list_offset = object_pointer(&debug, DEBUG_THREAD_TASKS * WORD_SIZE);
    uint64_t interp_list_offset = object_pointer(&debug, DEBUG_INTERP_TASKS * WORD_SIZE);
    bool complete = add_from_list(
        reader, object_at(interpreter, interp.address + interp_list_offset), node_offset);
    struct object thread = object_follow(&interp, layout->interp_threads);
    for (int steps = 0; !thread.failed && steps < MAX_THREADS; steps++) {
        complete &= add_from_list(
            reader, object_at(interpreter, thread.address + thread_list_offset), node_offset);
        thread = object_follow(&thread, layout->thread_next);
    }
    return complete;
}

/* A task that finishes during a walk takes the rest of the list with it, so the walk is repeated.
 */
static void add_from_lists(struct task_reader *reader, struct object interp)
{
    struct object debug =
        object_at(reader->interpreter, module_section(find_extension(reader), ".AsyncioDebug"));
    if (!object_pointer(&debug, DEBUG_TASK_NODE * WORD_SIZE)) {
        reader->result->problem =
            "its asyncio tasks cannot be listed without the file of the module _asyncio";
        return;
    }
    for (int attempt = 0; attempt < MAX_WALKS; attempt++) {
        if (add_from_interp_lists(reader, interp, debug))
            return;
        page_cache_flush(reader->interpreter->pages);
    }
    reader->result->list_changed = true;
}

/* In 3.6, the set of the tasks that are written in C is a static variable. */
static void add_from_static_set(struct task_reader *reader)
{
    struct module *extension = find_extension(reader);
    struct region bss =
        extension == reader->interpreter->module ? (struct region){0} : module_bss(extension);
    struct object data = object_at(reader->interpreter, bss.start - bss.start % WORD_SIZE);
    for (int64_t offset = 0; offset < (int64_t)min_u64(bss.size, STATIC_DATA_BYTES);
         offset += WORD_SIZE) {
        struct object variable = object_follow(&data, offset);
        if (object_has_class(variable, "WeakSet")) {
            add_from_set(reader, variable, true);
            return;
        }
    }
    reader->result->problem =
        "its asyncio tasks cannot be listed without the file of the module _asyncio";
}

static struct object globals_of(struct object interp, const char *module)
{
    return imports_is_main_interp(interp) ? imports_globals(interp.interpreter, module)
                                          : imports_globals_in(interp, module);
}

static void add_from_interp(struct task_reader *reader, struct object interp)
{
    const struct layout *layout = &reader->interpreter->layout;
    struct object module = globals_of(interp, "asyncio.tasks");
    if (module.failed)
        return;
    struct container_iter globals = container_iter_dict(module);
    bool has_extension = !globals_of(interp, "_asyncio").failed;
    if (layout->tasks == TASKS_IN_CLASS) {
        struct object class = container_find(globals, has_extension ? "_PyTask" : "Task");
        struct object attributes = object_follow(&class, layout->type_dict);
        add_from_set(reader, container_find(container_iter_dict(attributes), "_all_tasks"), true);
        if (has_extension)
            add_from_static_set(reader);
        return;
    }
    add_from_set(reader, container_find(globals, "_all_tasks"), true);
    add_from_set(reader, container_find(globals, "_scheduled_tasks"), true);
    add_from_set(reader, container_find(globals, "_eager_tasks"), false);
    if (layout->tasks == TASKS_IN_LISTS && has_extension)
        add_from_lists(reader, interp);
}

void asyncio_list_tasks(struct task_reader *reader)
{
    FOR_EACH (interp, &reader->interpreter->interps) {
        if (reader->interpreter->layout.tasks != TASKS_ABSENT)
            add_from_interp(reader, object_at(reader->interpreter, *interp));
    }
}
