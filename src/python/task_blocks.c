/* Reads what a task's `with` and `async with` blocks mean: the locks that it holds, the timeouts
 * that will cancel it, and the groups of tasks that are cancelled with it. */
#include <math.h>

#include "tasks.h"

void task_add_deadline(struct pytask *task, struct object deadline)
{
    if (object_is_none(deadline) || isinf(object_as_number(deadline)))
        return;
    task->may_be_cancelled = true;
    if (task->wait.timeout != TIMEOUT_SET)
        task->wait.timeout = deadline.failed ? TIMEOUT_UNKNOWN : TIMEOUT_SET;
}

static struct object first_attribute(struct object object, const char *first, const char *second)
{
    struct object value = object_attribute(object, first);
    return value.failed ? object_attribute(object, second) : value;
}

struct object task_condition_lock(struct object object)
{
    object.failed |= !text_ends_with(object_type_name(object) ?: "", "Condition") &&
                     !object_has_class(object, "Condition");
    return first_attribute(object, "_lock", "_Condition__lock");
}

/* These are the managers of asyncio, async_timeout, anyio and aiohttp. The timeouts of trio and of
 * gevent are known without their blocks. */
static bool is_timeout(const struct pytask *task, struct object manager)
{
    return task->kind == TASK_ASYNCIO &&
           (object_has_class(manager, "Timeout") || object_has_class(manager, "timeout") ||
            object_has_class(manager, "CancelScope") || object_has_class(manager, "TimerContext"));
}

static void add_manager(struct pytask *task, struct object manager)
{
    struct arena *arena = manager.interpreter->read_arena;
    if (is_timeout(task, manager)) {
        task_add_deadline(task, first_attribute(manager, "_when", "_deadline"));
        return;
    }
    if (object_has_class(manager, "TaskGroup")) {
        object_list children =
            container_values(object_attribute(manager, "_tasks"), MAX_AWAITED_TASKS);
        FOR_EACH (child, &children)
            *LIST_PUSH(arena, &task->children) = child->address;
        return;
    }
    /* Any other manager counts as held. Only those that something waits for will matter. */
    remote_addr lock = task_condition_lock(manager).address ?: manager.address;
    if (lock != task->released && !address_list_has(&task->held, lock))
        *LIST_PUSH(arena, &task->held) = lock;
}

void task_blocks_read(struct interpreter *interpreter, struct pytask *task)
{
    bool is_in_calls = task->is_running || task->kind == TASK_GREENLET;
    FOR_EACH (frame, &task->stack.frames) {
        const struct pyframe *awaited = frame == task->stack.frames.items ? NULL : frame - 1;
        object_list managers = is_in_calls
                                   ? with_blocks_managers(interpreter, frame)
                                   : with_blocks_coroutine_managers(interpreter, frame, awaited);
        FOR_EACH (manager, &managers)
            add_manager(task, *manager);
    }
}
