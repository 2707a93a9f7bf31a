/* Runs the wait passes on the threads of the latest tick. See live_waits.h. */
#include "live_waits.h"

#include "lwpstack/diagnose.h"
#include "lwpstack/dump.h"

/* The `resleep_timeout` of struct wait_context. It is short, since no tick can run meanwhile. */
#define RESLEEP_TIMEOUT (20 * MILLISECOND)
/* The confirming pass follows the wait scan at once, so a wait stays confirmed only if the ticks
 * also show that the thread has slept for this long. */
#define MIN_WAIT_AGE (100 * MILLISECOND)
/* A main thread counts as advancing for this long after it last moved. */
#define PROGRESS_WINDOW (3 * SECOND)
/* This is lower than a dump's limit, since no tick can run while neighbours are read. */
#define MAX_NEIGHBOURS 16

void live_waits_note_place(struct sampled_thread *main_thread, const struct thread *merged,
                           int64_t time)
{
    struct observation seen = progress_observe(merged, time);
    main_thread->progress = progress_after(&main_thread->progress, &seen);
}

/* Adds the process to the snapshot as the last tick left it, and scans its waits. */
static const struct process_waits *scan_process(struct wait_passes *passes,
                                                struct exec_image *image)
{
    SCOPED_ARENA(scratch);
    struct snapshot *snapshot = passes->snapshot;
    struct process process = image->program.process;
    thread_capture_list captures = {0};
    FOR_EACH (thread, &image->threads) {
        *LIST_PUSH(&scratch, &process.threads) = track_to_thread(&(*thread)->track, &scratch);
        *LIST_PUSH(&scratch, &captures) = &(*thread)->captured;
    }
    id_list children = proc_children(process.pid, &scratch);
    FOR_EACH (child, &children)
        *LIST_PUSH(&scratch, &process.children) = *child;
    process.restraints = restraints_read(process.pid, &image->throttling, &scratch);
    struct pytasks *tasks = arena_reserve(&passes->arena, sizeof(*tasks));
    error_free(capture_read_tasks(&image->inferior, &captures, TASKS_FOR_VERDICT,
                                  &(struct capture_options){.timeout = passes->timeout}, tasks,
                                  &passes->arena));
    capture_add_tasks(&image->inferior, &captures, tasks, &process, &scratch);
    process = snapshot_intern_process(snapshot, &process);
    const struct process_waits *waits =
        wait_passes_scan(passes, &image->inferior, &process, &captures, tasks);
    *LIST_PUSH(&snapshot->arena, &snapshot->processes) = process;
    return waits;
}

/* Whether the thread has slept too briefly for its wait to count as confirmed. */
static bool is_too_recent(const struct wait *wait, const struct thread_track *track,
                          const struct sampler_context *context)
{
    /* The time asleep means nothing in two cases: a thread that waits for the GIL wakes every 5 ms,
     * and --stop all wakes every thread in each tick. */
    if (wait->kind == WAIT_GIL || wait->role == ROLE_STOPS_WORLD ||
        context->options.stop == STOP_ALL)
        return false;
    return context->tick.time - track->last_ran < MIN_WAIT_AGE;
}

static void set_track_waits(const struct exec_image *image, struct thread *threads,
                            const struct sampler_context *context, struct snapshot *snapshot)
{
    for (size_t i = 0; i < image->threads.count; i++) {
        struct thread_track *track = &image->threads.items[i]->track;
        if (threads[i].wait && is_too_recent(threads[i].wait, track, context)) {
            struct wait unconfirmed = *threads[i].wait;
            unconfirmed.confirmed = false;
            threads[i].wait = wait_copy(&unconfirmed, &snapshot->interned, &snapshot->arena);
        }
        track->wait = threads[i].wait;
    }
}

/* Sets the main thread's `progress`, which the diagnosis uses to judge a process that differs from
 * its peers. */
static struct error *set_main_thread_progress(struct exec_image *image,
                                              const struct process *process, struct thread *thread,
                                              const struct sampler_context *context)
{
    struct sampled_thread *main_thread = image->threads.items[0];
    int64_t now = context->tick.time;
    struct thread_capture *captured = &main_thread->captured;
    thread_capture_list captures = {.items = &captured, .count = 1, .capacity = 1};
    TRY(capture_hash_variables(&image->inferior, &captures, true, context->options.timeout));
    struct observation seen = {
        .time = now, .has_variables = image->inferior.python, .variables = captured->variable_hash};
    main_thread->progress = progress_after(&main_thread->progress, &seen);
    if (main_thread->return_breakpoint >= 0 &&
        hw_breakpoint_was_hit(main_thread->return_breakpoint))
        main_thread->progress.moved_at = now;
    if (now - main_thread->progress.moved_at < PROGRESS_WINDOW / 2)
        fd_close(&main_thread->return_breakpoint);
    else if (main_thread->return_breakpoint < 0)
        main_thread->return_breakpoint = return_watch_open(process, thread, context->options.stop);
    if (now - main_thread->track.last_ran >= PROGRESS_WINDOW)
        thread->progress = PROGRESS_NEVER_WOKE;
    else if (now - main_thread->progress.moved_at >= PROGRESS_WINDOW)
        thread->progress = progress_in_one_place(&main_thread->progress);
    else
        thread->progress = PROGRESS_ADVANCING;
    if (thread->progress != PROGRESS_ADVANCING)
        thread->unmoved = (now - main_thread->progress.moved_at) / MILLISECOND * MILLISECOND;
    thread->loops = thread->progress == PROGRESS_SPINNING && main_thread->progress.seen_in_bytecode;
    return NULL;
}

static bool has_tasks(const struct snapshot *snapshot)
{
    FOR_EACH (process, &snapshot->processes) {
        if (process->tasks.count)
            return true;
    }
    return false;
}

void live_waits_read(const exec_image_list *images, struct sampler_context *context,
                     struct snapshot *snapshot)
{
    struct wait_passes passes = {.snapshot = snapshot,
                                 .timeout = context->options.timeout,
                                 .resleep_timeout = RESLEEP_TIMEOUT,
                                 .stop_at_failure = true};
    bool failed = false;
    FOR_EACH (image, images) {
        /* The earlier waits were in the snapshot, which has been cleared. */
        FOR_EACH (thread, &(*image)->threads)
            (*thread)->track.wait = NULL;
        if (!failed)
            failed = scan_process(&passes, *image)->error != NULL;
    }
    struct module_cache *module_cache = module_cache_new();
    struct neighbours neighbours = {
        .wait_passes = &passes, .module_cache = module_cache, .max_count = MAX_NEIGHBOURS};
    if (!failed)
        neighbours_read(&neighbours);
    wait_passes_link(&passes);
    if (!failed)
        rank_search_run(snapshot);
    /* No tick shows for how long a neighbour or a task has waited, so only a pause can. */
    struct suspicion suspicion = {0};
    if (snapshot->neighbours.count || has_tasks(snapshot))
        suspicion = diagnose_suspect(snapshot);
    passes.confirms_tasks = suspicion.of_tasks && suspicion.of_waits;
    if (suspicion.of_waits)
        clock_sleep(MIN_WAIT_AGE);
    wait_passes_confirm(&passes);
    failed = false;
    for (size_t i = 0; i < snapshot->processes.count; i++) {
        struct process_waits *waits = passes.processes.items[i];
        /* A process whose progress cannot be checked must not be called the odd one out. */
        waits->threads[0].progress = PROGRESS_ADVANCING;
        if (!waits->error && !failed) {
            set_track_waits(images->items[i], waits->threads, context, snapshot);
            waits->error = set_main_thread_progress(images->items[i], &snapshot->processes.items[i],
                                                    &waits->threads[0], context);
        }
        failed |= waits->error != NULL;
        if (waits->error)
            sampler_context_warn(
                context,
                arena_printf(&snapshot->arena, "some waits are missing: %s", waits->error->text));
    }
    neighbours_close(&neighbours);
    module_cache_free(module_cache);
    wait_passes_close(&passes);
    neighbours_diagnose(snapshot);
}
