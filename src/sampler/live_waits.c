#include "live_waits.h"

#include "lwpstack/wait.h"

/* Ticks wait meanwhile. */
#define PATIENCE (20 * MILLISECOND)
/* A thread must have slept for the first, and stayed in one place for the second. */
#define LASTING_WAIT (100 * MILLISECOND)
#define LASTING_PLACE (3 * SECOND)

struct inspection {
    struct wait_context waits;
    struct host_cache *second_host_cache;
    struct sampled_thread *main;
    int64_t now;
};

void inspection_note_place(struct sampled_thread *thread, const struct thread *merged, int64_t time)
{
    struct user_location place = location_of(merged);
    if (!location_unchanged(&thread->place, &place))
        thread->placed_at = time;
    thread->place = place;
}

static void note_variables(struct inspection *inspection)
{
    struct interpreter *python = inspection->waits.python;
    struct sampled_thread *main = inspection->main;
    python_begin_read(python, inspection->waits.arena);
    struct pystack stack = python_read_stack(python, main->captured.lwp.thread_pointer, false);
    uint64_t variables = python_hash_variables(python, &stack);
    python_end_read(python);
    if (variables != main->variables)
        main->placed_at = inspection->now;
    main->variables = variables;
}

static struct error *look_twice(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct inspection *inspection = context;
    waits_scan(&inspection->waits);
    inspection->waits.host_cache = inspection->second_host_cache;
    waits_confirm(&inspection->waits);
    if (inspection->waits.python)
        note_variables(inspection);
    return NULL;
}

static enum thread_progress progress_of(const struct sampled_thread *thread, int64_t now)
{
    return now - thread->track.last_ran >= LASTING_PLACE ? PROGRESS_NEVER_WOKE
           : now - thread->placed_at >= LASTING_PLACE    ? PROGRESS_SPINNING
                                                         : PROGRESS_ADVANCING;
}

struct error *inspect_process(const struct inferior *inferior, const struct program *program,
                              const sampled_thread_list *threads,
                              const struct sampler_context *shared,
                              const struct inspector *inspector)
{
    struct snapshot *snapshot = inspector->snapshot;
    SCOPED_ARENA(scratch);
    struct process process = program->process;
    struct inspection inspection = {{inferior->target, inferior->modules, inferior->python,
                                     process.host, PATIENCE,
                                     .host_cache = inspector->host_caches[0], .arena = &scratch},
                                    inspector->host_caches[1],
                                    threads->items[0],
                                    shared->tick.time};
    FOR_EACH (thread, threads)
        *LIST_PUSH(&scratch, &process.threads) = track_thread(&(*thread)->track, &scratch);
    for (size_t i = 0; i < threads->count; i++) {
        const struct thread_capture *captured = &threads->items[i]->captured;
        *LIST_PUSH(&scratch, &inspection.waits.waiters) =
            (struct waiter){.thread = &process.threads.items[i],
                            .lwp = captured->lwp,
                            .in_syscall = thread_capture_is_complete(captured) &&
                                          thread_capture_is_in_syscall(captured)};
    }
    TRY(tracer_run(inferior->pid, shared->options.timeout + TRACER_EXTRA_TIME, look_twice,
                   &inspection));
    for (size_t i = 0; i < threads->count; i++) {
        struct wait *wait = inspection.waits.waiters.items[i].wait;
        process.threads.items[i].wait = wait;
        /* Our own stops wake every thread. */
        if (wait && wait->kind != WAIT_GIL && shared->options.stop != STOP_ALL)
            wait->confirmed &= inspection.now - threads->items[i]->track.last_ran >= LASTING_WAIT;
    }
    process.threads.items[0].progress = progress_of(inspection.main, inspection.now);
    process = *LIST_PUSH(&snapshot->arena, &snapshot->processes) =
        snapshot_intern_process(snapshot, &process);
    for (size_t i = 0; i < threads->count; i++)
        threads->items[i]->track.wait = process.threads.items[i].wait;
    return NULL;
}
