/* Finds the Python lock that a thread waits for, the locks that it holds, and the length of its
 * time.sleep. The first field of a lock object is a pointer to a semaphore or, from a patch release
 * of 3.13, a PyMutex. */
#include "interpreter.h"

/* The byte of a PyMutex that is locked and has waiters. */
#define MUTEX_CONTENDED 3
/* An upper bound on the size of a SimpleQueue object. */
#define QUEUE_MAX_BYTES 96
/* An upper bound on the offset of the lock in a buffered file. */
#define BUFFER_MAX_BYTES 192
/* How much of a function is searched for the variables of the import lock. */
#define IMPORT_SCAN_MAX_BYTES 128

enum pylock_kind pylock_kind_of(struct object object)
{
    const char *type = object_type_name(object);
    if (text_equal(type, "_thread.lock") || text_equal(type, "thread.lock"))
        return PYLOCK_PLAIN;
    if (text_equal(type, "_thread.RLock"))
        return PYLOCK_REENTRANT;
    if (text_equal(type, "_queue.SimpleQueue"))
        return PYLOCK_QUEUE;
    if (type && text_ends_with(type, ".SemLock"))
        return PYLOCK_PROCESS;
    return PYLOCK_NONE;
}

/* Whether a thread that sleeps on `futex` waits for the lock or queue `object`. `mutex` is the word
 * before the futex. A thread that waits for a PyMutex, or on a queue that has no semaphore, has its
 * futex on its own stack, and that word holds the address that it waits on. */
static bool is_awaited(struct object object, remote_addr futex, remote_addr mutex)
{
    const struct layout *layout = &object.interpreter->layout;
    if (mutex - object.address < QUEUE_MAX_BYTES && pylock_kind_of(object) == PYLOCK_QUEUE)
        return true;
    if (object.address + (uint64_t)layout->object_body == mutex)
        return object_field(&object, layout->object_body, 1) == MUTEX_CONTENDED;
    /* Otherwise the futex is the lock's semaphore. A freed lock may point to a semaphore that
     * another lock has reused, but it has a free-list pointer in place of its reference count. */
    uint64_t refcount = layout->free_threaded ? 1 : object_pointer(&object, 0);
    return object_pointer(&object, layout->object_body) == futex && refcount &&
           refcount <= UINT32_MAX;
}

/* Before 3.2, an RLock is a Python class around a plain Lock. Returns that RLock if `frame` runs
 * one of its methods, and otherwise `lock`. */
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

/* The fields of a SemLock are its semaphore, the last thread to acquire it, how often this process
 * holds it, and the semaphore's largest value. */
struct pylock python_read_process_lock(struct interpreter *interpreter, remote_addr address,
                                       remote_addr semaphore)
{
    int64_t body = interpreter->layout.object_body;
    struct object object = object_at(interpreter, address);
    if (pylock_kind_of(object) != PYLOCK_PROCESS || object_pointer(&object, body) != semaphore)
        return (struct pylock){0};
    if (object_int(&object, body + 2 * WORD_SIZE + (int64_t)sizeof(int32_t)) != 1)
        return (struct pylock){.address = address, .kind = PYLOCK_PROCESS_SEMAPHORE};
    bool held = object_int(&object, body + 2 * WORD_SIZE) > 0;
    return (struct pylock){.address = address,
                           .kind = PYLOCK_PROCESS,
                           .owner = held ? object_pointer(&object, body + WORD_SIZE) : 0};
}

/* The field after a buffered file's lock is the lock's owner. */
static struct pylock read_buffer_lock(struct object file, remote_addr futex, remote_addr mutex)
{
    int64_t body = file.interpreter->layout.object_body;
    const char *type = object_type_name(file);
    if (!type || !text_starts_with(type, "_io.Buffered"))
        return (struct pylock){0};
    for (int64_t offset = body; offset < BUFFER_MAX_BYTES; offset += WORD_SIZE) {
        remote_addr word = object_pointer(&file, offset);
        if (word && (word == futex || word == mutex))
            return (struct pylock){.address = file.address,
                                   .kind = PYLOCK_BUFFER,
                                   .owner = object_pointer(&file, offset + WORD_SIZE),
                                   .fd = object_descriptor(object_follow(&file, body))};
    }
    return (struct pylock){0};
}

/* To 3.11, the global import lock and its owner are static variables, which the function that
 * releases the lock refers to. */
static struct pylock read_import_lock(struct interpreter *interpreter, remote_addr futex)
{
    struct pylock lock = {0};
    address_list threads = python_thread_pointers(interpreter);
    address_list references = target_referenced_addresses(
        interpreter->target, interpreter->symbols[SYMBOL_RELEASE_IMPORT_LOCK],
        IMPORT_SCAN_MAX_BYTES, interpreter->read_arena);
    FOR_EACH (reference, &references) {
        if (*reference % sizeof(remote_addr) ||
            !module_has_data_at(interpreter->module, *reference))
            continue;
        struct object variable = object_at(interpreter, *reference);
        remote_addr value = object_pointer(&variable, 0);
        if (value == futex)
            lock = (struct pylock){.address = futex, .kind = PYLOCK_IMPORT, .owner = lock.owner};
        else if (address_list_has(&threads, value))
            lock.owner = value;
    }
    return lock.kind ? lock : (struct pylock){0};
}

struct pylock python_awaited_internal_lock(struct interpreter *interpreter,
                                           const address_list *pointers, remote_addr futex)
{
    struct object futex_word = object_at(interpreter, futex);
    remote_addr mutex = object_pointer(&futex_word, -WORD_SIZE);
    FOR_EACH (pointer, pointers) {
        struct pylock lock = read_buffer_lock(object_at(interpreter, *pointer), futex, mutex);
        if (lock.kind)
            return lock;
    }
    return read_import_lock(interpreter, futex);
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
    /* Slot -1 stands for the object that `mutex` would be in. The other candidates are the objects
     * on the value stack, and the `self` of the bound methods there. */
    for (int64_t slot = -1; slot < slot_count; slot++) {
        struct object object = slot < 0
                                   ? object_at(interpreter, mutex - (uint64_t)layout->object_body)
                                   : object_follow_slot(&values, slot * WORD_SIZE);
        if (!pylock_kind_of(object))
            object = pymethod_self(object);
        struct pylock lock = {.address = object.address, .kind = pylock_kind_of(object)};
        if (!lock.kind || !is_awaited(object, futex, mutex))
            continue;
        if (lock.kind == PYLOCK_REENTRANT)
            lock.owner = object_pointer(&object, layout->object_body + WORD_SIZE);
        if (lock.kind == PYLOCK_PROCESS)
            lock = python_read_process_lock(interpreter, lock.address, futex);
        return find_rlock_wrapper(interpreter, frame, lock);
    }
    return (struct pylock){0};
}

struct object pylock_underlying(struct object object)
{
    bool is_python3 = object.interpreter->layout.has_unicode;
    if (pylock_kind_of(object))
        return object;
    struct container_iter attributes = container_iter_attributes(object);
    if (!container_find(attributes, is_python3 ? "_waiters" : "_Condition__waiters").failed)
        object = container_find(attributes, is_python3 ? "_lock" : "_Condition__lock");
    else
        object = container_find(attributes, "_semlock");
    return pylock_kind_of(object) ? object : object_at(object.interpreter, 0);
}

remote_addr pylock_released_by_wait(struct interpreter *interpreter, const struct pystack *stack)
{
    FOR_EACH (frame, &stack->frames) {
        if (pyframe_is(frame, "threading.py", "wait"))
            return pylock_underlying(frame_slots_find_variable(interpreter, frame, "self")).address;
    }
    return 0;
}

address_list python_entered_locks(struct interpreter *interpreter, const struct pystack *stack)
{
    address_list locks = {0};
    remote_addr released = pylock_released_by_wait(interpreter, stack);
    FOR_EACH (frame, &stack->frames) {
        object_list managers = with_blocks_managers(interpreter, frame);
        FOR_EACH (manager, &managers) {
            remote_addr lock = pylock_underlying(*manager).address;
            if (lock && lock != released)
                *LIST_PUSH(interpreter->read_arena, &locks) = lock;
        }
    }
    return locks;
}

bool python_awaits_as_mutex(struct interpreter *interpreter, const struct pystack *stack,
                            remote_addr lock)
{
    const struct pyframe *frame = stack->frames.items;
    if (frame->code->origin == STANDARD_PYTHON ||
        !frame_slots_uses_name(interpreter, frame, "acquire"))
        return true;
    return pylock_underlying(with_blocks_being_entered(interpreter, frame)).address == lock;
}

int64_t python_sleep_length(struct interpreter *interpreter, const struct pystack *stack)
{
    int64_t slot_count;
    struct object values = frame_slots_value_stack(interpreter, stack->frames.items, &slot_count);
    /* Only the slots above those of the current call can be stale, so the lowest `sleep` is the one
     * that is being called. */
    for (int64_t slot = 0; slot + 1 < slot_count; slot++) {
        struct pymethod method = pymethod_read(object_follow_slot(&values, slot * WORD_SIZE));
        if (!text_equal(method.name, "sleep"))
            continue;
        /* From 3.13, an empty slot for `self` lies between the function and its argument. */
        struct object argument = object_follow_slot(&values, (slot + 1) * WORD_SIZE);
        if (argument.failed)
            argument = object_follow_slot(&values, (slot + 2) * WORD_SIZE);
        return object_as_duration(argument);
    }
    return 0;
}
