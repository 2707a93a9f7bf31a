/* The advice that ends each finding about waits. */
#include "diagnosis.h"

static const char *const advice_by_role[WAIT_ROLES] = {
    [ROLE_IMPORT_LOCK] =
        "Do not wait for a thread while a module is being imported. Move that code "
        "into a function, and call it after the import.",
    [ROLE_BUFFER_LOCK] = "Do not use one file object from code that a write to it can wait for.",
    [ROLE_STATIC_GUARD] = "Call this extension function once before threads start, and tell its "
                          "authors that it waits while it initialises a static.",
    [ROLE_ONCE] =
        "Call this extension function once before threads start, and tell its authors that "
        "it waits while it initialises itself.",
    [ROLE_LOADER_LOCK] = "Import native modules and load libraries before threads start.",
    [ROLE_STOPS_WORLD] =
        "Native code must detach from the interpreter before it blocks. With ctypes, "
        "use CDLL and not PyDLL.",
    [ROLE_PROCESS_SEMAPHORE] =
        "Look for a process that died or was killed while it used this Event, "
        "Condition, Barrier or queue. Give the wait a timeout.",
    [ROLE_CONNECTION_POOL] = "Give each connection back before you ask for another: close or read "
                             "every response, cursor and session.",
    [ROLE_POOL_SLOT] =
        "A greenlet must not spawn into its own Pool. Give the inner work a second Pool.",
    [ROLE_QUEUED_FUTURE] = "A task must not wait for another task of its own executor. Submit the "
                           "inner tasks to a second executor.",
};

static const char *const advice_on_lock_order =
    "Take locks in the same order everywhere, and hold none while you wait for a thread.";
static const char *const advice_on_blocked_loop =
    "The wait blocks the event loop, so no task of that loop can end it. Use await, or move the "
    "call to another thread with run_in_executor.";
static const char *const advice_on_fork =
    "Fork before any thread starts, or use the start method \"spawn\" or \"forkserver\". "
    "In a server, do not start threads in code that is loaded before the workers fork.";

static const char *advice_for_wait(const struct thread *thread)
{
    const struct wait *wait = thread->wait;
    if (advice_by_role[wait->role])
        return advice_by_role[wait->role];
    if (wait->kind == WAIT_FILE_LOCK)
        return "Release the file lock before you wait for a process that needs it, and lock files "
               "in "
               "the same order everywhere.";
    if (wait->socket)
        return "Both ends of the socket wait. Let one side read while it writes, and set a "
               "timeout.";
    if (wait->kind == WAIT_WRITE)
        return "Read the pipe before you wait for its writer: use communicate(), or empty the "
               "queue before join(). If its reader has died, close that end.";
    if (wait->kind == WAIT_READ && thread_is_inside(thread, "multiprocessing/queues.py", "get"))
        return "No process is left that can put an item on the queue. Look in the log for a "
               "producer that died, and give get() a timeout.";
    if (wait->kind == WAIT_READ)
        return "Close the unused ends of the pipe, and flush what you write before you read the "
               "answer.";
    if (wait->kind == WAIT_GIL)
        return "Native code must release the GIL before it blocks, and must not take it twice. "
               "Send this dump to the extension's authors.";
    return NULL;
}

/* Returns NULL if no task is part of the deadlock. */
static const char *advice_for_tasks(const thread_ref_list *threads)
{
    const char *advice = NULL;
    FOR_EACH (ref, threads) {
        const struct wait *wait = ref->thread->wait;
        if (thread_holds_event_loop(ref->thread) && wait->owners.count && wait->owners.items->task)
            return wait_is_for_tasks(wait) ? advice_on_blocked_loop
                                           : "Do not hold a lock of threading while a task is "
                                             "suspended. Use the event loop's own kind of Lock.";
        if (!ref->thread->task)
            continue;
        if (wait->role == ROLE_POOL_SLOT)
            return advice_by_role[wait->role];
        if (wait->kind == WAIT_PYTHON_SEMAPHORE)
            return "Every permit is held by a task that needs one more. Leave the block before you "
                   "call code that takes the same Semaphore, or give that code its own.";
        advice = "Take locks in the same order everywhere, and hold none while you wait for "
                 "another task or a thread.";
    }
    if (advice && threads->count == 1)
        return "The task needs a lock that it already holds, and that lock is not reentrant. Take "
               "it once, in the outer function.";
    return advice;
}

/* Returns the advice of the wait that says most: one with a role, then a write or a file lock,
 * then any other. */
static const char *advice_for_deadlock(const thread_ref_list *threads)
{
    const char *for_tasks = advice_for_tasks(threads);
    if (for_tasks)
        return for_tasks;
    const struct thread *best = NULL;
    FOR_EACH (ref, threads) {
        const struct wait *wait = ref->thread->wait;
        if (advice_for_wait(ref->thread) &&
            (!best || advice_by_role[wait->role] ||
             ((wait->kind == WAIT_WRITE || wait->kind == WAIT_FILE_LOCK) &&
              !advice_by_role[best->wait->role])))
            best = ref->thread;
    }
    if (best)
        return advice_for_wait(best);
    if (threads->count == 1)
        return "The thread needs a lock that it already holds. Use an RLock, and take no lock in a "
               "finalizer or a signal handler.";
    return advice_on_lock_order;
}

static const char *advice_for_orphan(const struct wait *wait)
{
    if (wait->orphaned == ORPHANED_BY_SHUTDOWN)
        return "Stop and join daemon threads before the exit, and take no lock in a finalizer.";
    if (wait->orphaned == ORPHANED_BY_FORK)
        return advice_on_fork;
    if (wait->role == ROLE_PROCESS_LOCK)
        return "Do not kill a process that uses a queue or a lock of multiprocessing. If you did "
               "not, look in dmesg for an out-of-memory kill.";
    return "Take the lock in a `with` block, so that an exception releases it, and look in the log "
           "for a thread that died.";
}

static const char *advice_for_no_waker(const thread_ref_list *threads)
{
    remote_addr lock = 0;
    bool on_two_locks = false, has_holder = false;
    FOR_EACH (ref, threads) {
        enum wait_role role = ref->thread->wait->role;
        if (wait_is_on_lock(ref->thread->wait)) {
            on_two_locks |= lock && lock != ref->thread->wait->address;
            lock = ref->thread->wait->address;
            has_holder |= ref->thread->wait->owners.count != 0;
        }
        if (ref->process->forked && (role == ROLE_STATIC_GUARD || role == ROLE_ONCE))
            return advice_on_fork;
        if (role == ROLE_EXIT)
            return "Tell the thread to end before the program exits, or start it with daemon=True.";
        if (advice_by_role[role])
            return advice_by_role[role];
        if (thread_holds_event_loop(ref->thread))
            return advice_on_blocked_loop;
    }
    if (has_holder)
        return "Release the lock before you wait for a thread that needs it.";
    if (on_two_locks)
        return advice_on_lock_order;
    return "Look for a thread that ended early, perhaps by an exception or in a fork, without "
           "calling set(), put(), release() or task_done(). Give the wait a timeout.";
}

const char *advice_for(enum finding_kind kind, const thread_ref_list *threads)
{
    switch (kind) {
    case FINDING_DEADLOCK:
        return advice_for_deadlock(threads);
    case FINDING_ORPHANED_LOCK:
        return advice_for_orphan(threads->items->thread->wait);
    case FINDING_BLOCKED_BY_PROCESS:
        return "Dump the process that holds the lock, to see why it keeps it.";
    case FINDING_LOST_TASK:
        return "Look for sys.exit, a crash or an out-of-memory kill in the task. "
               "ProcessPoolExecutor raises an error when a worker dies, where Pool waits for ever.";
    default:
        return advice_for_no_waker(threads);
    }
}
