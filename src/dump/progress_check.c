/* Whether a thread gets anywhere. One that has not run is left alone, and the others are read again
 * until they are seen elsewhere. */
#include "lwpstack/capture.h"
#include "process_dump.h"

struct watch {
    struct user_location place;
    bool woke;
    /* A loop that is nearly always in one call is found there each time. Its variables change. */
    uint64_t variables;
    bool marked, seen_in_call;
    struct thread_capture *again; /* in the current look */
};

struct round {
    struct process_dump *dump;
    size_t count; /* of the threads that are watched */
    struct arena arena;
    struct capture capture;
};

static bool is_settled(const struct round *round, size_t index)
{
    return round->dump->process.threads.items[index].progress == PROGRESS_ADVANCING;
}

static struct error *compare_variables(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct round *round = context;
    struct process_dump *dump = round->dump;
    python_begin_read(dump->inferior.python, &round->arena);
    for (size_t i = 0; i < round->count; i++) {
        struct watch *watch = &dump->watches[i];
        const struct thread_capture *captured =
            watch->marked ? watch->again : dump->capture.threads.items[i];
        if (!captured || is_settled(round, i))
            continue;
        uint64_t variables = python_hash_variables(dump->inferior.python, &captured->python);
        struct thread *thread = &dump->process.threads.items[i];
        thread->varies |= watch->marked && variables != watch->variables;
        if (thread->varies && (watch->seen_in_call || !watch->place.evaluating))
            thread->progress = PROGRESS_ADVANCING;
        watch->variables = variables;
        watch->marked = true;
    }
    python_end_read(dump->inferior.python);
    return NULL;
}

static void choose_threads(struct round *round)
{
    struct process_dump *dump = round->dump;
    for (size_t i = 0; i < round->count; i++) {
        const struct waiter *waiter = &dump->waits->context.waiters.items[i];
        struct watch *watch = &dump->watches[i];
        struct thread *thread = &dump->process.threads.items[i];
        watch->again = NULL;
        watch->woke = watch->woke || !waiter->still_blocked ||
                      lwp_has_run(dump->inferior.target, &waiter->sleep_state);
        if (!watch->woke)
            thread->progress = PROGRESS_NEVER_WOKE;
        if (!watch->woke || is_settled(round, i))
            continue;
        watch->again = *LIST_PUSH(&round->arena, &round->capture.threads) =
            arena_reserve(&round->arena, sizeof(struct thread_capture));
        *watch->again = (struct thread_capture){
            .lwp.tid = thread->tid, .in_partial_io = dump->capture.threads.items[i]->in_partial_io};
        lwp_read_state(dump->inferior.target, &watch->again->lwp);
    }
}

static void compare_places(struct round *round)
{
    struct process_dump *dump = round->dump;
    for (size_t i = 0; i < round->count; i++) {
        struct watch *watch = &dump->watches[i];
        enum thread_progress *progress = &dump->process.threads.items[i].progress;
        if (!watch->again)
            continue;
        if (!thread_capture_is_complete(watch->again)) {
            *progress = PROGRESS_ADVANCING;
            continue;
        }
        struct thread now = merge_stacks(watch->again, dump->inferior.python, &round->arena);
        struct user_location place = location_of(&now);
        if (!place.frame || !watch->place.frame)
            *progress = PROGRESS_UNKNOWN;
        else
            *progress =
                location_unchanged(&watch->place, &place) ? PROGRESS_SPINNING : PROGRESS_ADVANCING;
        watch->seen_in_call |= !place.evaluating;
    }
}

static struct error *look_again(struct round *round)
{
    struct process_dump *dump = round->dump;
    struct capture *capture = &round->capture;
    choose_threads(round);
    if (!capture->threads.count)
        return NULL;
    struct error *error = capture_run_in_new_tracer(capture);
    /* Another sampler is at it just now, which costs only this look. */
    if (error && error->kind == ERROR_TRACED) {
        error_free(error);
        for (size_t i = 0; i < round->count; i++)
            dump->watches[i].again = NULL;
        return NULL;
    }
    TRY(error);
    TRY(capture_finish(capture, &(struct finish_options){.thorough = true}));
    dump->process.pause += capture->pause + capture->recapture_pause;
    compare_places(round);
    return NULL;
}

struct error *progress_look(struct process_dump *dump, bool all_threads)
{
    struct round round = {.dump = dump, .count = all_threads ? dump->process.threads.count : 1};
    round.capture = (struct capture){.inferior = &dump->inferior,
                                     .options = dump->capture.options,
                                     .arena = &round.arena,
                                     .spare_sleepers = true};
    round.capture.options.locals = round.capture.options.kernel = false;
    struct error *error = dump->watches ? look_again(&round) : NULL;
    bool first = !dump->watches;
    if (first)
        dump->watches = arena_alloc(&dump->arena, round.count * sizeof(struct watch));
    for (size_t i = 0; first && i < round.count; i++)
        dump->watches[i].place = location_of(&dump->process.threads.items[i]);
    if (!error && dump->inferior.python && (first || round.capture.threads.count))
        error = tracer_run(dump->inferior.pid, round.capture.options.timeout + TRACER_EXTRA_TIME,
                           compare_variables, &round);
    arena_clear(&round.arena);
    return error;
}
