/* Reads the pools of concurrent.futures and of multiprocessing from the frames of their own
 * threads. A version whose variables have other names yields no workers. See pools.h. */
#include "pools.h"

#include "lwpstack/python_tasks.h"

/* How much of an executor's backlog is searched. */
#define MAX_QUEUED 20000
#define MAX_WORKERS 4096
#define MAX_SEARCHES 4
#define MAX_AWAITED_FUTURES 1000

/* An executor of concurrent.futures. */
struct executor {
    remote_addr queue; /* for threads: the queue that they share */
    address_list threads;
    id_list pids;
};

/* A future whose task an executor has. */
struct pending_future {
    const struct executor *executor;
    remote_addr thread; /* the worker thread that runs it, or 0 */
};

/* A multiprocessing.Pool. */
struct process_pool {
    remote_addr cache; /* its dict of unfinished results */
    remote_addr task_queue;
    id_list pids;
    address_list threads;   /* those that pass on tasks and results */
    bool takes_tasks;       /* the thread that passes on tasks has none in hand */
    bool has_task_on_queue; /* a worker thread's task is to wait on a queue, as an idle one does */
};

struct pypools {
    struct interpreter *interpreter;
    LIST(struct executor *) executors;
    struct address_table futures; /* of struct pending_future */
    LIST(struct process_pool) process_pools;
    bool has_pool_threads; /* some thread belongs to a multiprocessing.Pool */
    int searches;          /* how often add_abandoned_executors has run */
};

/* A local variable, or else an attribute of `self`: later versions turned functions into methods.
 */
static struct object variable_or_attribute(struct interpreter *interpreter,
                                           const struct pyframe *frame, const char *name)
{
    struct object variable = frame_slots_find_variable(interpreter, frame, name);
    if (!variable.failed)
        return variable;
    return object_attribute(frame_slots_find_variable(interpreter, frame, "self"), name);
}

static void add_future(struct pypools *pools, struct object work_item,
                       const struct executor *executor, remote_addr thread)
{
    struct arena *arena = pools->interpreter->read_arena;
    remote_addr future = object_attribute(work_item, "future").address;
    if (!future || address_table_find(&pools->futures, future))
        return;
    struct pending_future *pending = arena_reserve(arena, sizeof(*pending));
    *pending = (struct pending_future){executor, thread};
    address_table_add(&pools->futures, future, pending, arena);
}

static struct executor *new_executor(struct pypools *pools)
{
    struct executor *executor = arena_alloc(pools->interpreter->read_arena, sizeof(*executor));
    *LIST_PUSH(pools->interpreter->read_arena, &pools->executors) = executor;
    return executor;
}

static struct executor *executor_with_queue(struct pypools *pools, struct object queue)
{
    FOR_EACH (known, &pools->executors) {
        if ((*known)->queue == queue.address)
            return *known;
    }
    struct executor *executor = new_executor(pools);
    executor->queue = queue.address;
    struct object deque = object_attribute(queue, "queue");
    object_list work_items = container_items(deque.failed ? queue : deque, MAX_QUEUED);
    FOR_EACH (work_item, &work_items)
        add_future(pools, *work_item, executor, 0);
    return executor;
}

static void read_worker_thread(struct pypools *pools, const struct pyframe *frame,
                               remote_addr thread)
{
    struct interpreter *interpreter = pools->interpreter;
    struct object queue = frame_slots_find_variable(interpreter, frame, "work_queue");
    if (queue.failed)
        return;
    struct executor *executor = executor_with_queue(pools, queue);
    *LIST_PUSH(interpreter->read_arena, &executor->threads) = thread;
    add_future(pools, frame_slots_find_variable(interpreter, frame, "work_item"), executor, thread);
}

static void add_process_futures(struct pypools *pools, struct object work_items,
                                const struct executor *executor)
{
    struct container_iter iter = container_iter_dict(work_items);
    for (int count = 0; count < MAX_QUEUED && container_next(&iter); count++)
        add_future(pools, iter.value, executor, 0);
}

static void read_executor_manager(struct pypools *pools, const struct pyframe *frame,
                                  remote_addr thread)
{
    struct interpreter *interpreter = pools->interpreter;
    struct executor *executor = new_executor(pools);
    *LIST_PUSH(interpreter->read_arena, &executor->threads) = thread;
    struct container_iter iter =
        container_iter_dict(variable_or_attribute(interpreter, frame, "processes"));
    while (executor->pids.count < MAX_WORKERS && container_next(&iter))
        *LIST_PUSH(interpreter->read_arena, &executor->pids) = (pid_t)object_as_uint(iter.key);
    add_process_futures(pools, variable_or_attribute(interpreter, frame, "pending_work_items"),
                        executor);
}

/* Before 3.8 the frame has the Pool itself, and later its parts. */
static void read_process_pool(struct pypools *pools, const struct pyframe *frame)
{
    struct interpreter *interpreter = pools->interpreter;
    struct object workers = frame_slots_find_variable(interpreter, frame, "pool");
    struct process_pool pool = {
        .cache = frame_slots_find_variable(interpreter, frame, "cache").address
                     ?: object_attribute(workers, "_cache").address,
        .task_queue = frame_slots_find_variable(interpreter, frame, "taskqueue").address
                          ?: object_attribute(workers, "_taskqueue").address};
    if (!object_is_builtin(workers, "list"))
        workers = object_attribute(workers, "_pool");
    object_list processes = container_items(workers, MAX_WORKERS);
    FOR_EACH (process, &processes) {
        pid_t pid =
            (pid_t)object_as_uint(object_attribute(object_attribute(*process, "_popen"), "pid"));
        /* A ThreadPool has threads in their place. */
        remote_addr thread = python_thread_ident(interpreter, process->address);
        if (pid)
            *LIST_PUSH(interpreter->read_arena, &pool.pids) = pid;
        else if (thread)
            *LIST_PUSH(interpreter->read_arena, &pool.threads) = thread;
        else
            return;
    }
    *LIST_PUSH(interpreter->read_arena, &pools->process_pools) = pool;
}

static void read_pool_handler(struct pypools *pools, const struct pystack *stack,
                              const struct pyframe *frame, remote_addr thread)
{
    struct interpreter *interpreter = pools->interpreter;
    bool handles_tasks = text_equal(frame->code->name, "_handle_tasks");
    remote_addr key =
        frame_slots_find_variable(interpreter, frame, handles_tasks ? "taskqueue" : "cache")
            .address;
    FOR_EACH (pool, &pools->process_pools) {
        if (key != (handles_tasks ? pool->task_queue : pool->cache))
            continue;
        *LIST_PUSH(interpreter->read_arena, &pool->threads) = thread;
        if (handles_tasks)
            pool->takes_tasks = frame == stack->frames.items ||
                                pyframe_is(frame - 1, "queue.py", "get") ||
                                pyframe_is(frame - 1, "Queue.py", "get");
    }
}

/* `frame` is that of a ThreadPool's worker. It forgets `func` between tasks only from 3.6, but
 * before that it waits for a task in Python code. */
static bool has_task_on_queue(struct interpreter *interpreter, const struct pystack *stack,
                              const struct pyframe *frame)
{
    if (frame == stack->frames.items)
        return text_equal(pymethod_read(frame_slots_find_variable(interpreter, frame, "func")).name,
                          "get");
    return text_equal(frame[-1].code->name, "get") &&
           frame_slots_find_variable(interpreter, frame - 1, "self").address !=
               frame_slots_find_variable(interpreter, frame, "inqueue").address;
}

static void read_pool_worker(struct pypools *pools, const struct pystack *stack,
                             const struct pyframe *frame, remote_addr thread)
{
    FOR_EACH (pool, &pools->process_pools) {
        if (address_list_has(&pool->threads, thread))
            pool->has_task_on_queue |= has_task_on_queue(pools->interpreter, stack, frame);
    }
}

static void read_pool_thread(struct pypools *pools, const struct pystack *stack, remote_addr thread,
                             bool handlers)
{
    static const char *const pool = "multiprocessing/pool.py", *const threads = "futures/thread.py",
                             *const processes = "futures/process.py";
    FOR_EACH (frame, &stack->frames) {
        /* A forked worker still has the frames of the pool's thread that forked it. */
        if (pyframe_is(frame, "multiprocessing/process.py", "_bootstrap"))
            return;
        pools->has_pool_threads |= pyframe_is(frame, pool, "_handle_results");
        if (handlers) {
            if (pyframe_is(frame, pool, "_handle_tasks") ||
                pyframe_is(frame, pool, "_handle_results"))
                read_pool_handler(pools, stack, frame, thread);
            if (pyframe_is(frame, pool, "worker"))
                read_pool_worker(pools, stack, frame, thread);
        } else if (pyframe_is(frame, threads, "_worker")) {
            read_worker_thread(pools, frame, thread);
        } else if (pyframe_is(frame, processes, "_queue_management_worker") ||
                   pyframe_is(frame, processes, "run")) {
            read_executor_manager(pools, frame, thread);
        } else if (pyframe_is(frame, pool, "_handle_workers")) {
            read_process_pool(pools, frame);
        }
    }
}

struct pypools *pools_read(struct interpreter *interpreter)
{
    struct pypools *pools = arena_alloc(interpreter->read_arena, sizeof(*pools));
    pools->interpreter = interpreter;
    address_list threads = python_thread_pointers(interpreter);
    struct pystack *stacks = arena_alloc(interpreter->read_arena, threads.count * sizeof(*stacks));
    for (size_t i = 0; i < threads.count; i++) {
        stacks[i] = python_read_stack(interpreter, threads.items[i], false);
        read_pool_thread(pools, &stacks[i], threads.items[i], false);
    }
    for (size_t i = 0; pools->process_pools.count && i < threads.count; i++)
        read_pool_thread(pools, &stacks[i], threads.items[i], true);
    return pools;
}

/* Returns false if no executor has the future, so that any code might finish it. */
static bool add_workers_of(const struct pypools *pools, struct object future, struct pywait *wait)
{
    struct arena *arena = pools->interpreter->read_arena;
    const struct pending_future *pending = address_table_find(&pools->futures, future.address);
    if (!pending)
        return false;
    const struct executor *executor = pending->executor;
    if (pending->thread || executor->pids.count)
        wait->role = ROLE_FUTURE;
    if (executor->pids.count)
        wait->pids = executor->pids;
    FOR_EACH (thread, &executor->threads) {
        if ((!pending->thread || pending->thread == *thread) &&
            !address_list_has(&wait->threads, *thread))
            *LIST_PUSH(arena, &wait->threads) = *thread;
    }
    return true;
}

/* Adds the executors that the stack can reach and that have no thread, as after a fork. */
static void add_abandoned_executors(struct pypools *pools, const struct pystack *stack)
{
    pools->searches++;
    struct pyreach reach = python_reach(pools->interpreter, stack);
    FOR_EACH (address, &reach.objects) {
        struct object object = object_at(pools->interpreter, *address);
        if (!text_ends_with(object_type_name(object) ?: "", "Executor"))
            continue;
        struct object queue = object_attribute(object, "_work_queue");
        if (!queue.failed)
            executor_with_queue(pools, queue);
        add_process_futures(pools, object_attribute(object, "_pending_work_items"),
                            new_executor(pools));
    }
}

void pools_describe_future(struct pypools *pools, const struct pystack *stack,
                           const struct pyframe *frame, struct pywait *wait)
{
    struct interpreter *interpreter = pools->interpreter;
    struct object future = frame_slots_find_variable(interpreter, frame, "self");
    *wait = (struct pywait){.role = ROLE_QUEUED_FUTURE, .object = future.address};
    if (!future.failed && !address_table_find(&pools->futures, future.address) &&
        pools->searches < MAX_SEARCHES &&
        object_text_equals(object_attribute(future, "_state"), "PENDING"))
        add_abandoned_executors(pools, stack);
    bool known = !future.failed && add_workers_of(pools, future, wait);
    /* `wait` and `as_completed` have a set of futures. */
    struct object set = frame_slots_find_variable(interpreter, frame, "not_done");
    struct container_iter iter = container_iter_set(
        set.failed ? frame_slots_find_variable(interpreter, frame, "pending") : set);
    for (int count = 0; future.failed && container_next(&iter); count++) {
        if (object_text_equals(object_attribute(iter.key, "_state"), "FINISHED"))
            continue;
        known = count < MAX_AWAITED_FUTURES && add_workers_of(pools, iter.key, wait);
        if (!known)
            break;
    }
    if (!known)
        *wait = (struct pywait){.role = ROLE_FUTURE, .object = future.address};
    wait->lacks_workers = known && !wait->threads.count;
}

struct pywait python_future_wait(struct interpreter *interpreter, remote_addr future,
                                 struct pypools **pools)
{
    struct pywait wait = {.role = ROLE_QUEUED_FUTURE};
    *pools = *pools ?: pools_read(interpreter);
    if (!add_workers_of(*pools, object_at(interpreter, future), &wait))
        wait.role = ROLE_FUTURE;
    return wait;
}

void pools_describe_result(const struct pypools *pools, const struct pyframe *frame,
                           struct pywait *wait)
{
    struct object result = frame_slots_find_variable(pools->interpreter, frame, "self");
    struct object cache = object_attribute(result, "_cache");
    *wait = (struct pywait){.role = ROLE_POOL_RESULT,
                            .object = result.address,
                            .lacks_workers = !pools->has_pool_threads};
    FOR_EACH (pool, &pools->process_pools) {
        if (!cache.failed && pool->cache == cache.address && pool->takes_tasks &&
            !pool->has_task_on_queue) {
            wait->pids = pool->pids;
            wait->threads = pool->threads;
        }
    }
    /* Pool.join waits for results only while some are unfinished, and then for threads. */
    struct container_iter unfinished = container_iter_dict(cache);
    if (text_equal(frame->code->name, "join"))
        *wait =
            wait->threads.count && container_next(&unfinished)
                ? (struct pywait){ROLE_POOL_RESULT, .pids = wait->pids, .threads = wait->threads}
                : (struct pywait){0};
}
