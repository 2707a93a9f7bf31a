/* Reads the tasks of trio. Each call of trio.run has a runner, which lists them. */
#include "tasks.h"

/* A running thread's stack can come out incomplete, and is then read again. */
#define MAX_STACK_READS 8
#define MAX_SCOPES 1000

static struct object find_runner(struct interpreter *interpreter, remote_addr thread_pointer)
{
    for (int attempt = 0; attempt < MAX_STACK_READS; attempt++) {
        bool live;
        struct pystack stack = frames_read_running(interpreter, thread_pointer, &live);
        FOR_EACH (frame, &stack.frames) {
            if (pyframe_is(frame, "multiprocessing/process.py", "_bootstrap"))
                return object_at(interpreter, 0);
            if (pyframe_is(frame, "trio/_core/_run.py", "run"))
                return frame_slots_find_variable(interpreter, frame, "runner");
        }
        if (live && !stack.truncated)
            break;
    }
    return object_at(interpreter, 0);
}

static void list_tasks(struct task_reader *reader)
{
    struct interpreter *interpreter = reader->interpreter;
    if (imports_globals(interpreter, "trio").failed)
        return;
    thread_states_list(interpreter);
    address_list threads = python_thread_pointers(interpreter);
    FOR_EACH (thread, &threads) {
        struct container_iter tasks =
            container_iter_set(object_attribute(find_runner(interpreter, *thread), "tasks"));
        while (container_next(&tasks) &&
               task_reader_add(reader, TASK_TRIO, tasks.key.address, *thread))
            continue;
    }
}

static bool read_stack(struct task_reader *reader, struct pytask *task, bool with_locals)
{
    struct object object = object_at(reader->interpreter, task->address);
    return coroutine_chain_read(task, object_attribute(object, "coro"), with_locals);
}

static void identify(struct task_reader *reader, struct pytask *task)
{
    task->name =
        object_as_text(object_attribute(object_at(reader->interpreter, task->address), "name"));
}

/* A task is inside its own cancel scopes, and those around its nursery. */
static void read_deadlines(struct pytask *task, struct object object)
{
    struct object status = object_attribute(object, "_cancel_status");
    for (int depth = 0; depth < MAX_SCOPES && !status.failed && !object_is_none(status); depth++) {
        task_add_deadline(task, object_attribute(object_attribute(status, "_scope"), "_deadline"));
        status = object_attribute(status, "_parent");
    }
}

static void describe_wait(struct task_reader *reader, struct pytask *task)
{
    struct object object = object_at(reader->interpreter, task->address);
    struct object next_step = object_attribute(object, "_next_send_fn");
    task->wait.timeout = next_step.failed ? TIMEOUT_UNKNOWN : TIMEOUT_NONE;
    task_wait_from_frames(reader->interpreter, task);
    read_deadlines(task, object);
    if (!next_step.failed && !object_is_none(next_step))
        task->wait = (struct pytask_wait){
            .kind = WAIT_AWAIT, .role = ROLE_TURN, .object = task->wait.object, .fd = -1};
}

const struct task_library trio_library = {list_tasks, read_stack, identify, describe_wait};
