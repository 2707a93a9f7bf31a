/* Python's own locks: which one a thread waits for, and which ones it holds. A lock is a pointer to
 * a semaphore or, from some release of 3.13, a PyMutex in the object itself. */
#include <string.h>

#include "interpreter.h"

/* The byte of a PyMutex that is locked and has waiters. */
#define MUTEX_CONTENDED 3
#define QUEUE_MAX_BYTES 96
#define MAX_SLEEP_SECONDS 1e9

enum pylock_kind pylock_kind_of(struct object object)
{
    const char *type = object_type_name(object);
    if (text_equal(type, "_thread.lock") || text_equal(type, "thread.lock"))
        return PYLOCK_PLAIN;
    if (text_equal(type, "_thread.RLock"))
        return PYLOCK_REENTRANT;
    if (text_equal(type, "_queue.SimpleQueue"))
        return PYLOCK_QUEUE;
    return PYLOCK_NONE;
}

/* `mutex` is what the waiter has noted before its futex, if that is a PyMutex's. */
static bool is_awaited(struct object object, remote_addr futex, remote_addr mutex)
{
    const struct layout *layout = &object.interpreter->layout;
    if (mutex - object.address < QUEUE_MAX_BYTES && pylock_kind_of(object) == PYLOCK_QUEUE)
        return true;
    if (object.address + (uint64_t)layout->object_body == mutex)
        return object_field(&object, layout->object_body, 1) == MUTEX_CONTENDED;
    /* A freed object has a link where its count of references was, and its semaphore may have
     * been given to another. */
    uint64_t refcount = layout->free_threaded ? 1 : object_pointer(&object, 0);
    return object_pointer(&object, layout->object_body) == futex && refcount &&
           refcount <= UINT32_MAX;
}

/* Before 3.2, an RLock is a class around a Lock. */
static struct pylock find_rlock_wrapper(struct interpreter *interpreter,
                                        const struct pyframe *frame, struct pylock lock)
{
    bool is_python3 = interpreter->layout.has_unicode;
    struct object self = frame_slots_find_variable(interpreter, frame, "self");
    if (!text_equal(object_type_name(self), "_RLock") ||
        container_find(container_iter_attributes(self), is_python3 ? "_block" : "_RLock__block")
                .address != lock.address)
        return lock;
    struct object owner =
        container_find(container_iter_attributes(self), is_python3 ? "_owner" : "_RLock__owner");
    return (struct pylock){
        .address = self.address, .kind = PYLOCK_REENTRANT, .owner = object_as_uint(owner)};
}

struct pylock python_awaited_lock(struct interpreter *interpreter, const struct pystack *stack,
                                  remote_addr futex)
{
    const struct layout *layout = &interpreter->layout;
    const struct pyframe *frame = stack->frames.items;
    struct object futex_word = object_at(interpreter, futex);
    remote_addr mutex = object_pointer(&futex_word, -WORD_SIZE);
    int64_t slot_count;
    struct object values = frame_slots_value_stack(interpreter, frame, &slot_count);
    for (int64_t slot = -1; slot < slot_count; slot++) {
        struct object object = slot < 0
                                   ? object_at(interpreter, mutex - (uint64_t)layout->object_body)
                                   : object_follow_slot(&values, slot * WORD_SIZE);
        if (!pylock_kind_of(object))
            object = pymethod_read(object).self;
        struct pylock lock = {.address = object.address, .kind = pylock_kind_of(object)};
        if (!lock.kind || !is_awaited(object, futex, mutex))
            continue;
        if (lock.kind == PYLOCK_REENTRANT)
            lock.owner = object_pointer(&object, layout->object_body + WORD_SIZE);
        return find_rlock_wrapper(interpreter, frame, lock);
    }
    return (struct pylock){0};
}

/* Through a Condition, to its lock. */
static remote_addr underlying_lock(struct object object)
{
    bool is_python3 = object.interpreter->layout.has_unicode;
    struct container_iter attributes = container_iter_attributes(object);
    if (!container_find(attributes, is_python3 ? "_waiters" : "_Condition__waiters").failed)
        object = container_find(attributes, is_python3 ? "_lock" : "_Condition__lock");
    return pylock_kind_of(object) ? object.address : 0;
}

static bool is_condition_wait(const struct pyframe *frame)
{
    return strcmp(frame->code->name, "wait") == 0 &&
           text_ends_with(frame->code->file, "/threading.py");
}

address_list python_entered_locks(struct interpreter *interpreter, const struct pystack *stack)
{
    address_list locks = {0};
    remote_addr released = 0;
    FOR_EACH (frame, &stack->frames) {
        if (!released && is_condition_wait(frame))
            released = underlying_lock(frame_slots_find_variable(interpreter, frame, "self"));
        int64_t depth = frame_slots_block_depth(interpreter, frame);
        int64_t slot_count;
        struct object values = frame_slots_value_stack(interpreter, frame, &slot_count);
        for (int64_t slot = 0; slot < depth; slot++) {
            struct pymethod method = pymethod_read(object_follow_slot(&values, slot * WORD_SIZE));
            if (!text_equal(method.name, "__exit__"))
                continue;
            /* From 3.14 a method and its `self` take a slot each. */
            if (method.self.failed)
                method.self = object_follow_slot(&values, (slot + 1) * WORD_SIZE);
            remote_addr lock = underlying_lock(method.self);
            if (lock && lock != released)
                *LIST_PUSH(interpreter->read_arena, &locks) = lock;
        }
    }
    return locks;
}

static double read_number(struct object object)
{
    double value = (double)object_as_uint(object);
    uint64_t bits = object_pointer(&object, object.interpreter->layout.object_body);
    if (object_is_builtin(object, "float"))
        memcpy(&value, &bits, sizeof(value));
    return value;
}

int64_t python_sleep_length(struct interpreter *interpreter, const struct pystack *stack)
{
    int64_t slot_count;
    struct object values = frame_slots_value_stack(interpreter, stack->frames.items, &slot_count);
    /* Only the slots above the call's own can be stale, so the lowest is the one. */
    for (int64_t slot = 0; slot + 1 < slot_count; slot++) {
        struct pymethod method = pymethod_read(object_follow_slot(&values, slot * WORD_SIZE));
        if (!text_equal(method.name, "sleep"))
            continue;
        /* From 3.13 an empty slot for a `self` comes between. */
        struct object argument = object_follow_slot(&values, (slot + 1) * WORD_SIZE);
        if (argument.failed)
            argument = object_follow_slot(&values, (slot + 2) * WORD_SIZE);
        double seconds = read_number(argument);
        return seconds > 0 && seconds < MAX_SLEEP_SECONDS ? (int64_t)(seconds * SECOND + 0.5) : 0;
    }
    return 0;
}
