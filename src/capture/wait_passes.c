/* Sets up the wait scan and its confirmation. Each runs in a tracer, as its reads can block. */
#include "lwpstack/capture.h"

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

static void run_pass(struct wait_passes *passes, struct process_waits *waits, tracer_work *pass)
{
    struct snapshot *snapshot = passes->snapshot;
    if (!passes->host_cache)
        passes->host_cache = host_cache_new();
    waits->context.host_cache = passes->host_cache;
    struct error *error =
        tracer_run(waits->pid, passes->timeout + TRACER_EXTRA_TIME, pass, &waits->context);
    if (error) {
        wait_passes_exclude(passes, waits, error);
        return;
    }
    passes->search_timed_out |= host_cache_timed_out(passes->host_cache);
    for (size_t i = 0; i < waits->context.waiters.count; i++) {
        const struct waiter *waiter = &waits->context.waiters.items[i];
        waits->threads[i].wait = wait_copy(waiter->wait, &snapshot->interned, &snapshot->arena);
        waits->threads[i].awaits_gil = waiter->awaits_gil;
    }
}

struct process_waits *wait_passes_scan(struct wait_passes *passes, const struct inferior *inferior,
                                       const struct process *process,
                                       const thread_capture_list *captures)
{
    struct process_waits *waits = arena_reserve(&passes->arena, sizeof(*waits));
    *waits = (struct process_waits){
        .pid = inferior->pid,
        .threads = process->threads.items,
        .context = {.target = inferior->target,
                    .modules = inferior->modules,
                    .python = inferior->python,
                    .host = process->host,
                    .resleep_timeout = passes->resleep_timeout,
                    .arena = &passes->arena},
    };
    for (size_t i = 0; i < captures->count; i++) {
        const struct thread_capture *captured = captures->items[i];
        *LIST_PUSH(&passes->arena, &waits->context.waiters) = (struct waiter){
            .thread = &waits->threads[i],
            .lwp = captured->lwp,
            .in_syscall =
                thread_capture_is_complete(captured) && thread_capture_is_in_syscall(captured),
            .sleep_length = captured->sleep_length,
        };
    }
    *LIST_PUSH(&passes->arena, &passes->processes) = waits;
    run_pass(passes, waits, scan_work);
    return waits;
}

void wait_passes_confirm(struct wait_passes *passes)
{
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
