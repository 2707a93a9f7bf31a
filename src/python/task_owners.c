/* Links the tasks to each other: gives each wait on a lock or a semaphore its holders, and names
 * the objects that are waited for. */
#include "tasks.h"

/* Names are optional, and must not hold up a dump. */
#define NAMING_TIMEOUT (200 * MILLISECOND)
/* With more tasks than this that could use a semaphore by hand, one of them is taken to do so. */
#define MAX_HAND_USERS 100

/* A lock or a semaphore that some task waits for. */
struct contended {
    address_list holders;
    bool has_ready_waiter; /* it has just been released to a task that has yet to run */
    bool is_checked, has_hidden_holder;
    bool are_marked; /* the holders have got `is_awaited` */
};

static struct pytask *task_at(const struct task_reader *reader, remote_addr address)
{
    return (struct pytask *)python_find_task(reader->result, address);
}

static bool waits_for_holder(const struct pytask_wait *wait)
{
    return wait->kind == WAIT_PYTHON_LOCK || wait->kind == WAIT_PYTHON_RLOCK ||
           wait->kind == WAIT_PYTHON_SEMAPHORE;
}

static struct address_table list_contended(struct task_reader *reader)
{
    struct arena *arena = reader->interpreter->session_arena;
    struct address_table table = {0};
    struct contended *contended;
    FOR_EACH (task, &reader->result->list) {
        if (waits_for_holder(&task->wait) && !address_table_find(&table, task->wait.object))
            address_table_add(&table, task->wait.object, arena_alloc(arena, sizeof(*contended)),
                              arena);
    }
    FOR_EACH (task, &reader->result->list) {
        FOR_EACH (lock, &task->held) {
            if ((contended = (void *)address_table_find(&table, *lock)))
                *LIST_PUSH(arena, &contended->holders) = task->address;
        }
        if (task->wait.role == ROLE_TURN &&
            (contended = (void *)address_table_find(&table, task->wait.object)))
            contended->has_ready_waiter = true;
    }
    return table;
}

static bool calls_by_hand(struct interpreter *interpreter, const struct pytask *task)
{
    return python_stack_uses_name(interpreter, &task->stack, "acquire") ||
           python_stack_uses_name(interpreter, &task->stack, "release");
}

/* A semaphore does not know its holders, so any permit that was not taken in a block is out of
 * sight. It matters only if none of the holders in sight gets on by itself. */
static bool may_have_hidden_holder(struct task_reader *reader, remote_addr semaphore,
                                   const struct contended *contended)
{
    struct interpreter *interpreter = reader->interpreter;
    if (contended->has_ready_waiter || reader->result->is_limited || reader->result->list_changed ||
        reader->result->problem)
        return true;
    FOR_EACH (address, &contended->holders) {
        const struct pytask_wait *wait = &task_at(reader, *address)->wait;
        if (!waits_for_holder(wait) && wait->kind != WAIT_AWAIT)
            return false;
    }
    SCOPED_ARENA(scratch);
    bool found = false;
    int hand_users = 0;
    interpreter->read_arena = &scratch;
    FOR_EACH (task, &reader->result->list) {
        arena_reuse(&scratch);
        interpreter->read_cost = 0;
        found = found || task->moved || (task->is_running && !task->is_hub) ||
                (calls_by_hand(interpreter, task) &&
                 (++hand_users > MAX_HAND_USERS ||
                  python_name_object(interpreter, &task->stack, semaphore)));
    }
    interpreter->read_arena = interpreter->session_arena;
    return found;
}

static void add_holders(struct task_reader *reader, struct pytask *task,
                        struct contended *contended)
{
    struct pytask_wait *wait = &task->wait;
    const address_list *holders = &contended->holders;
    if (wait->kind != WAIT_PYTHON_SEMAPHORE) {
        /* A task that acquires its own lock by hand may be waiting for another's signal. */
        if (holders->count == 1 &&
            (*holders->items != task->address || !calls_by_hand(reader->interpreter, task)))
            wait->tasks = *holders;
        return;
    }
    if (!contended->is_checked && holders->count)
        contended->has_hidden_holder = may_have_hidden_holder(reader, wait->object, contended);
    contended->is_checked = true;
    wait->tasks = *holders;
    wait->inferred = holders->count;
    wait->has_other_owners = contended->has_hidden_holder;
}

static void link_holders(struct task_reader *reader)
{
    struct address_table table = list_contended(reader);
    FOR_EACH (task, &reader->result->list) {
        struct contended *contended = (void *)address_table_find(&table, task->wait.object);
        if (waits_for_holder(&task->wait) && !task->wait.tasks.count)
            add_holders(reader, task, contended);
        bool is_shared = contended && task->wait.tasks.items == contended->holders.items;
        if (is_shared && contended->are_marked)
            continue;
        if (is_shared)
            contended->are_marked = true;
        FOR_EACH (address, &task->wait.tasks) {
            if (task_at(reader, *address))
                task_at(reader, *address)->is_awaited = true;
        }
    }
}

static bool has_own_code(const struct pytask *task)
{
    FOR_EACH (frame, &task->stack.frames) {
        if (frame->code->origin == OWN_PYTHON)
            return true;
    }
    return false;
}

/* The objects that have holders are named first. */
static void name_objects(struct task_reader *reader)
{
    SCOPED_ARENA(scratch);
    struct interpreter *interpreter = reader->interpreter;
    struct address_table names = {0};
    int64_t deadline = clock_now() + NAMING_TIMEOUT;
    interpreter->read_arena = &scratch;
    for (int with_holders = 1; with_holders >= 0; with_holders--) {
        FOR_EACH (task, &reader->result->list) {
            struct pytask_wait *wait = &task->wait;
            if (!wait->object || wait->role == ROLE_TURN || (wait->tasks.count > 0) != with_holders)
                continue;
            const char *name = address_table_find(&names, wait->object);
            if (!name && has_own_code(task) && clock_now() < deadline) {
                arena_reuse(&scratch);
                interpreter->read_cost = 0;
                name = arena_strdup(
                    interpreter->session_arena,
                    python_name_in_user_code(interpreter, &task->stack, wait->object) ?: "");
                address_table_add(&names, wait->object, name, interpreter->session_arena);
            }
            wait->name = name && *name ? name : NULL;
        }
    }
    interpreter->read_arena = interpreter->session_arena;
}

/* A greenlet belongs to an event loop only if its thread has a hub. */
static void detach_unscheduled_greenlets(struct task_reader *reader)
{
    address_list threads = {0};
    FOR_EACH (task, &reader->result->list) {
        if (task->is_hub)
            *LIST_PUSH(reader->interpreter->session_arena, &threads) = task->thread_pointer;
    }
    FOR_EACH (task, &reader->result->list) {
        if (task->kind == TASK_GREENLET && !address_list_has(&threads, task->thread_pointer))
            task->thread_pointer = 0;
    }
}

void task_owners_link(struct task_reader *reader)
{
    detach_unscheduled_greenlets(reader);
    if (!reader->result->options.with_waits)
        return;
    link_holders(reader);
    task_deadlines_add(reader);
    name_objects(reader);
}
