#include "live_waits.h"

#include "lwpstack/wait.h"

/* Ticks wait meanwhile. */
#define PATIENCE (20 * MILLISECOND)
/* A thread must have slept for the first, and stayed in one place for the second. */
#define LASTING_WAIT (100 * MILLISECOND)
#define LASTING_PLACE (3 * SECOND)

struct inspection {
    struct wait_scene scene;
    struct atlas *second_atlas;
    struct tracked *main;
    int64_t now;
};

void inspection_note_place(struct tracked *thread, const struct thread *woven, int64_t time)
{
    struct place place = place_of(woven);
    if (!place_stayed(&thread->place, &place))
        thread->placed_at = time;
    thread->place = place;
}

static void note_variables(struct inspection *inspection)
{
    struct interpreter *python = inspection->scene.python;
    struct tracked *main = inspection->main;
    python_look(python, inspection->scene.arena);
    struct pystack stack = python_read_stack(python, main->take.lwp.thread_pointer, false);
    uint64_t variables = python_mark_variables(python, &stack);
    python_end_look(python);
    if (variables != main->variables)
        main->placed_at = inspection->now;
    main->variables = variables;
}

static struct error *look_twice(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct inspection *inspection = context;
    waits_look(&inspection->scene);
    inspection->scene.atlas = inspection->second_atlas;
    waits_confirm(&inspection->scene);
    if (inspection->scene.python)
        note_variables(inspection);
    return NULL;
}

static enum thread_progress progress_of(const struct tracked *thread, int64_t now)
{
    return now - thread->track.read_at >= LASTING_PLACE ? PROGRESS_NEVER_WOKE
           : now - thread->placed_at >= LASTING_PLACE   ? PROGRESS_SPINNING
                                                        : PROGRESS_ADVANCING;
}

struct error *inspect_process(const struct subject *subject, const struct program *program,
                              const tracked_list *threads, const struct journal *journal,
                              const struct inspector *inspector)
{
    struct snapshot *snapshot = inspector->snapshot;
    SCOPED_ARENA(scratch);
    struct process process = program->process;
    struct inspection inspection = {{subject->target, subject->modules, subject->python,
                                     process.host, PATIENCE, .atlas = inspector->atlases[0],
                                     .arena = &scratch},
                                    inspector->atlases[1],
                                    threads->items[0],
                                    journal->tick.time};
    FOR_EACH (thread, threads)
        *LIST_PUSH(&scratch, &process.threads) = track_thread(&(*thread)->track, &scratch);
    for (size_t i = 0; i < threads->count; i++) {
        const struct take *take = &threads->items[i]->take;
        *LIST_PUSH(&scratch, &inspection.scene.waiters) =
            (struct waiter){.thread = &process.threads.items[i],
                            .lwp = take->lwp,
                            .in_call = take_is_whole(take) && take_is_in_call(take)};
    }
    TRY(tracer_run(subject->pid, journal->options.timeout + HOLD_ALLOWANCE, look_twice,
                   &inspection));
    for (size_t i = 0; i < threads->count; i++) {
        struct wait *wait = inspection.scene.waiters.items[i].wait;
        process.threads.items[i].wait = wait;
        /* Our own stops wake every thread. */
        if (wait && wait->kind != WAIT_GIL && journal->options.stop != STOP_ALL)
            wait->confirmed &= inspection.now - threads->items[i]->track.read_at >= LASTING_WAIT;
    }
    process.threads.items[0].progress = progress_of(inspection.main, inspection.now);
    process = *LIST_PUSH(&snapshot->arena, &snapshot->processes) =
        snapshot_keep_process(snapshot, &process);
    for (size_t i = 0; i < threads->count; i++)
        threads->items[i]->track.wait = process.threads.items[i].wait;
    return NULL;
}
