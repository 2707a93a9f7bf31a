/* Makes the waits of a process's tasks from what python_tasks.h has read of them, and finds the
 * tasks that threads wait for. */
#include "wait_scan.h"

/* Many tasks can wait for one semaphore that many hold. Each wait then lists only a few holders,
 * unless it can be on a cycle, and those get this many owners in all. */
#define OWNER_BUDGET 250000
#define FEW_OWNERS 3
/* The processes at the other end are looked up for this many sockets. */
#define MAX_PEER_SEARCHES 200

struct task_scan {
    struct wait_scan *scan;
    size_t shared_owners, peer_searches;
};

bool owner_add_task(struct wait_scan *scan, struct wait *wait, remote_addr address)
{
    struct wait_context *context = scan->context;
    const struct pytask *task = context->tasks ? python_find_task(context->tasks, address) : NULL;
    const struct waiter *runner = task ? owner_by_thread_pointer(scan, task->thread_pointer) : NULL;
    if (task && task->number) {
        *LIST_PUSH(context->arena, &wait->owners) =
            thread_id_of(&context->process, &context->process.tasks.items[task->number - 1]);
        return true;
    }
    if (!runner || !task->is_running)
        return false;
    owner_add_thread(scan, wait, runner);
    struct thread_id *owner = &wait->owners.items[wait->owners.count - 1];
    if (task->name && owner->name)
        owner->name = arena_printf(context->arena, "%s on %s", task->name, owner->name);
    return true;
}

remote_addr task_holding_lock(const struct wait_scan *scan, remote_addr lock)
{
    for (size_t i = 0; scan->context->tasks && i < scan->context->tasks->list.count; i++) {
        const struct pytask *task = &scan->context->tasks->list.items[i];
        if (!task->is_running && address_list_has(&task->held, lock))
            return task->address;
    }
    return 0;
}

static void add_task_owners(struct task_scan *tasks, const struct pytask *task, struct wait *wait)
{
    const address_list *owners = &task->wait.tasks;
    size_t count = owners->count;
    if (wait->kind == WAIT_PYTHON_SEMAPHORE) {
        if (!task->is_awaited || tasks->shared_owners + count > OWNER_BUDGET)
            count = min_u64(count, FEW_OWNERS);
        tasks->shared_owners += count;
    }
    for (size_t i = 0; i < count; i++)
        owner_add_task(tasks->scan, wait, owners->items[i]);
    wait->unlisted_owners = wait->owners.count ? owners->count - wait->owners.count : 0;
    if (task->wait.has_other_owners && wait->timeout == TIMEOUT_NONE)
        wait->timeout = TIMEOUT_UNKNOWN;
}

static void describe_descriptor(struct task_scan *tasks, const struct thread *thread, int fd,
                                struct wait *wait)
{
    struct wait_context *context = tasks->scan->context;
    enum wait_timeout_kind timeout = wait->timeout;
    descriptor_describe(context, fd, wait);
    /* A protocol can have timers that close the connection. */
    wait->timeout = timeout == TIMEOUT_SET ? timeout : TIMEOUT_UNKNOWN;
    if (!wait->object) {
        wait->object = arena_printf(context->arena, "descriptor %d", fd);
        return;
    }
    struct thread described = *thread;
    described.wait = wait;
    if (activity_of(&context->process, &described, OWNERS_UNKNOWN) != ACTIVITY_IDLE &&
        tasks->peer_searches++ < MAX_PEER_SEARCHES)
        wait->owners = process_wait_descriptor_owners(
            tasks->scan, (struct awaited_fd){fd, wait->kind == WAIT_WRITE});
}

static struct wait describe(struct task_scan *tasks, const struct pytask *task,
                            const struct thread *thread)
{
    struct wait_scan *scan = tasks->scan;
    const struct pytask_wait *read = &task->wait;
    struct wait wait = {.kind = read->kind,
                        .role = read->role,
                        .timeout = read->timeout,
                        .length = read->length,
                        .object = read->name,
                        .address = read->role == ROLE_TURN ? 0 : read->object,
                        .inferred = read->inferred};
    const struct waiter *worker = owner_by_thread_pointer(scan, read->thread_pointer);
    add_task_owners(tasks, task, &wait);
    if (worker)
        owner_add_thread(scan, &wait, worker);
    if (read->pid)
        owner_add_child(scan, &wait, read->pid);
    if (read->fd >= 0)
        describe_descriptor(tasks, thread, read->fd, &wait);
    if (read->thread_future) {
        struct pywait found =
            python_future_wait(scan->context->python, read->thread_future, &scan->pools);
        wait.role = found.role;
        python_wait_add_owners(scan, NULL, &found, &wait);
    }
    return wait;
}

void task_waits_describe(struct wait_scan *scan)
{
    struct wait_context *context = scan->context;
    struct task_scan tasks = {.scan = scan};
    if (!context->process.tasks.count)
        return;
    context->task_waits =
        arena_alloc(context->arena, context->process.tasks.count * sizeof(struct wait));
    FOR_EACH (task, &context->tasks->list) {
        if (!task->number)
            continue;
        struct wait *wait = &context->task_waits[task->number - 1];
        *wait = describe(&tasks, task, &context->process.tasks.items[task->number - 1]);
        /* No task has run for as long as its event loop has slept. */
        const struct waiter *loop = owner_by_thread_pointer(scan, task->thread_pointer);
        wait->age = loop && loop->wait && !task->moved ? loop->wait->age : 0;
    }
}

void task_waits_confirm(struct wait_context *context)
{
    if (!context->task_waits || !context->confirms_tasks)
        return;
    python_confirm_tasks(context->python, context->tasks);
    FOR_EACH (task, &context->tasks->list) {
        if (task->number)
            context->task_waits[task->number - 1].confirmed = task->confirmed;
    }
}
