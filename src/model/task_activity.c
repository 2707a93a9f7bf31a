/* Decides what a suspended task is doing. lwpstack-dump(1) has the rules, under TASKS. */
#include "task_activity.h"

/* Where the task's own code is. */
struct own_code {
    const struct frame *innermost; /* NULL if there is none, or a server's loop is inside it */
    bool is_top_level;             /* the task began with that function */
    bool is_main;                  /* it is the one with which the program began */
};

static bool begins_program(const struct frame *frame)
{
    return text_equal(frame->function, "main") || text_equal(frame->function, "<module>");
}

static struct own_code find_own_code(const struct thread *task)
{
    struct own_code own = {.is_top_level = true, .is_main = text_equal(task->name, "Task-1")};
    size_t depth = thread_uninherited_depth(task);
    for (size_t i = 0; i < depth; i++) {
        const struct frame *frame = &task->frames.items[i];
        bool is_own = frame_origin(frame) == OWN_PYTHON;
        if (own.innermost)
            own.is_top_level &=
                frame_role(frame) == FRAME_STARTS ||
                (text_equal(frame->function, "<module>") && begins_program(own.innermost));
        else if (frame_role(frame) == FRAME_LOOPS)
            break;
        else if (is_own)
            own.innermost = frame;
        own.is_main |= is_own && begins_program(frame);
    }
    return own;
}

/* Whether a task can be in this wait for lack of work. */
static bool may_await_work(const struct wait *wait)
{
    switch (wait->kind) {
    case WAIT_PYTHON_LOCK:
    case WAIT_PYTHON_RLOCK:
    case WAIT_PYTHON_SEMAPHORE:
    case WAIT_WRITE:
    case WAIT_CONNECT:
        return false;
    case WAIT_READ:
        return !wait_awaits_answer(wait);
    default:
        return wait->role != ROLE_QUEUE_FULL && wait->role != ROLE_QUEUED_FUTURE &&
               wait->role != ROLE_CONNECTION_POOL;
    }
}

static bool is_idle_at_top_level(const struct wait *wait, bool is_main, enum owner_activity owners)
{
    if (wait_is_for_tasks(wait))
        return owners == OWNERS_IDLE;
    /* A main task often waits until it is told to stop. */
    if (wait->kind == WAIT_PYTHON_EVENT || (wait->role == ROLE_FUTURE && !wait->owners.count))
        return is_main;
    return !wait->role && wait->kind != WAIT_AWAIT && wait->kind != WAIT_CHILD &&
           wait->kind != WAIT_PYTHON_BARRIER;
}

static bool is_idle(const struct thread *task, enum owner_activity owners)
{
    const struct wait *wait = task->wait;
    struct own_code own = find_own_code(task);
    if (!wait)
        return !own.innermost;
    /* A greenlet that no hub schedules goes on when it is asked to, like a generator. */
    if (wait->kind == WAIT_ACCEPT || wait->role == ROLE_WEBSOCKET ||
        (task->task_kind == TASK_GREENLET && !task->loop_tid && wait->kind == WAIT_AWAIT))
        return true;
    if (!may_await_work(wait))
        return false;
    return !own.innermost || (own.is_top_level && is_idle_at_top_level(wait, own.is_main, owners));
}

enum activity task_activity_of(const struct thread *task, enum owner_activity owners)
{
    if (is_idle(task, owners))
        return ACTIVITY_IDLE;
    if (task->progress == PROGRESS_ADVANCING)
        return ACTIVITY_ADVANCING;
    return task->wait && task->wait->role == ROLE_TURN ? ACTIVITY_STARVED : ACTIVITY_BLOCKED;
}
