/* Reads a process's tasks and greenlets, and makes threads of the model from them. */
#include "lwpstack/capture.h"

/* For each purpose: the most tasks, and the time after which the read is given up. */
static const struct {
    size_t limit;
    int64_t timeout;
    unsigned search;
} purposes[] = {
    [TASKS_FOR_VERDICT] = {10000, 10 * SECOND, SEARCH_QUICK},
    [TASKS_FOR_LIST] = {1000000, 3 * MINUTE, SEARCH_THOROUGH},
    [TASKS_FOR_SAMPLE] = {MAX_SAMPLED_TASKS, 10 * SECOND, SEARCH_REPEATED},
};

struct task_request {
    const struct inferior *inferior;
    struct pytask_options options;
    struct pytasks *tasks;
    struct arena *arena;
};

static struct error *read_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    const struct task_request *request = context;
    *request->tasks = python_read_tasks(request->inferior->python, request->inferior->modules,
                                        &request->options, request->arena);
    return NULL;
}

struct error *capture_read_tasks(const struct inferior *inferior,
                                 const thread_capture_list *threads, enum task_purpose purpose,
                                 const struct capture_options *options, struct pytasks *tasks,
                                 struct arena *arena)
{
    struct task_request request = {.inferior = inferior,
                                   .options = {.limit = purposes[purpose].limit,
                                               .search = purposes[purpose].search,
                                               .with_locals = options->locals,
                                               .with_waits = purpose != TASKS_FOR_SAMPLE},
                                   .tasks = tasks,
                                   .arena = arena};
    FOR_EACH (captured, threads) {
        if ((*captured)->lwp.tid == inferior->pid)
            request.options.main_thread = (*captured)->lwp.thread_pointer;
    }
    *tasks = (struct pytasks){0};
    if (!inferior->python)
        return NULL;
    /* A tick is in a tracer already, and another would cost as much as the read. */
    if (purpose == TASKS_FOR_SAMPLE)
        return read_work(NULL, &request);
    return tracer_run(inferior->pid, options->timeout + purposes[purpose].timeout, read_work,
                      &request);
}

struct thread capture_task_stack(const struct inferior *inferior, const struct pytask *task,
                                 struct arena *arena)
{
    size_t count = task->stack.frames.count;
    struct thread thread = {
        .name = task->name,
        .task_kind = task->kind,
        .state = 'S',
        .progress = task->moved ? PROGRESS_ADVANCING : PROGRESS_UNKNOWN,
        .python_truncated = task->stack.truncated,
        .frames = {arena_reserve(arena, count * sizeof(struct frame)), count, count}};
    for (size_t i = 0; i < count; i++)
        thread.frames.items[i] = python_describe(inferior->python, &task->stack.frames.items[i]);
    origin_refine(&thread);
    return thread;
}

/* The thread was captured a moment before, and may have been in another task then. */
static bool is_on_stack(const struct inferior *inferior, const struct pytask *task,
                        const struct thread *thread)
{
    const struct pyframe *inner = task->stack.frames.items;
    if (!task->stack.frames.count)
        return false;
    struct frame outermost =
        python_describe(inferior->python, &inner[task->stack.frames.count - 1]);
    FOR_EACH (frame, &thread->frames) {
        if (!frame->in_parent && text_equal(frame->function, outermost.function) &&
            text_equal(frame->file, outermost.file))
            return true;
    }
    return false;
}

static struct thread *find_thread(const thread_capture_list *captures, struct process *process,
                                  remote_addr thread_pointer)
{
    for (size_t i = 0; thread_pointer && i < captures->count; i++) {
        if (captures->items[i]->lwp.thread_pointer == thread_pointer)
            return &process->threads.items[i];
    }
    return NULL;
}

void capture_add_tasks(const struct inferior *inferior, const thread_capture_list *captures,
                       struct pytasks *tasks, struct process *process, struct arena *arena)
{
    struct thread *thread = NULL;
    process->has_more_tasks = tasks->is_limited;
    FOR_EACH (task, &tasks->list) {
        if (task == tasks->list.items || task->thread_pointer != task[-1].thread_pointer)
            thread = find_thread(captures, process, task->thread_pointer);
        if (task->is_running) {
            if (thread && !task->is_hub && is_on_stack(inferior, task, thread)) {
                thread->task_kind = task->kind;
                thread->task_name = task->name;
            }
            continue;
        }
        /* A fork copies the parent's tasks, which mean nothing in the child. */
        if (!thread && process->forked && task->kind != TASK_GREENLET && !process->lists_all_tasks)
            continue;
        struct thread *added = LIST_PUSH(arena, &process->tasks);
        *added = capture_task_stack(inferior, task, arena);
        added->task = task->number = (int)process->tasks.count;
        added->loop_tid = thread ? thread->tid : 0;
    }
}
