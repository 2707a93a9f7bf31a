/* Reads the futures of asyncio: whether one is pending, and who will give it its result. */
#include "tasks.h"

#define MAX_CALLBACKS 16
#define MAX_CELLS 16
#define MAX_GATHER_DEPTH 16
#define MAX_TIMERS 100000

static bool is_in_c(struct object future)
{
    return object_has_class(future, "_asyncio.Future");
}

static bool is_future(struct object object)
{
    return is_in_c(object) || !object_attribute(object, "_callbacks").failed;
}

static bool is_task(struct object object)
{
    return object_has_class(object, "Task");
}

static bool is_gather(struct object object)
{
    return object_has_class(object, "_GatheringFuture");
}

struct object asyncio_loop_of(struct object future)
{
    return is_in_c(future) ? object_follow(&future, future.interpreter->layout.object_body)
                           : object_attribute(future, "_loop");
}

/* In C, the loop is followed by a list of callbacks. From 3.7 the first callback and its context
 * lie between the two, and each item of the list is such a pair. */
static object_list callbacks_of(struct object future)
{
    const struct layout *layout = &future.interpreter->layout;
    int64_t first = layout->object_body + WORD_SIZE;
    int64_t list = first + (layout->has_contexts ? 2 : 0) * WORD_SIZE;
    object_list callbacks = container_items(
        is_in_c(future) ? object_follow(&future, list) : object_attribute(future, "_callbacks"),
        MAX_CALLBACKS);
    FOR_EACH (callback, &callbacks) {
        if (object_is_builtin(*callback, "tuple"))
            *callback = object_follow(callback, layout->tuple_items);
    }
    if (is_in_c(future) && layout->has_contexts && object_pointer(&future, first))
        *LIST_PUSH(future.interpreter->read_arena, &callbacks) = object_follow(&future, first);
    return callbacks;
}

/* A future gives up its callbacks when it gets its result, and whatever waits for it has one. */
bool asyncio_is_pending(struct object future)
{
    return callbacks_of(future).count;
}

/* Where asyncio chains one future to another, the second has a callback with this name, whose
 * closure has the first, and may have the second and its `waiter` too. Returns the first. */
static struct object find_source(const object_list *callbacks, struct object future,
                                 remote_addr waiter)
{
    static const char *const names[] = {"_call_check_cancel", "_check_cancel_other",
                                        "_outer_done_callback"};
    const struct layout *layout = &future.interpreter->layout;
    FOR_EACH (callback, callbacks) {
        if (!object_is_builtin(*callback, "function") ||
            !text_starts_with_any(pymethod_read(*callback).name, names, COUNT_OF(names)))
            continue;
        object_list cells =
            container_items(object_follow(callback, layout->function_closure), MAX_CELLS);
        FOR_EACH (cell, &cells) {
            struct object value = object_follow(cell, layout->object_body);
            if (value.address != future.address && value.address != waiter &&
                object_has_class(value, "Future"))
                return value;
        }
    }
    return object_at(future.interpreter, 0);
}

remote_addr python_future_task(struct interpreter *interpreter, remote_addr address)
{
    struct object future = object_at(interpreter, address);
    object_list callbacks =
        container_items(object_attribute(future, "_done_callbacks"), MAX_CALLBACKS);
    struct object source = find_source(&callbacks, future, 0);
    return is_task(source) ? source.address : 0;
}

void asyncio_add_awaited(struct pytask *task, struct object future)
{
    struct arena *arena = future.interpreter->read_arena;
    object_list level = {&future, 1, 1};
    for (int depth = 0; level.count && depth < MAX_GATHER_DEPTH; depth++) {
        object_list next = {0};
        FOR_EACH (awaited, &level) {
            if (!asyncio_is_pending(*awaited))
                continue;
            object_list children = {0};
            if (is_task(*awaited))
                *LIST_PUSH(arena, &task->wait.tasks) = awaited->address;
            else if (is_gather(*awaited))
                children = container_items(object_attribute(*awaited, "_children"),
                                           MAX_AWAITED_TASKS - next.count);
            else
                task->wait.has_other_owners = true;
            FOR_EACH (child, &children)
                *LIST_PUSH(arena, &next) = *child;
        }
        level = next;
    }
    task->wait.has_other_owners |= level.count != 0;
}

bool asyncio_describe_future(struct pytask *task, struct object future)
{
    struct pytask_wait *wait = &task->wait;
    if (!is_future(future))
        return false;
    object_list callbacks = callbacks_of(future);
    struct object source = find_source(&callbacks, future, task->address);
    struct object awaited = is_future(source) ? source : future;
    wait->kind = WAIT_AWAIT;
    if (!is_task(awaited) && !is_gather(awaited)) {
        wait->role = ROLE_FUTURE;
        wait->object = future.address;
        wait->thread_future = is_future(source) ? 0 : source.address;
        return true;
    }
    wait->role = is_task(awaited) ? ROLE_TASK : ROLE_GATHER;
    asyncio_add_awaited(task, awaited);
    /* A shield keeps a cancellation from what is behind it. */
    if (source.failed)
        task->children = LIST_COPY(future.interpreter->read_arena, wait->tasks);
    return true;
}

static void add_cancelled(object_list *cancelled, struct object timer)
{
    object_list members = object_members(timer);
    FOR_EACH (member, &members) {
        struct pymethod method = pymethod_read(*member);
        if (text_equal(method.name, "cancel") && !method.self.failed)
            *LIST_PUSH(timer.interpreter->read_arena, cancelled) = method.self;
    }
}

/* Both asyncio's loop and uvloop's have a container of TimerHandles. */
object_list asyncio_cancelled_by_timers(struct object loop)
{
    object_list cancelled = {0};
    object_list members = object_members(loop);
    FOR_EACH (member, &members) {
        object_list first = container_values(*member, 1), timers = {0};
        if (first.count && object_has_class(*first.items, "TimerHandle"))
            timers = container_values(*member, MAX_TIMERS);
        FOR_EACH (timer, &timers)
            add_cancelled(&cancelled, *timer);
    }
    return cancelled;
}
