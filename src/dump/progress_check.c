/* Whether a thread gets anywhere. One that has not run is left alone, and the others are read again
 * until they are seen elsewhere. */
#include "lwpstack/capture.h"
#include "process_dump.h"

struct watch {
    struct place place;
    bool woke;
    /* A loop that is nearly always in one call is found there each time. Its variables change. */
    uint64_t variables;
    bool marked, seen_in_call;
    struct take *again; /* in the current look */
};

struct round {
    struct dump *dump;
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
    struct dump *dump = round->dump;
    python_look(dump->subject.python, &round->arena);
    for (size_t i = 0; i < round->count; i++) {
        struct watch *watch = &dump->watches[i];
        const struct take *take = watch->marked ? watch->again : dump->capture.takes.items[i];
        if (!take || is_settled(round, i))
            continue;
        uint64_t variables = python_mark_variables(dump->subject.python, &take->python);
        struct thread *thread = &dump->process.threads.items[i];
        thread->varies |= watch->marked && variables != watch->variables;
        if (thread->varies && (watch->seen_in_call || !watch->place.evaluating))
            thread->progress = PROGRESS_ADVANCING;
        watch->variables = variables;
        watch->marked = true;
    }
    python_end_look(dump->subject.python);
    return NULL;
}

static void choose_threads(struct round *round)
{
    struct dump *dump = round->dump;
    for (size_t i = 0; i < round->count; i++) {
        const struct waiter *waiter = &dump->scene.waiters.items[i];
        struct watch *watch = &dump->watches[i];
        struct thread *thread = &dump->process.threads.items[i];
        watch->again = NULL;
        watch->woke =
            watch->woke || !waiter->steady || lwp_has_run(dump->subject.target, &waiter->watch);
        if (!watch->woke)
            thread->progress = PROGRESS_NEVER_WOKE;
        if (!watch->woke || is_settled(round, i))
            continue;
        watch->again = *LIST_PUSH(&round->arena, &round->capture.takes) =
            arena_reserve(&round->arena, sizeof(struct take));
        *watch->again = (struct take){.lwp.tid = thread->tid,
                                      .transfers = dump->capture.takes.items[i]->transfers};
        lwp_read_state(dump->subject.target, &watch->again->lwp);
    }
}

static void compare_places(struct round *round)
{
    struct dump *dump = round->dump;
    for (size_t i = 0; i < round->count; i++) {
        struct watch *watch = &dump->watches[i];
        enum thread_progress *progress = &dump->process.threads.items[i].progress;
        if (!watch->again)
            continue;
        if (!take_is_whole(watch->again)) {
            *progress = PROGRESS_ADVANCING;
            continue;
        }
        struct thread now = weave(watch->again, dump->subject.python, &round->arena);
        struct place place = place_of(&now);
        if (!place.frame || !watch->place.frame)
            *progress = PROGRESS_UNKNOWN;
        else
            *progress =
                place_stayed(&watch->place, &place) ? PROGRESS_SPINNING : PROGRESS_ADVANCING;
        watch->seen_in_call |= !place.evaluating;
    }
}

static struct error *look_again(struct round *round)
{
    struct dump *dump = round->dump;
    struct capture *capture = &round->capture;
    choose_threads(round);
    if (!capture->takes.count)
        return NULL;
    struct error *error = capture_run_apart(capture);
    /* Another sampler is at it just now, which costs only this look. */
    if (error && error->kind == ERROR_TRACED) {
        error_free(error);
        for (size_t i = 0; i < round->count; i++)
            dump->watches[i].again = NULL;
        return NULL;
    }
    TRY(error);
    capture_unwind(capture);
    TRY(capture_retake(capture, true));
    FOR_EACH (take, &capture->takes)
        names_request(dump->subject.modules, &(*take)->native);
    names_resolve(dump->subject.modules, capture->options.lines);
    dump->process.pause += capture->pause + capture->retaken;
    compare_places(round);
    return NULL;
}

struct error *progress_look(struct dump *dump, bool everyone)
{
    struct round round = {.dump = dump, .count = everyone ? dump->process.threads.count : 1};
    round.capture = (struct capture){.subject = &dump->subject,
                                     .options = dump->capture.options,
                                     .arena = &round.arena,
                                     .spare_sleepers = true};
    round.capture.options.locals = round.capture.options.kernel = false;
    struct error *error = dump->watches ? look_again(&round) : NULL;
    bool first = !dump->watches;
    if (first)
        dump->watches = arena_alloc(&dump->arena, round.count * sizeof(struct watch));
    for (size_t i = 0; first && i < round.count; i++)
        dump->watches[i].place = place_of(&dump->process.threads.items[i]);
    if (!error && dump->subject.python && (first || round.capture.takes.count))
        error = tracer_run(dump->subject.pid, round.capture.options.timeout + HOLD_ALLOWANCE,
                           compare_variables, &round);
    arena_clear(&round.arena);
    return error;
}
