/* The progress checks of a dump, which mark threads as never woken, polling, starved, spinning
 * or advancing. A
 * thread that has not run since the dump is not captured again. Every other thread is captured
 * at each check, until it is seen to have moved. progress_after decides what counts as a move. */
#include "process_dump.h"

struct checked_thread {
    bool is_checked;
    struct progress_state progress;
    int return_breakpoint;           /* on the return address of a rank's collective, or -1 */
    bool woke;                       /* it has run at some time since the dump */
    struct thread_capture *captured; /* its capture in the current check, or NULL */
};

/* One check of a process. */
struct progress_check {
    struct process_dump *dump;
    struct arena arena;
    struct capture capture;
};

static void observe(struct checked_thread *checked, const struct thread *thread,
                    const struct thread_capture *captured, bool has_variables)
{
    struct observation seen = progress_observe(thread, 0);
    seen.has_variables = has_variables;
    seen.variables = captured->variable_hash;
    if (checked->return_breakpoint >= 0 && hw_breakpoint_was_hit(checked->return_breakpoint))
        seen.breakpoint = RETURN_HIT;
    checked->progress = progress_after(&checked->progress, &seen);
}

/* The native threads that compute for a rank are left out, as there can be hundreds. */
static bool is_in_scope(const struct thread *thread, enum progress_scope scope)
{
    if (scope != PROGRESS_OF_BUSY_THREADS)
        return scope == PROGRESS_OF_ALL_THREADS;
    return thread->activity != ACTIVITY_IDLE &&
           (thread->state != 'R' || thread_innermost_python(thread));
}

/* Records the first observation of each thread, from the stack that the dump already has. */
static struct error *start_checks(struct process_dump *dump, enum progress_scope scope)
{
    const thread_list *threads = &dump->process.threads;
    thread_capture_list captures = {0};
    dump->checked = arena_alloc(&dump->arena, threads->count * sizeof(struct checked_thread));
    dump->checked_since = clock_now();
    for (size_t i = 0; i < threads->count; i++) {
        struct checked_thread *checked = &dump->checked[i];
        checked->is_checked = !i || is_in_scope(&threads->items[i], scope);
        checked->progress.rule = PROGRESS_SINCE_FIRST;
        checked->return_breakpoint = -1;
        if (!checked->is_checked)
            continue;
        *LIST_PUSH(&dump->arena, &captures) = dump->capture.threads.items[i];
        checked->return_breakpoint =
            return_watch_open(&dump->process, &threads->items[i], dump->capture.options.stop);
    }
    TRY(capture_hash_variables(&dump->inferior, &captures, false, dump->capture.options.timeout));
    for (size_t i = 0; i < threads->count; i++) {
        if (dump->checked[i].is_checked)
            observe(&dump->checked[i], &threads->items[i], dump->capture.threads.items[i], true);
    }
    return NULL;
}

/* A saved dump has whole milliseconds. */
static int64_t time_watched(const struct process_dump *dump)
{
    return (clock_now() - dump->checked_since) / MILLISECOND * MILLISECOND;
}

/* Marks the threads that never woke, and adds to the check's capture the others that are not yet
 * known to advance. */
static void choose_threads(struct progress_check *check)
{
    struct process_dump *dump = check->dump;
    for (size_t i = 0; i < dump->process.threads.count; i++) {
        const struct waiter *waiter = &dump->waits->context.waiters.items[i];
        struct checked_thread *checked = &dump->checked[i];
        struct thread *thread = &dump->process.threads.items[i];
        checked->captured = NULL;
        if (!checked->is_checked)
            continue;
        checked->woke = checked->woke || !waiter->still_blocked ||
                        lwp_has_run(dump->inferior.target, &waiter->sleep_state);
        if (!checked->woke) {
            thread->progress = PROGRESS_NEVER_WOKE;
            thread->unmoved = time_watched(dump) + (thread->wait ? thread->wait->age : 0);
        }
        if (!checked->woke || thread->progress == PROGRESS_ADVANCING)
            continue;
        struct thread_capture *captured = arena_alloc(&check->arena, sizeof(*captured));
        captured->lwp.tid = thread->tid;
        lwp_read_state(dump->inferior.target, &captured->lwp);
        *LIST_PUSH(&check->arena, &check->capture.threads) = captured;
        checked->captured = captured;
    }
}

static void update_progress(struct progress_check *check, bool has_variables)
{
    static const enum thread_progress by_movement[] = {
        [MOVEMENT_UNKNOWN] = PROGRESS_UNKNOWN,
        [MOVEMENT_NONE] = PROGRESS_SPINNING,
        [MOVEMENT_CALL_REPEATED] = PROGRESS_ADVANCING,
        [MOVEMENT_MOVED] = PROGRESS_ADVANCING,
    };
    struct process_dump *dump = check->dump;
    for (size_t i = 0; i < dump->process.threads.count; i++) {
        struct checked_thread *checked = &dump->checked[i];
        struct thread *thread = &dump->process.threads.items[i];
        if (!checked->captured)
            continue;
        thread->unmoved = 0;
        /* A thread that has exited was not stuck. */
        if (!thread_capture_is_complete(checked->captured)) {
            thread->progress = PROGRESS_ADVANCING;
            continue;
        }
        struct thread merged =
            merge_stacks(checked->captured, dump->inferior.python, &check->arena);
        observe(checked, &merged, checked->captured, has_variables);
        thread->progress = by_movement[checked->progress.movement];
        if (thread->progress == PROGRESS_SPINNING)
            thread->progress = progress_in_one_place(&checked->progress);
        thread->varies = checked->progress.variables_changed;
        thread->loops = thread->progress == PROGRESS_SPINNING && checked->progress.seen_in_bytecode;
        if (checked->progress.movement == MOVEMENT_NONE)
            thread->unmoved = time_watched(dump);
    }
}

static struct error *run_check(struct progress_check *check)
{
    struct process_dump *dump = check->dump;
    struct capture *capture = &check->capture;
    choose_threads(check);
    if (!capture->threads.count)
        return NULL;
    struct error *error = capture_run_in_new_tracer(capture);
    /* Something else, such as another profiler, traces the process now. Only this check is lost. */
    if (error && error->kind == ERROR_TRACED) {
        error_free(error);
        return NULL;
    }
    TRY(error);
    TRY(capture_finish(capture,
                       &(struct finish_options){.thorough = true, .keeps_interpreter = true}));
    dump->process.pause += capture->pause + capture->recapture_pause;
    error =
        capture_hash_variables(&dump->inferior, &capture->threads, false, capture->options.timeout);
    update_progress(check, !error);
    return error;
}

void process_dump_end_checks(struct process_dump *dump)
{
    for (size_t i = 0; dump->checked && i < dump->process.threads.count; i++)
        fd_close(&dump->checked[i].return_breakpoint);
}

struct error *process_dump_check_progress(struct process_dump *dump, enum progress_scope scope)
{
    if (!dump->checked)
        return start_checks(dump, scope);
    struct progress_check check = {.dump = dump};
    check.capture = (struct capture){.inferior = &dump->inferior,
                                     .options = dump->capture.options,
                                     .arena = &check.arena,
                                     .spare_sleepers = true};
    check.capture.options.locals = false;
    check.capture.options.kernel = false;
    struct error *error = run_check(&check);
    arena_clear(&check.arena);
    return error;
}
