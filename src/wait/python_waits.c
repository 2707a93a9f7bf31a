/* Describes waits in Python's terms: the GIL, locks, time.sleep, and the classes of the threading
 * and queue modules. */
#include <string.h>

#include "wait_scan.h"

/* How many of the innermost Python frames can be part of one wait of the standard library. */
#define MAX_STDLIB_FRAMES 4
#define NO_STDLIB_WAIT WAIT_SYSCALL

/* The standard library's functions that wait. A NULL function matches any in the file. Several
 * classes have a `wait`, so its row says WAIT_PYTHON_EVENT for all of them. find_stdlib_wait then
 * tells them apart by the frames that they call. */
static const struct stdlib_wait {
    const char *file, *function;
    enum wait_kind kind;
} stdlib_waits[] = {
    {"/threading.py", "join", WAIT_PYTHON_JOIN},
    {"/threading.py", "_shutdown", WAIT_PYTHON_JOIN},
    {"/threading.py", "_wait_for_tstate_lock", WAIT_PYTHON_JOIN},
    {"/threading.py", "wait_for", WAIT_PYTHON_CONDITION},
    {"/threading.py", "acquire", WAIT_PYTHON_SEMAPHORE},
    {"/threading.py", "_wait", WAIT_PYTHON_BARRIER},
    {"/threading.py", "wait", WAIT_PYTHON_EVENT},
    {"/queue.py", NULL, WAIT_PYTHON_QUEUE},
    {"/Queue.py", NULL, WAIT_PYTHON_QUEUE},
};

static enum wait_kind stdlib_wait_of_frame(const struct frame *frame)
{
    if (frame_origin(frame) != STANDARD_PYTHON)
        return NO_STDLIB_WAIT;
    for (size_t i = 0; i < COUNT_OF(stdlib_waits); i++) {
        if (text_ends_with(frame->file, stdlib_waits[i].file) &&
            (!stdlib_waits[i].function || text_equal(frame->function, stdlib_waits[i].function)))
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
        if (frame->kind != FRAME_PYTHON)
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

/* Adds the owner that an RLock records. The lock is orphaned if that is surely no living thread. */
static void add_recorded_owner(struct wait_scan *scan, remote_addr thread_pointer,
                               struct wait *wait)
{
    const struct waiter *owner = owner_by_thread_pointer(scan, thread_pointer);
    bool all_have_pointers = true;
    FOR_EACH (waiter, &scan->context->waiters)
        all_have_pointers &= waiter->lwp.thread_pointer != 0;
    if (owner)
        owner_add_thread(scan, wait, owner);
    else if (thread_pointer && all_have_pointers && owners_no_new_threads(scan))
        wait->orphaned = owner_orphan_cause(scan);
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

void python_wait_describe(struct wait_scan *scan, const struct waiter *waiter, struct wait *wait)
{
    struct interpreter *python = scan->context->python;
    bool sleeps = wait->kind == WAIT_SLEEP;
    if (!sleeps && wait->kind != WAIT_SEMAPHORE && wait->kind != WAIT_FUTEX &&
        wait->kind != WAIT_JOIN)
        return;
    const struct pystack *stack =
        waiter->still_blocked ? python_wait_current_stack(scan, waiter) : NULL;
    if (stack && !matches_captured_stack(scan, waiter->thread, stack))
        stack = NULL;
    struct pylock lock = {0};
    if (stack && !sleeps)
        lock = python_awaited_lock(python, stack, wait->address);
    size_t index = 0;
    enum wait_kind stdlib_kind = find_stdlib_wait(waiter->thread, &index);
    if (stdlib_kind != NO_STDLIB_WAIT && lock.kind != PYLOCK_REENTRANT && !wait->owners.count) {
        /* Python 2.7 waits out a timeout in short sleeps, whose length is not the timeout's. */
        if (sleeps)
            wait->length = wait->left = 0;
        wait->kind = stdlib_kind;
        describe_stdlib_wait(scan, stack, index, wait);
    } else if (lock.kind) {
        static const enum wait_kind kinds[] = {[PYLOCK_PLAIN] = WAIT_PYTHON_LOCK,
                                               [PYLOCK_REENTRANT] = WAIT_PYTHON_RLOCK,
                                               [PYLOCK_QUEUE] = WAIT_PYTHON_QUEUE};
        wait->kind = kinds[lock.kind];
        name_object(scan, stack, lock.address, wait);
        if (lock.kind == PYLOCK_REENTRANT)
            add_recorded_owner(scan, lock.owner, wait);
        if (lock.kind == PYLOCK_PLAIN)
            python_lock_infer_owner(scan, waiter, wait);
    } else if (stack && sleeps && !wait->length) {
        int64_t length = python_sleep_length(python, stack);
        wait->length = length >= wait->left ? length : 0;
    }
}

void python_wait_describe_gil(struct wait_scan *scan, struct wait *wait)
{
    address_list holders = python_gil_holders(scan->context->python);
    /* With a GIL for each interpreter, it is not known which one the thread waits for. */
    const struct waiter *holder = NULL;
    if (holders.count == 1 && !python_has_several_gils(scan->context->python))
        holder = owner_by_thread_pointer(scan, holders.items[0]);
    /* The futex wait has a timeout, but on expiry the thread only asks for the GIL again. */
    *wait = (struct wait){.kind = WAIT_GIL, .timeout = TIMEOUT_NONE, .syscall = "futex"};
    if (holder && holder->thread->holds_gil)
        owner_add_thread(scan, wait, holder);
}
