/* Describes waits in Python's terms: locks, time.sleep, the classes of the threading and queue
 * modules, and the waits that libraries build on those. */
#include <string.h>

#include "wait_scan.h"

/* How many of the innermost Python frames can be part of one wait of the standard library. */
#define MAX_STDLIB_FRAMES 4
/* How much of a stack is searched for the object whose lock its thread waits for. */
#define WAITER_STACK_BYTES 2048
#define NO_STDLIB_WAIT WAIT_SYSCALL

/* The standard library's functions that wait. A NULL function matches any in the file. Several
 * classes have a `wait`, so its row says WAIT_PYTHON_EVENT for all of them. find_stdlib_wait then
 * tells them apart by the frames that they call. */
static const struct stdlib_wait {
    const char *file, *function;
    enum wait_kind kind;
} stdlib_waits[] = {
    {"threading.py", "join", WAIT_PYTHON_JOIN},
    {"threading.py", "_shutdown", WAIT_PYTHON_JOIN},
    {"threading.py", "_wait_for_tstate_lock", WAIT_PYTHON_JOIN},
    {"threading.py", "wait_for", WAIT_PYTHON_CONDITION},
    {"threading.py", "acquire", WAIT_PYTHON_SEMAPHORE},
    {"threading.py", "_wait", WAIT_PYTHON_BARRIER},
    {"threading.py", "wait", WAIT_PYTHON_EVENT},
    {"queue.py", NULL, WAIT_PYTHON_QUEUE},
    {"Queue.py", NULL, WAIT_PYTHON_QUEUE},
};

static enum wait_kind stdlib_wait_of_frame(const struct frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(stdlib_waits); i++) {
        if (frame_is(frame, stdlib_waits[i].file, stdlib_waits[i].function))
            return stdlib_waits[i].kind;
    }
    return NO_STDLIB_WAIT;
}

/* Returns the wait of the standard library that the innermost Python frames are in, or
 * NO_STDLIB_WAIT. An outer frame overrides an inner one, as a Queue waits on a Condition. Sets
 * `*self_index` to the index of the Python frame whose `self` is the object waited on. */
static enum wait_kind find_stdlib_wait(const struct thread *thread, size_t *self_index)
{
    enum wait_kind kind = NO_STDLIB_WAIT;
    size_t index = 0;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind != FRAME_PYTHON)
            continue;
        /* gevent's worker threads have a queue of their own, which is made of plain locks. */
        if (!index && frame_is(frame, "gevent/_threading.py", NULL))
            return WAIT_PYTHON_QUEUE;
        enum wait_kind found = stdlib_wait_of_frame(frame);
        /* The innermost frame must be Condition.wait, except for a join from Python 3.4 on. */
        if (!index && found != WAIT_PYTHON_JOIN)
            found = found == WAIT_PYTHON_EVENT ? WAIT_PYTHON_CONDITION : NO_STDLIB_WAIT;
        /* A `wait` that calls Barrier._wait is Barrier.wait. */
        if (kind == WAIT_PYTHON_BARRIER && found == WAIT_PYTHON_EVENT)
            found = kind;
        bool may_be_wrapped =
            kind == NO_STDLIB_WAIT || kind == WAIT_PYTHON_CONDITION || kind == WAIT_PYTHON_BARRIER;
        if (found == NO_STDLIB_WAIT || !may_be_wrapped || index == MAX_STDLIB_FRAMES)
            break;
        kind = found;
        *self_index = index++;
    }
    return kind;
}

/* Whether `stack`, read in this pass, has the functions and lines that were captured. */
static bool matches_captured_stack(const struct wait_scan *scan, const struct thread *thread,
                                   const struct pystack *stack)
{
    size_t index = 0;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind != FRAME_PYTHON || frame->in_parent)
            continue;
        if (index == stack->frames.count)
            return false;
        struct frame now = python_describe(scan->context->python, &stack->frames.items[index++]);
        if (now.line != frame->line || !text_equal(now.function, frame->function))
            return false;
    }
    return index == stack->frames.count;
}

const struct pystack *python_wait_current_stack(struct wait_scan *scan, const struct waiter *waiter)
{
    const struct pystack **cached = &scan->python_stacks[waiter - scan->context->waiters.items];
    if (!*cached) {
        struct pystack *stack = arena_reserve(&scan->scratch, sizeof(*stack));
        *stack = python_read_stack(scan->context->python, waiter->lwp.thread_pointer, false);
        *cached = stack;
    }
    return (*cached)->frames.count && !(*cached)->truncated ? *cached : NULL;
}

const struct pystack *python_wait_unchanged_stack(struct wait_scan *scan,
                                                  const struct waiter *waiter)
{
    const struct pystack *stack = python_wait_current_stack(scan, waiter);
    return stack && matches_captured_stack(scan, waiter->thread, stack) ? stack : NULL;
}

static void name_object(struct wait_scan *scan, const struct pystack *stack, remote_addr object,
                        struct wait *wait)
{
    struct object_name *name = object ? wait_scan_object_name(scan, object) : NULL;
    if (name && !name->searched) {
        const char *variable = python_name_object(scan->context->python, stack, object);
        name->text = arena_strdup(scan->context->arena, variable);
        name->searched = true;
    }
    wait->address = object;
    wait->object = name ? name->text : NULL;
}

/* Names the object waited on or, for a join, adds the joined thread. `stack` may be NULL. */
static void describe_stdlib_wait(struct wait_scan *scan, const struct pystack *stack, size_t index,
                                 struct wait *wait)
{
    struct interpreter *python = scan->context->python;
    remote_addr self = stack ? python_self(python, &stack->frames.items[index]) : 0;
    wait->object = NULL;
    wait->address = 0;
    if (wait->kind != WAIT_PYTHON_JOIN) {
        name_object(scan, stack, self, wait);
        return;
    }
    const struct waiter *joined = owner_by_thread_pointer(scan, python_thread_ident(python, self));
    if (joined)
        owner_add_thread(scan, wait, joined);
}

static void describe_buffer_lock(struct wait_scan *scan, struct pylock lock, struct wait *wait)
{
    struct wait_context *context = scan->context;
    wait->address = lock.address;
    wait->object = lock.fd < 0 ? NULL : target_fd_name(context->target, lock.fd, context->arena);
    wait->stream = wait_stream_name(lock.fd);
    owner_add_recorded(scan, lock.owner, wait);
}

static void describe_lock(struct wait_scan *scan, const struct pystack *stack, struct pylock lock,
                          struct wait *wait)
{
    static const enum wait_kind kinds[PYLOCK_IMPORT + 1] = {[PYLOCK_PLAIN] = WAIT_PYTHON_LOCK,
                                                            [PYLOCK_REENTRANT] = WAIT_PYTHON_RLOCK,
                                                            [PYLOCK_QUEUE] = WAIT_PYTHON_QUEUE};
    static const enum wait_role roles[] = {[PYLOCK_PROCESS] = ROLE_PROCESS_LOCK,
                                           [PYLOCK_PROCESS_SEMAPHORE] = ROLE_PROCESS_SEMAPHORE,
                                           [PYLOCK_BUFFER] = ROLE_BUFFER_LOCK,
                                           [PYLOCK_IMPORT] = ROLE_IMPORT_LOCK};
    wait->kind = kinds[lock.kind] ?: wait->kind;
    wait->role = roles[lock.kind];
    if (lock.kind == PYLOCK_BUFFER)
        describe_buffer_lock(scan, lock, wait);
    else if (lock.kind != PYLOCK_IMPORT)
        name_object(scan, stack, lock.address, wait);
    if (lock.kind == PYLOCK_REENTRANT || lock.kind == PYLOCK_IMPORT)
        owner_add_recorded(scan, lock.owner, wait);
}

/* Any one owner can end a wait, so the wait gets none unless all of them are found. */
void python_wait_add_owners(struct wait_scan *scan, const struct waiter *waiter,
                            const struct pywait *found, struct wait *wait)
{
    size_t expected = found->pids.count;
    FOR_EACH (pid, &found->pids)
        owner_add_child(scan, wait, *pid);
    FOR_EACH (thread_pointer, &found->threads) {
        const struct waiter *owner = owner_by_thread_pointer(scan, *thread_pointer);
        /* The exit needs each of its threads to end, so any of them explains its wait. */
        if (found->role == ROLE_EXIT && (!owner || owner == waiter))
            continue;
        expected++;
        if (owner)
            owner_add_thread(scan, wait, owner);
    }
    if (wait->owners.count != expected)
        wait->owners.count = 0;
}

/* The stack of a running thread may have been read wrongly, so it could be a pool's thread. */
static bool has_read_every_stack(struct wait_scan *scan)
{
    FOR_EACH (waiter, &scan->context->waiters) {
        if (!waiter->still_blocked && thread_innermost_python(waiter->thread))
            return false;
    }
    return owners_no_new_threads(scan);
}

static void describe_library_wait(struct wait_scan *scan, const struct waiter *waiter,
                                  const struct pystack *stack, struct wait *wait)
{
    struct pywait found = python_library_wait(scan->context->python, stack, &scan->pools);
    bool on_queue = wait->kind == WAIT_PYTHON_CONDITION || wait->kind == WAIT_PYTHON_QUEUE;
    if (!found.role || (found.role == ROLE_CONNECTION_POOL && !on_queue) ||
        (found.role == ROLE_CHILD && wait->kind == WAIT_CHILD))
        return;
    wait->role = found.role;
    if (found.role == ROLE_IMPORT_LOCK) {
        wait->object = arena_strdup(scan->context->arena, found.name);
        wait->owners.count = 0;
        owner_add_recorded(scan, found.threads.items[0], wait);
        return;
    }
    if (found.role != ROLE_CHILD && found.role != ROLE_LOADER)
        name_object(scan, stack, found.object, wait);
    /* Pool.join waits for a thread, but that one waits for the results. */
    if (found.role == ROLE_POOL_RESULT)
        wait->owners.count = 0;
    if (!wait->owners.count)
        python_wait_add_owners(scan, waiter, &found, wait);
    if (found.role == ROLE_FUTURE && !wait->owners.count &&
        owner_add_task(scan, wait, python_future_task(scan->context->python, found.object)))
        wait->role = ROLE_TASK;
    if (found.lacks_workers && scan->context->process.forked && has_read_every_stack(scan))
        wait->orphaned = ORPHANED_BY_FORK;
}

/* Returns whether it has found out what the thread waits for. */
static bool describe_lock_or_class(struct wait_scan *scan, const struct waiter *waiter,
                                   const struct pystack *stack, struct wait *wait)
{
    bool sleeps = wait->kind == WAIT_SLEEP;
    struct pylock lock = {0};
    if (stack && !sleeps)
        lock = python_awaited_lock(scan->context->python, stack, wait->address);
    size_t index = 0;
    enum wait_kind stdlib_kind = find_stdlib_wait(waiter->thread, &index);
    if (stdlib_kind != NO_STDLIB_WAIT && lock.kind != PYLOCK_REENTRANT && !wait->owners.count) {
        /* Python 2.7 waits out a timeout in short sleeps, whose length is not the timeout's. */
        if (sleeps)
            wait->length = wait->left = 0;
        wait->kind = stdlib_kind;
        describe_stdlib_wait(scan, stack, index, wait);
        return true;
    }
    if (stack && !sleeps && !lock.kind && !wait->shared) {
        address_list pointers = waiter_stack_pointers(scan, waiter, WAITER_STACK_BYTES);
        lock = python_awaited_internal_lock(scan->context->python, &pointers, wait->address);
    }
    if (lock.kind)
        describe_lock(scan, stack, lock, wait);
    return lock.kind;
}

void python_wait_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    bool may_be_lock = wait->kind == WAIT_SLEEP || wait->kind == WAIT_SEMAPHORE ||
                       wait->kind == WAIT_FUTEX || wait->kind == WAIT_JOIN;
    if (wait->role || (!may_be_lock && !wait_is_multiplexed(wait)))
        return;
    const struct pystack *stack =
        waiter->still_blocked ? python_wait_unchanged_stack(scan, waiter) : NULL;
    bool described = may_be_lock && describe_lock_or_class(scan, waiter, stack, wait);
    if (!stack)
        return;
    if (!wait->role)
        describe_library_wait(scan, waiter, stack, wait);
    if (described || wait->kind != WAIT_SLEEP)
        return;
    if (!wait->length) {
        int64_t length = python_sleep_length(scan->context->python, stack);
        wait->length = length >= wait->left ? length : 0;
    }
    lock_file_describe(scan, stack, wait);
}
