/* Decides what a thread is doing, from its frames, its wait and what is known of its progress.
 * lwpstack-dump(1) has the rules, under STATES. */
#include "purpose.h"
#include "task_activity.h"

/* A timeout up to this long is taken for one turn of a loop that polls. */
#define POLL_TIMEOUT SECOND

bool thread_waits_on_timer(const struct thread *thread)
{
    const struct wait *wait = thread->wait;
    return wait && (wait->kind == WAIT_SLEEP || wait->role == ROLE_LWPSTACK ||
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
    if (wait_is_on_futex(wait) && thread_is_held_by_queue(thread))
        return true;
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
    if (wait->role == ROLE_LWPSTACK)
        return true;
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
