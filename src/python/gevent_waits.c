/* Says what a greenlet of gevent waits for. Cython has compiled gevent's locks, events and queues,
 * so a wait on one leaves no frame. But each lists its waiters, and so does a Timeout, and the
 * search for greenlets finds those objects too. */
#include "tasks.h"

#define MAX_WAITERS 1000000

/* What one greenlet is listed in. */
struct gevent_wait {
    address_list objects;
    bool puts; /* it has an item for a queue that is full */
    bool has_timeout;
    int64_t length;
};

void gevent_add_waitable_types(struct interpreter *interpreter, address_list *types)
{
    static const char *const roots[][2] = {
        {"gevent._abstract_linkable", "AbstractLinkable"},
        {"gevent.queue", "SimpleQueue"},
        {"gevent.queue", "Queue"},
        {"gevent.queue", "Channel"},
        {"gevent.timeout", "Timeout"},
        {"gevent._hub_primitives", "_WaitIterator"},
    };
    for (size_t i = 0; i < COUNT_OF(roots) && !imports_globals(interpreter, "gevent").failed; i++) {
        address_list found =
            type_with_subclasses(imports_global(interpreter, roots[i][0], roots[i][1]));
        FOR_EACH (type, &found)
            *LIST_PUSH(interpreter->read_arena, types) = *type;
    }
}

static bool is_greenlet(struct object object)
{
    return object_is_instance(object, object.interpreter->greenlets.type);
}

static struct gevent_wait *wait_of(struct task_reader *reader, remote_addr greenlet)
{
    struct arena *arena = reader->interpreter->session_arena;
    struct gevent_wait *wait = (void *)address_table_find(&reader->gevent_waits, greenlet);
    if (!wait) {
        wait = arena_alloc(arena, sizeof(*wait));
        address_table_add(&reader->gevent_waits, greenlet, wait, arena);
    }
    return wait;
}

/* A Waiter points to the hub, and then to the greenlet while that waits. */
static remote_addr greenlet_of_waiter(struct object waiter)
{
    object_list members = object_members(waiter);
    FOR_EACH (member, &members) {
        if (is_greenlet(*member) && !object_has_class(*member, "Hub"))
            return member->address;
    }
    return 0;
}

/* An entry of a list of waiters is a Waiter, a pair of an item and a Waiter, or the `switch` method
 * of a Waiter or of a greenlet. */
static remote_addr greenlet_of_entry(struct object entry)
{
    object_list pair = container_items(entry, 2);
    if (pair.count == 2)
        entry = pair.items[1];
    struct pymethod method = pymethod_read(entry);
    if (text_equal(method.name, "switch") && is_greenlet(method.self))
        return method.self.address;
    if (text_equal(method.name, "switch"))
        entry = method.self;
    return object_has_class(entry, "Waiter") ? greenlet_of_waiter(entry) : 0;
}

static bool add_waiters(struct task_reader *reader, struct object waitable)
{
    bool has_waiters = false;
    object_list fields = object_members(waitable);
    FOR_EACH (field, &fields) {
        /* A queue's items and a greenlet's arguments are among the fields, and can be many. */
        object_list entries =
            object_is_builtin(*field, "tuple") ? (object_list){0} : container_values(*field, 1);
        if (!entries.count || object_type_flags(*field) & TPFLAGS_DICT_SUBCLASS ||
            (object_has_class(*field, "deque") && !greenlet_of_entry(*entries.items)))
            continue;
        entries = container_values(*field, MAX_WAITERS);
        FOR_EACH (entry, &entries) {
            remote_addr greenlet = greenlet_of_entry(*entry);
            if (!greenlet)
                continue;
            struct gevent_wait *wait = wait_of(reader, greenlet);
            *LIST_PUSH(reader->interpreter->session_arena, &wait->objects) = waitable.address;
            wait->puts =
                object_has_class(*entry, "ItemWaiter") || object_is_builtin(*entry, "tuple");
            has_waiters = true;
        }
    }
    return has_waiters;
}

/* While it is pending, a Timeout's timer has arguments that begin with the greenlet. In gevent 1.x
 * its callback is the greenlet's `throw` instead. */
static void add_timeout(struct task_reader *reader, struct object timeout)
{
    object_list members = object_members(object_attribute(timeout, "timer"));
    FOR_EACH (member, &members) {
        object_list arguments = container_items(*member, 1);
        struct object greenlet = arguments.count ? *arguments.items : pymethod_read(*member).self;
        if (!is_greenlet(greenlet))
            continue;
        struct gevent_wait *wait = wait_of(reader, greenlet.address);
        int64_t length = object_as_duration(object_attribute(timeout, "seconds"));
        wait->length = wait->has_timeout ? min_i64(wait->length, length) : length;
        wait->has_timeout = true;
    }
}

/* gevent.wait and joinall have a timer of their own. */
static void add_iterator_timeout(struct task_reader *reader, struct object iterator)
{
    remote_addr greenlet = greenlet_of_waiter(object_member_of_class(iterator, "Waiter"));
    if (greenlet && !object_member_of_class(iterator, "timer").failed)
        wait_of(reader, greenlet)->has_timeout = true;
}

void gevent_read_waits(struct task_reader *reader)
{
    SCOPED_ARENA(scratch);
    struct interpreter *interpreter = reader->interpreter;
    address_list *waitables = &reader->result->waitables;
    size_t kept = 0;
    interpreter->read_arena = &scratch;
    FOR_EACH (address, waitables) {
        struct object object = object_at(interpreter, *address);
        arena_reuse(&scratch);
        interpreter->read_cost = 0;
        if (object_has_class(object, "Timeout"))
            add_timeout(reader, object);
        else if (object_has_class(object, "_WaitIterator"))
            add_iterator_timeout(reader, object);
        else if (add_waiters(reader, object))
            waitables->items[kept++] = *address;
    }
    waitables->count = kept;
    interpreter->read_arena = interpreter->session_arena;
}

static void describe_objects(struct interpreter *interpreter, const address_list *objects,
                             struct pytask *task)
{
    struct pytask_wait *wait = &task->wait;
    struct object first = object_at(interpreter, *objects->items);
    if (objects->count == 1 && task_wait_from_object(task, first))
        return;
    FOR_EACH (address, objects) {
        if (is_greenlet(object_at(interpreter, *address)))
            *LIST_PUSH(interpreter->read_arena, &wait->tasks) = *address;
        else
            wait->has_other_owners = true;
    }
    if (wait->tasks.count)
        wait->role = objects->count == 1 ? ROLE_TASK : ROLE_TASKS;
}

void gevent_describe_wait(struct task_reader *reader, struct pytask *task)
{
    /* What the lists showed of a greenlet that has moved is out of date. */
    const struct gevent_wait *listed =
        task->moved ? NULL : address_table_find(&reader->gevent_waits, task->address);
    if (listed && listed->objects.count)
        describe_objects(reader->interpreter, &listed->objects, task);
    if (listed && listed->puts && task->wait.kind == WAIT_PYTHON_QUEUE)
        task->wait.role = ROLE_QUEUE_FULL;
    bool is_known =
        task_wait_from_frames(reader->interpreter, task) || (listed && listed->objects.count);
    if (task->wait.kind == WAIT_SLEEP)
        return;
    if (listed && listed->has_timeout) {
        task->wait.timeout = TIMEOUT_SET;
        task->wait.length = listed->length;
    } else if (is_known && reader->knows_gevent_timeouts && !task->moved && !task->wait.timeout) {
        task->wait.timeout = TIMEOUT_NONE;
    }
}
