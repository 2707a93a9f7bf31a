/* Describes a task's wait from the library functions that it is in. A function that is missing
 * here, or whose variables have other names, makes the description poorer but never wrong. */
#include <fnmatch.h>
#include <string.h>

#include "tasks.h"

/* A function says what a wait is for if no more than this many frames lie between it and the wait,
 * or the last function that did. */
#define MAX_GAP 4
/* Each greenlet that waits for a place in a pool lists up to this many of its members. */
#define MAX_POOL_MEMBERS 200

/* What the `subject` of a rule is. */
enum subject_kind {
    SUBJECT_NONE,
    SUBJECT_PRIMITIVE, /* a lock, a queue or the like, whose class gives the kind of wait */
    SUBJECT_SECONDS,
    SUBJECT_FUTURE,
    SUBJECT_TASKS,    /* a container of tasks or futures */
    SUBJECT_CHILDREN, /* the same, if they are cancelled with the waiter */
    SUBJECT_POOL,     /* a Pool of gevent */
    SUBJECT_DESCRIPTOR,
    SUBJECT_THREAD, /* a threading.Thread */
    SUBJECT_TOKEN,  /* a variable that the worker thread has too, under the same name */
    SUBJECT_PID,
};

#define ANYIO "anyio/_backends/_asyncio.py"
#define PRIMITIVES(file)                                                                           \
    {                                                                                              \
        file, NULL, WAIT_AWAIT, ROLE_NONE, SUBJECT_PRIMITIVE, "self"                               \
    }
#define IO(file, function, kind, subject)                                                          \
    {                                                                                              \
        file, function, kind, ROLE_NONE, SUBJECT_DESCRIPTOR, subject                               \
    }
#define POOL(file, function)                                                                       \
    {                                                                                              \
        file, function, WAIT_AWAIT, ROLE_CONNECTION_POOL, SUBJECT_NONE, NULL                       \
    }

/* Files and functions are shell patterns. The first rule that fits a frame is used. */
static const struct wait_rule {
    const char *file, *function;
    enum wait_kind kind;
    enum wait_role role;
    enum subject_kind subject_kind;
    const char *subject; /* a variable, and perhaps attributes of it */
} rules[] = {
    {"asyncio/tasks.py", "sleep", WAIT_SLEEP, ROLE_NONE, SUBJECT_SECONDS, "delay"},
    {"asyncio/tasks.py", "_wait", WAIT_AWAIT, ROLE_TASKS, SUBJECT_TASKS, "fs"},
    {"asyncio/tasks.py", "_wait_for_one", WAIT_AWAIT, ROLE_TASKS, SUBJECT_TASKS, "self._todo"},
    {"asyncio/tasks.py", "wait_for", WAIT_AWAIT, ROLE_NONE, SUBJECT_FUTURE, "fut"},
    {"asyncio/taskgroups.py", "_*", WAIT_AWAIT, ROLE_TASK_GROUP, SUBJECT_CHILDREN, "self._tasks"},
    {"asyncio/base_events.py", "serve_forever", WAIT_ACCEPT, ROLE_NONE, SUBJECT_NONE, NULL},
    {"asyncio/base_subprocess.py", "_wait", WAIT_CHILD, ROLE_NONE, SUBJECT_PID, "self._pid"},
    IO("asyncio/streams.py", "_wait_for_data", WAIT_READ, "self._transport"),
    IO("asyncio/streams.py", "drain", WAIT_WRITE, "self._transport"),
    IO("asyncio/selector_events.py", "sock_recv*", WAIT_READ, "sock"),
    IO("asyncio/selector_events.py", "sock_send*", WAIT_WRITE, "sock"),
    IO("asyncio/selector_events.py", "sock_accept", WAIT_ACCEPT, "sock"),
    IO("asyncio/selector_events.py", "sock_connect", WAIT_CONNECT, "sock"),
    PRIMITIVES("asyncio/locks.py"),
    PRIMITIVES("asyncio/queues.py"),

    IO("aiohttp/streams.py", "_wait", WAIT_READ, "self"),
    IO("aiohttp/streams.py", "read", WAIT_READ, "self"),
    POOL("aiohttp/connector.py", "_wait_for_available_connection"),
    POOL("httpcore/_async/connection_pool.py", "wait_for_connection"),
    {"aiohttp/web_ws.py", "receive", WAIT_AWAIT, ROLE_WEBSOCKET, SUBJECT_NONE, NULL},
    {"starlette/websockets.py", "receive", WAIT_AWAIT, ROLE_WEBSOCKET, SUBJECT_NONE, NULL},
    IO(ANYIO, "receive", WAIT_READ, "self._transport"),
    IO(ANYIO, "send", WAIT_WRITE, "self._transport"),
    {ANYIO, "__aexit__", WAIT_AWAIT, ROLE_TASK_GROUP, SUBJECT_CHILDREN, "self._tasks"},
    {ANYIO, "run_sync_in_worker_thread", WAIT_AWAIT, ROLE_THREAD, SUBJECT_THREAD, "worker"},
    PRIMITIVES(ANYIO),
    PRIMITIVES("anyio/_core/_synchronization.py"),
    PRIMITIVES("anyio/streams/memory.py"),

    {"trio/_timeouts.py", "sleep", WAIT_SLEEP, ROLE_NONE, SUBJECT_SECONDS, "seconds"},
    {"trio/_timeouts.py", "sleep_*", WAIT_SLEEP, ROLE_NONE, SUBJECT_NONE, NULL},
    {"trio/_core/_run.py", "_nested_child_finished", WAIT_AWAIT, ROLE_NURSERY, SUBJECT_CHILDREN,
     "self._children"},
    {"trio/_threads.py", "to_thread_run_sync", WAIT_AWAIT, ROLE_THREAD, SUBJECT_TOKEN,
     "task_register"},
    IO("trio/_core/_io_epoll.py", "wait_readable", WAIT_READ, "fd"),
    IO("trio/_core/_io_epoll.py", "wait_writable", WAIT_WRITE, "fd"),
    IO("trio/_socket.py", "accept", WAIT_ACCEPT, "self._sock"),
    PRIMITIVES("trio/_sync.py"),
    PRIMITIVES("trio/_channel.py"),

    {"gevent/hub.py", "sleep", WAIT_SLEEP, ROLE_NONE, SUBJECT_SECONDS, "seconds"},
    {"gevent/select.py", "select", WAIT_SELECT, ROLE_NONE, SUBJECT_NONE, NULL},
    {"gevent/select.py", "poll", WAIT_POLL, ROLE_NONE, SUBJECT_NONE, NULL},
    {"gevent/selectors.py", "select", WAIT_SELECT, ROLE_NONE, SUBJECT_NONE, NULL},
    {"gevent/subprocess.py", "wait", WAIT_CHILD, ROLE_NONE, SUBJECT_PID, "self.pid"},
    {"gevent/baseserver.py", "serve_forever", WAIT_ACCEPT, ROLE_NONE, SUBJECT_NONE, NULL},
    IO("gevent/_socket*", "recv*", WAIT_READ, "self._sock"),
    IO("gevent/_socket*", "send*", WAIT_WRITE, "self._sock"),
    IO("gevent/_socket*", "accept", WAIT_ACCEPT, "self._sock"),
    IO("gevent/_socket*", "connect", WAIT_CONNECT, "self._sock"),
    IO("gevent/_socket*", "_internal_connect", WAIT_CONNECT, "self._sock"),
    IO("gevent/*ssl*", "read", WAIT_READ, "self._sock"),
    IO("gevent/*ssl*", "do_handshake", WAIT_READ, "self._sock"),
    IO("gevent/*ssl*", "write", WAIT_WRITE, "self._sock"),
    IO("gevent/*ssl*", "send", WAIT_WRITE, "self._sock"),
    {"gevent/pool.py", "join", WAIT_AWAIT, ROLE_TASKS, SUBJECT_TASKS, "self.greenlets"},
    {"gevent/pool.py", "add", WAIT_PYTHON_SEMAPHORE, ROLE_POOL_SLOT, SUBJECT_POOL, "self"},
    {"gevent/pool.py", "wait_available", WAIT_PYTHON_SEMAPHORE, ROLE_POOL_SLOT, SUBJECT_POOL,
     "self"},
    PRIMITIVES("gevent/lock.py"),
    /* Once gevent has patched them, these modules work with greenlets. */
    {"threading.py", "join", WAIT_AWAIT, ROLE_TASK, SUBJECT_THREAD, "self"},
    PRIMITIVES("threading.py"),
    PRIMITIVES("queue.py"),
    PRIMITIVES("Queue.py"),
    {"concurrent/futures/_base.py", "result", WAIT_AWAIT, ROLE_FUTURE, SUBJECT_NONE, NULL},
};

/* A class comes before its bases. */
static const struct {
    const char *name;
    enum wait_kind kind;
} primitives[] = {
    {"Lock", WAIT_PYTHON_LOCK},
    {"LockType", WAIT_PYTHON_LOCK},
    {"_LockImpl", WAIT_PYTHON_LOCK},
    {"RLock", WAIT_PYTHON_RLOCK},
    {"_RLock", WAIT_PYTHON_RLOCK},
    {"Semaphore", WAIT_PYTHON_SEMAPHORE},
    {"_Semaphore", WAIT_PYTHON_SEMAPHORE},
    {"CapacityLimiter", WAIT_PYTHON_SEMAPHORE},
    {"Event", WAIT_PYTHON_EVENT},
    {"_Event", WAIT_PYTHON_EVENT},
    {"Condition", WAIT_PYTHON_CONDITION},
    {"_Condition", WAIT_PYTHON_CONDITION},
    {"Barrier", WAIT_PYTHON_BARRIER},
    {"Queue", WAIT_PYTHON_QUEUE},
    {"SimpleQueue", WAIT_PYTHON_QUEUE},
    {"Channel", WAIT_PYTHON_QUEUE},
    {"MemorySendChannel", WAIT_PYTHON_QUEUE},
    {"MemoryReceiveChannel", WAIT_PYTHON_QUEUE},
    {"MemoryObjectSendStream", WAIT_PYTHON_QUEUE},
    {"MemoryObjectReceiveStream", WAIT_PYTHON_QUEUE},
    {"AsyncResult", WAIT_AWAIT},
};

/* Starts a description anew, and keeps what is known of the timeout. */
static void reset_wait(struct pytask *task, enum wait_kind kind, enum wait_role role)
{
    task->wait =
        (struct pytask_wait){.kind = kind, .role = role, .timeout = task->wait.timeout, .fd = -1};
}

/* A lock that records its owner has the task itself, or under gevent the greenlet's address. */
static void add_recorded_owner(struct pytask *task, struct object lock)
{
    static const char *const names[] = {"_owner", "_owner_task", "_RLock__owner"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct object owner = object_attribute(lock, names[i]);
        if (!owner.failed && !object_is_none(owner))
            *LIST_PUSH(lock.interpreter->read_arena, &task->wait.tasks) =
                object_as_uint(owner) ?: owner.address;
    }
}

bool task_wait_from_object(struct pytask *task, struct object object)
{
    for (size_t i = 0; i < COUNT_OF(primitives); i++) {
        enum wait_kind kind = primitives[i].kind;
        if (!object_has_class(object, primitives[i].name))
            continue;
        reset_wait(task, kind, kind == WAIT_AWAIT ? ROLE_FUTURE : ROLE_NONE);
        task->wait.object = object.address;
        if (kind == WAIT_PYTHON_LOCK || kind == WAIT_PYTHON_RLOCK)
            add_recorded_owner(task, object);
        return true;
    }
    return false;
}

static bool rule_fits(const struct wait_rule *rule, const struct pycode *code, struct arena *arena)
{
    return (!rule->function || !fnmatch(rule->function, code->name, 0)) &&
           !fnmatch(arena_printf(arena, "*/%s", rule->file), arena_printf(arena, "/%s", code->file),
                    0);
}

/* Many tasks are in the same few functions, so the rule of each is cached. */
static const struct wait_rule *find_rule(struct interpreter *interpreter, const struct pycode *code)
{
    static const struct wait_rule no_rule;
    const struct wait_rule *found = address_table_find(&interpreter->wait_rules, code->address);
    if (!found) {
        found = &no_rule;
        for (size_t i = COUNT_OF(rules); i-- > 0;) {
            if (rule_fits(&rules[i], code, interpreter->read_arena))
                found = &rules[i];
        }
        address_table_add(&interpreter->wait_rules, code->address, found,
                          interpreter->session_arena);
    }
    return found == &no_rule ? NULL : found;
}

static struct object read_subject(struct interpreter *interpreter, const struct pyframe *frame,
                                  const char *path)
{
    char *rest = arena_strdup(interpreter->read_arena, path);
    struct object object = frame_slots_find_variable(interpreter, frame, strsep(&rest, "."));
    while (rest)
        object = object_attribute(object, strsep(&rest, "."));
    return object;
}

static void add_tasks(struct pytask *task, struct object container, bool are_children)
{
    struct arena *arena = container.interpreter->read_arena;
    object_list members = container_values(container, MAX_AWAITED_TASKS);
    FOR_EACH (member, &members) {
        if (task->kind == TASK_ASYNCIO)
            asyncio_add_awaited(task, *member);
        else
            *LIST_PUSH(arena, &task->wait.tasks) = member->address;
    }
    if (are_children)
        task->children = LIST_COPY(arena, task->wait.tasks);
}

static void add_pool_members(struct pytask *task, struct object pool)
{
    object_list members = container_values(object_attribute(pool, "greenlets"), MAX_POOL_MEMBERS);
    FOR_EACH (member, &members)
        *LIST_PUSH(pool.interpreter->read_arena, &task->wait.tasks) = member->address;
    task->wait.object = pool.address;
    task->wait.has_other_owners =
        (int64_t)members.count != object_as_count(object_attribute(pool, "size"));
}

static remote_addr find_thread_with(struct interpreter *interpreter, const char *variable,
                                    remote_addr value)
{
    FOR_EACH (state, &interpreter->states) {
        struct pystack stack = python_read_stack(interpreter, state->thread_pointer, false);
        FOR_EACH (frame, &stack.frames) {
            if (pyframe_is(frame, "trio/_threads.py", "worker_fn") &&
                frame_slots_find_variable(interpreter, frame, variable).address == value)
                return state->thread_pointer;
        }
    }
    return 0;
}

static void describe_subject(struct pytask *task, const struct wait_rule *rule,
                             struct object subject)
{
    struct interpreter *interpreter = subject.interpreter;
    struct pytask_wait *wait = &task->wait;
    switch (rule->subject_kind) {
    case SUBJECT_SECONDS:
        wait->length = object_as_duration(subject);
        wait->timeout = wait->length ? TIMEOUT_SET : wait->timeout;
        break;
    case SUBJECT_TASKS:
    case SUBJECT_CHILDREN:
        add_tasks(task, subject, rule->subject_kind == SUBJECT_CHILDREN);
        break;
    case SUBJECT_POOL:
        add_pool_members(task, subject);
        break;
    case SUBJECT_DESCRIPTOR:
        wait->fd = task_descriptor_of(subject);
        break;
    case SUBJECT_THREAD:
        if (rule->role == ROLE_TASK)
            *LIST_PUSH(interpreter->read_arena, &wait->tasks) =
                python_thread_ident(interpreter, subject.address);
        else
            wait->thread_pointer = python_thread_ident(interpreter, subject.address);
        break;
    case SUBJECT_TOKEN:
        wait->thread_pointer = find_thread_with(interpreter, rule->subject, subject.address);
        break;
    case SUBJECT_PID:
        wait->pid = (pid_t)object_as_uint(subject);
        break;
    default:
        break;
    }
}

static bool describe_method(struct pytask *task, struct object self, const char *method)
{
    /* The other methods of a Condition wait for its lock. */
    if ((!text_starts_with(method, "wait") && !task_condition_lock(self).failed) ||
        !task_wait_from_object(task, self))
        return false;
    if (task->wait.kind == WAIT_PYTHON_QUEUE && text_equal(method, "join"))
        task->wait.role = ROLE_QUEUE_JOIN;
    if (task->wait.kind == WAIT_PYTHON_QUEUE &&
        (text_equal(method, "put") || text_equal(method, "send")))
        task->wait.role = ROLE_QUEUE_FULL;
    return true;
}

/* Returns false if the rule turns out not to fit. */
static bool apply_rule(struct interpreter *interpreter, struct pytask *task,
                       const struct pyframe *frame, const struct wait_rule *rule)
{
    struct object subject =
        rule->subject ? read_subject(interpreter, frame, rule->subject) : object_at(interpreter, 0);
    bool is_described = task->wait.kind != WAIT_AWAIT || task->wait.role;
    if (rule->subject_kind == SUBJECT_FUTURE)
        return !is_described && asyncio_describe_future(task, subject);
    if (rule->subject_kind == SUBJECT_PRIMITIVE)
        return describe_method(task, subject, frame->code->name);
    /* Before it gets a worker thread, a task waits for the semaphore that limits them. */
    if ((subject.failed && rule->subject && rule->role != ROLE_TASKS) ||
        (rule->role == ROLE_THREAD && task->wait.kind == WAIT_PYTHON_SEMAPHORE))
        return false;
    reset_wait(task, rule->kind, rule->role);
    describe_subject(task, rule, subject);
    return true;
}

/* The library functions that wait for a limited time all call the argument `timeout`. */
static void read_timeout(struct interpreter *interpreter, struct pytask *task,
                         const struct pyframe *frame, const struct wait_rule *rule)
{
    struct object timeout = frame_slots_find_variable(interpreter, frame, "timeout");
    int64_t length = object_as_duration(timeout);
    /* as_completed has its timeout out of sight. */
    if (rule->role == ROLE_TASKS && timeout.failed)
        task->wait.timeout = TIMEOUT_UNKNOWN;
    if (!length)
        return;
    task->may_be_cancelled |= rule->subject_kind == SUBJECT_FUTURE;
    if (task->wait.kind != WAIT_SLEEP && (!task->wait.length || length < task->wait.length)) {
        task->wait.timeout = TIMEOUT_SET;
        task->wait.length = length;
    }
}

bool task_wait_from_frames(struct interpreter *interpreter, struct pytask *task)
{
    bool is_described = false;
    size_t gap = 0;
    FOR_EACH (frame, &task->stack.frames) {
        bool is_own = frame->code->origin == OWN_PYTHON;
        const struct wait_rule *rule = is_own ? NULL : find_rule(interpreter, frame->code);
        bool fits = rule && gap <= MAX_GAP && apply_rule(interpreter, task, frame, rule);
        if (fits && task->wait.kind == WAIT_PYTHON_CONDITION)
            task->released = task_condition_lock(object_at(interpreter, task->wait.object)).address;
        if (fits || (rule && rule->subject_kind == SUBJECT_FUTURE))
            read_timeout(interpreter, task, frame, rule);
        if (task->wait.kind >= WAIT_PYTHON_CONDITION && gap <= MAX_GAP && !rule &&
            library_wait_role_of(frame) == ROLE_CONNECTION_POOL)
            task->wait.role = ROLE_CONNECTION_POOL;
        is_described |= fits;
        /* These have frames only if Cython has not compiled them. */
        bool is_in_hub =
            !is_own && task->kind == TASK_GREENLET && strstr(frame->code->file, "gevent/_");
        gap += is_own ? MAX_GAP + 1 : !is_in_hub;
        gap = fits ? 0 : gap;
    }
    return is_described;
}
