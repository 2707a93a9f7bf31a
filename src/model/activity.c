/* Decides what a thread is doing, from its frames, its wait and what is known of its progress.
 * lwpstack-dump(1) has the rules, under STATES. */
#include "task_activity.h"

/* A timeout up to this long is taken for one turn of a loop that polls. */
#define POLL_TIMEOUT SECOND

/* On whose behalf a thread waits. */
enum purpose {
    PURPOSE_LOOP,      /* a known loop that waits for work */
    PURPOSE_LIBRARY,   /* a library or the runtime, with no own code and no task on the stack */
    PURPOSE_TOP_LEVEL, /* the function that the thread or the script began with */
    PURPOSE_TASK,      /* a request, a task, or any deeper call of own code */
};

/* Whether all that lies outside `inner` only starts the thread, the process or the script. */
static bool is_top_level(const struct thread *thread, const struct frame *inner,
                         const struct frame *end)
{
    bool started = end != thread->frames.items + thread->frames.count ||
                   text_equal(inner->function, "<module>");
    for (const struct frame *frame = inner + 1; frame < end; frame++) {
        if (frame->kind != FRAME_PYTHON)
            continue;
        bool is_script = text_equal(frame->function, "<module>") &&
                         (frame_origin(frame) != OWN_PYTHON || text_equal(inner->function, "main"));
        if (frame_role(frame) != FRAME_STARTS && !is_script)
            return false;
        started = true;
    }
    return started;
}

static bool is_inside_task(const struct frame *inner, const struct frame *end)
{
    for (const struct frame *frame = inner + 1; frame < end; frame++) {
        if (frame_role(frame) == FRAME_RUNS_TASK || frame_role(frame) == FRAME_TAKES)
            return true;
    }
    return false;
}

static bool is_in_queue_module(const struct frame *frame)
{
    return frame_is(frame, "queues.py", NULL) || frame_is(frame, "queue.py", NULL) ||
           frame_is(frame, "Queue.py", NULL);
}

/* A worker that runs a builtin as its task has no Python frame for it. */
static bool is_taking_task(const struct thread *thread, const struct frame *callee)
{
    if (callee)
        return is_in_queue_module(callee);
    return thread->wait && thread->wait->kind == WAIT_PYTHON_QUEUE;
}

static enum purpose purpose_of(const struct thread *thread)
{
    if (!thread->frames.count)
        return PURPOSE_LIBRARY;
    const struct frame *end = thread->frames.items + thread_uninherited_depth(thread);
    const struct frame *callee = NULL;
    for (const struct frame *frame = thread->frames.items; frame < end; frame++) {
        enum frame_role role = frame_role(frame);
        if (callee && frame_is_event_loop(frame) && thread_holds_event_loop(thread))
            return PURPOSE_TASK;
        if (frame_is_event_loop(frame) && thread_innermost_python(thread))
            role = FRAME_LOOPS;
        if (frame->kind != FRAME_PYTHON && !role)
            continue;
        if (role == FRAME_LOOPS || role == FRAME_LAUNCHES)
            return is_inside_task(frame, end) ? PURPOSE_TASK : PURPOSE_LOOP;
        if (role == FRAME_TAKES)
            return is_taking_task(thread, callee) ? PURPOSE_LOOP : PURPOSE_TASK;
        if (role == FRAME_RUNS_TASK || role == FRAME_EXITS)
            return PURPOSE_TASK;
        if (frame_origin(frame) == OWN_PYTHON)
            return is_top_level(thread, frame, end) && !thread->task_kind ? PURPOSE_TOP_LEVEL
                                                                          : PURPOSE_TASK;
        callee = frame;
    }
    return PURPOSE_LIBRARY;
}

bool thread_is_between_tasks(const struct thread *thread)
{
    return purpose_of(thread) <= PURPOSE_LIBRARY;
}

bool thread_waits_on_timer(const struct thread *thread)
{
    const struct wait *wait = thread->wait;
    return wait && (wait->kind == WAIT_SLEEP ||
                    (wait->kind >= WAIT_PYTHON_LOCK && wait->timeout == TIMEOUT_SET));
}

bool wait_is_on_lock(const struct wait *wait)
{
    return wait->kind == WAIT_MUTEX || wait->kind == WAIT_RWLOCK || wait->kind == WAIT_FILE_LOCK ||
           wait->kind == WAIT_PYTHON_LOCK || wait->kind == WAIT_PYTHON_RLOCK ||
           wait->role == ROLE_PROCESS_LOCK;
}

static bool is_for_child_or_thread(const struct wait *wait)
{
    return wait->kind == WAIT_CHILD || wait->kind == WAIT_JOIN || wait->kind == WAIT_PYTHON_JOIN ||
           wait->role == ROLE_CHILD;
}

/* Whether the wait is one that no thread makes for lack of work. */
static bool is_obstructed(const struct thread *thread)
{
    const struct wait *wait = thread->wait;
    bool may_await_work = !wait->role || wait->role == ROLE_PROCESS_LOCK ||
                          wait->role == ROLE_PROCESS_SEMAPHORE || wait->role == ROLE_CHILD;
    /* A queue also keeps a thread waiting when it is full, or until its tasks are done. */
    for (size_t i = 0; wait_is_on_futex(wait) && i < thread->frames.count; i++) {
        const struct frame *frame = &thread->frames.items[i];
        if ((text_equal(frame->function, "put") || text_equal(frame->function, "join")) &&
            is_in_queue_module(frame))
            return true;
    }
    return wait->orphaned || wait->kind == WAIT_WRITE || wait->kind == WAIT_CONNECT ||
           !may_await_work;
}

static bool awaits_connection(const struct wait *wait)
{
    return wait->kind == WAIT_ACCEPT || (wait->socket && wait->socket->listening);
}

/* Whether it sleeps for a time that is more than one turn of a polling loop. */
static bool sleeps_long(const struct wait *wait)
{
    return wait->kind == WAIT_SLEEP && (!wait_timeout(wait) || wait_timeout(wait) >= POLL_TIMEOUT);
}

static bool is_idle_at_top_level(const struct wait *wait, bool is_main)
{
    if (wait->kind == WAIT_SLEEP)
        return !is_main || sleeps_long(wait);
    /* A thread's loop takes its work from a queue, a pipe or an event. A main thread that does so
     * waits for a result, unless nothing else can refer to the event. */
    if (is_main)
        return wait->kind == WAIT_PYTHON_EVENT && !wait->object;
    if (wait->kind == WAIT_READ || wait_is_multiplexed(wait))
        return !wait_awaits_answer(wait);
    return wait->kind == WAIT_PYTHON_QUEUE || wait->kind == WAIT_PYTHON_EVENT ||
           wait->kind == WAIT_PYTHON_CONDITION;
}

static bool is_idle(const struct process *process, const struct thread *thread,
                    enum owner_activity owners)
{
    const struct wait *wait = thread->wait;
    enum purpose purpose = purpose_of(thread);
    /* A recording has no waits. */
    if (!wait)
        return purpose <= PURPOSE_LIBRARY;
    /* Python's own waits release the GIL. */
    bool withholds_gil = thread->holds_gil && thread_innermost_python(thread);
    if (thread->state == 'D' || withholds_gil || is_obstructed(thread))
        return false;
    if (awaits_connection(wait) || wait->kind == WAIT_SIGNAL)
        return !thread_holds_event_loop(thread);
    bool is_main = thread->tid == process->pid;
    if (!wait_is_on_lock(wait) && thread_runtime_name(process, thread))
        return true;
    /* A rank has its share of the work from the start, so only a known loop can be waiting for any.
     */
    if (is_main && process_has_peers(process) && purpose != PURPOSE_LOOP)
        return false;
    /* Idle workers queue for the lock of the one that waits for work, and a supervisor waits for
     * its idle workers. */
    if (purpose == PURPOSE_TASK)
        return wait_is_on_lock(wait) && owners == OWNERS_IDLE && !thread_is_in_task(thread) &&
               !location_of(thread).exiting;
    if (wait->kind == WAIT_PYTHON_JOIN && purpose == PURPOSE_TOP_LEVEL)
        return false;
    if (wait_is_on_lock(wait) || is_for_child_or_thread(wait))
        return owners == OWNERS_IDLE || (purpose == PURPOSE_LOOP && owners == OWNERS_UNKNOWN);
    if (purpose == PURPOSE_TOP_LEVEL)
        return is_idle_at_top_level(wait, is_main);
    if (purpose == PURPOSE_LOOP)
        return true;
    /* In a program without Python, nothing marks a task. Its main thread may be in one. */
    if (is_main && !process->python_version && wait->kind == WAIT_SLEEP)
        return false;
    return !wait_awaits_answer(wait) && !location_of(thread).exiting;
}

static bool is_polling(const struct thread *thread)
{
    const struct wait *wait = thread->wait;
    if (thread->progress)
        return thread->progress == PROGRESS_POLLING;
    if (!wait || wait->timeout != TIMEOUT_SET)
        return false;
    int64_t length = wait->length;
    if (!length && wait->left)
        length = wait->left + wait->age;
    bool is_short = length && length <= POLL_TIMEOUT;
    bool outlasted = wait->socket && wait->length && wait->socket->silence > 2 * wait->length;
    return is_short || outlasted || wait->role == ROLE_LOCK_FILE;
}

static bool is_denied_a_processor(const struct process *process, const struct thread *thread)
{
    const struct restraints *restraints = &process->restraints;
    return restraints->frozen || thread->state == 'T' || thread->state == 't' ||
           (restraints->quota_percent && thread->state == 'R') ||
           (restraints->memory_pressure && (thread->state == 'R' || thread->state == 'D'));
}

enum activity activity_of(const struct process *process, const struct thread *thread,
                          enum owner_activity owners)
{
    if (thread->task)
        return task_activity_of(thread, owners);
    if (is_denied_a_processor(process, thread))
        return ACTIVITY_STARVED;
    bool advances = thread->progress == PROGRESS_ADVANCING;
    const struct wait *wait = thread->wait;
    if (thread->awaits_gil ||
        (wait && (wait->kind == WAIT_GIL || wait->role == ROLE_WORLD_STOPPED)))
        return advances ? ACTIVITY_ADVANCING : ACTIVITY_STARVED;
    if (thread->state != 'R' && is_idle(process, thread, owners) &&
        !known_call_of(process, thread).kind)
        return ACTIVITY_IDLE;
    if (advances)
        return ACTIVITY_ADVANCING;
    if (thread->state == 'R' && !wait && thread->progress != PROGRESS_POLLING) {
        bool spins = thread->keeps_gil || thread->progress == PROGRESS_SPINNING;
        return spins ? ACTIVITY_SPINNING : ACTIVITY_RUNNING;
    }
    /* Whether a library polls inside a known call is its own affair. */
    return is_polling(thread) && !known_call_of(process, thread).kind ? ACTIVITY_POLLING
                                                                      : ACTIVITY_BLOCKED;
}
