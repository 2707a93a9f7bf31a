/* Finds the tasks that something will or may cancel, whose waits therefore have an end. A timer may
 * do so, or a parent's timeout, or a watchdog: code that can go on by itself, calls `cancel` or
 * `kill`, and has the task within reach. */
#include "tasks.h"

/* Bounds on the search from a watchdog's variables, as in self.jobs[key].task. */
#define MAX_REACH_DEPTH 3
#define MAX_REACHED_OBJECTS 200000

struct deadline_search {
    struct task_reader *reader;
    struct address_table cancelling_codes; /* by code object, a bool */
    size_t reached;
};

static struct pytask *task_at(const struct task_reader *reader, remote_addr address)
{
    return (struct pytask *)python_find_task(reader->result, address);
}

/* Whether the object's members lead all over the program. */
static bool is_shared_widely(struct object object)
{
    return object_type_flags(object) & TPFLAGS_TYPE_SUBCLASS ||
           object_has_class(object, "module") || object_has_class(object, "function") ||
           object_has_class(object, "AbstractEventLoop") || object_has_class(object, "Hub");
}

/* Gives the tasks that `objects` are, or lead to, a timeout of the given kind. */
static void mark_reached(struct deadline_search *search, object_list objects, remote_addr spared,
                         enum wait_timeout_kind timeout)
{
    struct interpreter *interpreter = search->reader->interpreter;
    for (int depth = 0; depth <= MAX_REACH_DEPTH; depth++) {
        object_list next = {0};
        FOR_EACH (object, &objects) {
            struct pytask *task =
                task_at(search->reader, object->address)
                    ?: task_at(search->reader, python_future_task(interpreter, object->address));
            if (task && task->address != spared) {
                task->may_be_cancelled = true;
                if (task->wait.timeout != TIMEOUT_SET)
                    task->wait.timeout = timeout;
            }
            if (task || depth == MAX_REACH_DEPTH || search->reached >= MAX_REACHED_OBJECTS ||
                is_shared_widely(*object))
                continue;
            object_list members = container_values(*object, MAX_REACHED_OBJECTS - search->reached);
            members = members.count ? members : object_members(*object);
            search->reached += members.count;
            FOR_EACH (member, &members)
                *LIST_PUSH(interpreter->read_arena, &next) = *member;
        }
        objects = next;
    }
}

static bool may_cancel(struct deadline_search *search, const struct pyframe *frame)
{
    static const char *const names[] = {"cancel", "kill", "killall", "killone", "throw"};
    struct interpreter *interpreter = search->reader->interpreter;
    const bool *known = address_table_find(&search->cancelling_codes, frame->code->address);
    if (known)
        return *known;
    bool *found = arena_alloc(interpreter->read_arena, sizeof(*found));
    bool is_own = frame->code->origin == OWN_PYTHON;
    for (size_t i = 0; is_own && i < COUNT_OF(names); i++)
        *found |= frame_slots_uses_name(interpreter, frame, names[i]);
    address_table_add(&search->cancelling_codes, frame->code->address, found,
                      interpreter->read_arena);
    return *found;
}

static void add_watchdog(struct deadline_search *search, const struct pystack *stack,
                         remote_addr task)
{
    struct interpreter *interpreter = search->reader->interpreter;
    FOR_EACH (frame, &stack->frames) {
        if (!may_cancel(search, frame) || search->reached >= MAX_REACHED_OBJECTS)
            continue;
        object_list values = {0};
        pyvariable_list scopes[] = {
            frame_slots_variables(object_at(interpreter, frame->address), frame->code),
            frame_slots_used_globals(interpreter, frame)};
        for (size_t i = 0; i < COUNT_OF(scopes); i++) {
            FOR_EACH (variable, &scopes[i])
                *LIST_PUSH(interpreter->read_arena, &values) = variable->value;
        }
        mark_reached(search, values, task, TIMEOUT_UNKNOWN);
    }
}

/* The frames of a loop's own thread go on only once the loop has ended. */
static void add_watchdogs(struct deadline_search *search)
{
    struct interpreter *interpreter = search->reader->interpreter;
    LIST(const struct pytask *) timed = {0};
    address_list loop_threads = {0};
    FOR_EACH (task, &search->reader->result->list) {
        if (task->wait.timeout != TIMEOUT_NONE)
            *LIST_PUSH(interpreter->read_arena, &timed) = task;
        if (!address_list_has(&loop_threads, task->thread_pointer))
            *LIST_PUSH(interpreter->read_arena, &loop_threads) = task->thread_pointer;
    }
    FOR_EACH (task, &timed)
        add_watchdog(search, &(*task)->stack, (*task)->address);
    FOR_EACH (state, &interpreter->states) {
        if (address_list_has(&loop_threads, state->thread_pointer))
            continue;
        struct pystack stack = python_read_stack(interpreter, state->thread_pointer, false);
        add_watchdog(search, &stack, 0);
    }
}

static bool may_be_on_cycle(const struct pytask *task)
{
    return (task->is_awaited || task->held.count) &&
           (task->wait.tasks.count || task->wait.thread_future || task->wait.thread_pointer);
}

static void add_timers_and_watchdogs(struct task_reader *reader)
{
    SCOPED_ARENA(scratch);
    struct interpreter *interpreter = reader->interpreter;
    struct deadline_search search = {.reader = reader};
    address_list loops = {0};
    interpreter->read_arena = &scratch;
    FOR_EACH (task, &reader->result->list) {
        if (!may_be_on_cycle(task) || address_list_has(&loops, task->loop))
            continue;
        *LIST_PUSH(&scratch, &loops) = task->loop;
        mark_reached(&search, asyncio_cancelled_by_timers(object_at(interpreter, task->loop)), 0,
                     TIMEOUT_SET);
    }
    if (loops.count)
        add_watchdogs(&search);
    interpreter->read_arena = interpreter->session_arena;
}

static void pass_on_timeouts(struct task_reader *reader)
{
    struct arena *arena = reader->interpreter->session_arena;
    LIST(const struct pytask *) queue = {0};
    FOR_EACH (task, &reader->result->list) {
        if (task->may_be_cancelled)
            *LIST_PUSH(arena, &queue) = task;
    }
    for (size_t i = 0; i < queue.count; i++) {
        const struct pytask *parent = queue.items[i];
        FOR_EACH (address, &parent->children) {
            struct pytask *child = task_at(reader, *address);
            if (!child || child->may_be_cancelled)
                continue;
            child->may_be_cancelled = true;
            if (child->wait.timeout == TIMEOUT_NONE)
                child->wait.timeout = parent->wait.timeout;
            *LIST_PUSH(arena, &queue) = child;
        }
    }
}

void task_deadlines_add(struct task_reader *reader)
{
    add_timers_and_watchdogs(reader);
    pass_on_timeouts(reader);
}
