/* Sets up the wait scan and its confirmation. Each runs in a tracer, as its reads can block. */
#include "lwpstack/capture.h"

/* What a pass may take for each task, on top of its timeout. */
#define TIME_PER_TASK MILLISECOND

static void drop_host_cache(struct wait_passes *passes)
{
    host_cache_free(passes->host_cache);
    passes->host_cache = NULL;
}

void wait_passes_exclude(struct wait_passes *passes, struct process_waits *waits,
                         struct error *error)
{
    waits->error = error;
    /* The tracer may have been killed while it was filling the cache. */
    drop_host_cache(passes);
}

static struct error *scan_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    waits_scan(context);
    return NULL;
}

static struct error *confirm_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    waits_confirm(context);
    return NULL;
}

static void copy_waits(struct wait_passes *passes, struct process_waits *waits)
{
    struct snapshot *snapshot = passes->snapshot;
    for (size_t i = 0; i < waits->context.waiters.count; i++) {
        const struct waiter *waiter = &waits->context.waiters.items[i];
        struct thread *thread = &waits->threads[i];
        thread->wait = wait_copy(waiter->wait, &snapshot->interned, &snapshot->arena);
        thread->awaits_gil = waiter->awaits_gil;
        thread->bystander = waiter->bystander;
        thread->keeps_gil = waiter->keeps_gil;
        thread->counters = waiter->counters;
        thread->group = waiter->group;
        snapshot_intern_rank_state(snapshot, thread);
    }
}

/* A task that has left its wait by the time of the confirmation is at work. */
static void copy_task_waits(struct wait_passes *passes, struct process_waits *waits)
{
    const struct wait_context *context = &waits->context;
    for (size_t i = 0; context->task_waits && i < context->process.tasks.count; i++) {
        struct thread *task = &context->process.tasks.items[i];
        if (task->wait && !context->confirms_tasks)
            return;
        if (task->wait && !context->task_waits[i].confirmed)
            task->progress = PROGRESS_ADVANCING;
        else
            task->wait = wait_copy(&context->task_waits[i], &passes->snapshot->interned,
                                   &passes->snapshot->arena);
    }
}

static void run_pass(struct wait_passes *passes, struct process_waits *waits, tracer_work *pass)
{
    if (!passes->host_cache)
        passes->host_cache = host_cache_new();
    waits->context.host_cache = passes->host_cache;
    waits->context.confirms_tasks = passes->confirms_tasks;
    int64_t for_tasks = (int64_t)waits->context.process.tasks.count * TIME_PER_TASK;
    struct error *error = tracer_run(waits->pid, passes->timeout + TRACER_EXTRA_TIME + for_tasks,
                                     pass, &waits->context);
    if (error) {
        wait_passes_exclude(passes, waits, error);
        return;
    }
    passes->search_timed_out |= host_cache_timed_out(passes->host_cache);
    copy_waits(passes, waits);
    copy_task_waits(passes, waits);
}

struct process_waits *wait_passes_scan(struct wait_passes *passes, const struct inferior *inferior,
                                       struct process *process, const thread_capture_list *captures,
                                       struct pytasks *tasks)
{
    struct process_waits *waits = arena_reserve(&passes->arena, sizeof(*waits));
    *waits = (struct process_waits){
        .pid = inferior->pid,
        .threads = process->threads.items,
        .context = {.target = inferior->target,
                    .modules = inferior->modules,
                    .python = inferior->python,
                    .process = *process,
                    .tasks = tasks,
                    .is_alone = passes->is_alone,
                    .resleep_timeout = passes->resleep_timeout,
                    .arena = &passes->arena},
    };
    for (size_t i = 0; i < captures->count; i++) {
        const struct thread_capture *captured = captures->items[i];
        *LIST_PUSH(&passes->arena, &waits->context.waiters) = (struct waiter){
            .thread = &waits->threads[i],
            .lwp = captured->lwp,
            .python = passes->keeps_stacks ? &captured->python : NULL,
            .in_syscall =
                thread_capture_is_complete(captured) && thread_capture_is_in_syscall(captured),
            .sleep_length = captured->sleep_length,
            .last_run = captured->last_run,
        };
    }
    *LIST_PUSH(&passes->arena, &passes->processes) = waits;
    run_pass(passes, waits, scan_work);
    process->world.sending = waits->context.sending;
    return waits;
}

static struct error *link_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    waits_link(context);
    return NULL;
}

void wait_passes_link(struct wait_passes *passes)
{
    wait_context_list contexts = {0};
    FOR_EACH (waits, &passes->processes) {
        if (!(*waits)->error)
            *LIST_PUSH(&passes->arena, &contexts) = &(*waits)->context;
    }
    if (!waits_need_link(&contexts))
        return;
    struct error *error = tracer_run(passes->processes.items[0]->pid,
                                     passes->timeout + TRACER_EXTRA_TIME, link_work, &contexts);
    /* It is not known which process's read failed, so none of them is read again. */
    FOR_EACH (waits, &passes->processes) {
        if (!(*waits)->error && error)
            wait_passes_exclude(passes, *waits, error_new(error->kind, "%s", error->text));
        else if (!(*waits)->error)
            copy_waits(passes, *waits);
    }
    error_free(error);
}

void wait_passes_confirm(struct wait_passes *passes)
{
    wait_passes_link(passes);
    /* The owners of pipes and file locks must be read afresh, or they would confirm themselves. */
    drop_host_cache(passes);
    FOR_EACH (waits, &passes->processes) {
        if ((*waits)->error)
            continue;
        run_pass(passes, *waits, confirm_work);
        if ((*waits)->error && passes->stop_at_failure)
            return;
    }
}

void wait_passes_close(struct wait_passes *passes)
{
    FOR_EACH (waits, &passes->processes)
        error_free((*waits)->error);
    drop_host_cache(passes);
    arena_clear(&passes->arena);
}
