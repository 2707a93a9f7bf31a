/* A capture goes in rounds. The first takes the sleepers, while the busy threads still run. The
 * second stops those too, and so the work of the target halts only for its own few copies. Further
 * rounds take threads that were born meanwhile, and those that woke while they were read asleep. */
#include "lwpstack/capture.h"

#include <stdlib.h>
#include <string.h>

/* How often a thread is read asleep, and found to have run, before it counts as running. */
#define MAX_ATTEMPTS 8
/* How long held threads wait while newborn ones are chased. */
#define MAX_CHASE (250 * MILLISECOND)
#define SURVEY_LOOKS 6
#define SURVEY_PAUSE (200 * MICROSECOND)
/* State D is often a page fault that is over at once. */
#define STUCK_GRACE (5 * MILLISECOND)

struct run {
    struct tracer *tracer;
    struct capture *capture;
    struct target *target;
    struct interpreter *python;
    int round;
    int64_t first_stop;
    int64_t patience; /* what is left of the timeout */
};

static int compare_takes(const void *a, const void *b)
{
    return compare_u64((*(struct thread_capture *const *)a)->order,
                       (*(struct thread_capture *const *)b)->order);
}

/* Sets `*complete` if the list was whole and held no new thread. */
static struct error *add_new_threads(struct run *run, bool *complete)
{
    struct capture *capture = run->capture;
    SCOPED_ARENA(scratch);
    id_list tids;
    TRY(target_list_threads(run->target, &scratch, &tids));
    /* The kernel's list skips threads when others exit meanwhile. */
    *complete = tids.count == target_count_threads(run->target);
    size_t known = capture->threads.count;
    FOR_EACH (tid, &tids) {
        struct thread_capture probe = {.lwp.tid = *tid,
                                       .order = (uint32_t)(*tid - target_facts(run->target)->pid)};
        struct thread_capture *captured = &probe;
        if (known && bsearch(&captured, capture->threads.items, known,
                             sizeof(struct thread_capture *), compare_takes))
            continue;
        *complete = false;
        /* Our own stop would show as the thread's state, so that is read first. */
        lwp_read_state(run->target, &probe.lwp);
        captured = *LIST_PUSH(capture->arena, &capture->threads) =
            arena_reserve(capture->arena, sizeof(*captured));
        *captured = probe;
    }
    if (capture->threads.count > known)
        LIST_SORT(&capture->threads, compare_takes);
    return NULL;
}

static bool is_at(const struct thread_capture *captured, unsigned stage)
{
    return captured->stage == stage && !captured->lwp.gone;
}

/* Before any stop, which would be all that it showed. */
static void read_kernel_stack(struct run *run, struct thread_capture *captured)
{
    struct capture *capture = run->capture;
    captured->kernel_stack.count = 0;
    if (capture->options.kernel && captured->lwp.asleep && !capture->kernel_hidden)
        capture->kernel_hidden = !lwp_read_kernel_stack(run->target, captured->lwp.tid,
                                                        &captured->kernel_stack, capture->arena);
}

static void ready_without_stop(struct run *run, struct thread_capture *captured)
{
    lwp_read_sleep_and_runs(run->target, &captured->lwp);
    read_kernel_stack(run, captured);
    captured->read_method =
        captured->lwp.asleep && captured->attempts < MAX_ATTEMPTS ? READ_ASLEEP : READ_RUNNING;
    captured->stage = CAPTURE_READY;
}

static enum stop_effect note_sleep(struct run *run, struct thread_capture *captured)
{
    enum stop_effect effect =
        captured->lwp.asleep ? lwp_stop_effect(run->target, &captured->lwp) : STOP_UNSEEN;
    captured->in_partial_io |= effect == STOP_CUTS_SHORT;
    return effect;
}

/* Looks at each thread before any is held. A writer with a slow reader runs in short bursts within
 * its call, so a thread that runs is given some time to show that it is one. */
static void survey(struct run *run)
{
    struct capture *capture = run->capture;
    bool any_running = true;
    for (int look = 0; look < SURVEY_LOOKS && any_running; look++) {
        if (look)
            clock_sleep(SURVEY_PAUSE);
        any_running = false;
        FOR_EACH (item, &capture->threads) {
            struct thread_capture *captured = *item;
            if (captured->lwp.gone || captured->lwp.asleep)
                continue;
            lwp_read_sleep(run->target, &captured->lwp);
            any_running |= !captured->lwp.asleep && !captured->lwp.gone;
            /* The kernel queues even an ignored signal for a traced thread, and wakes another one
             * for it. The fewer are held, and the shorter, the less often a SIGCHLD does that. */
            if (note_sleep(run, captured) != STOP_UNSEEN && strchr("RS", captured->lwp.state))
                capture->spare_sleepers = true;
        }
    }
}

static bool may_stop(struct run *run, struct thread_capture *captured)
{
    const struct lwp *lwp = &captured->lwp;
    if (run->capture->options.stop != STOP_SAFE)
        return run->capture->options.stop == STOP_ALL;
    /* Job control has already interrupted the call of a stopped thread. */
    if (lwp->asleep && lwp->state == 'T' && run->round == 0)
        return true;
    enum stop_effect effect = note_sleep(run, captured);
    if (!lwp->asleep)
        return !captured->in_partial_io;
    /* One that wakes during every read is better stopped after all. */
    bool spared = run->capture->spare_sleepers && captured->attempts < MAX_ATTEMPTS / 2;
    return !spared && lwp->state != 'D' && effect == STOP_UNSEEN && !captured->in_partial_io;
}

/* Decides how the thread is read, and asks it to stop if that is how. The look comes right before
 * the request, so that the thread has little time to enter a call that a stop disturbs. */
static struct error *prepare(struct run *run, struct thread_capture *captured)
{
    struct lwp *lwp = &captured->lwp;
    if (lwp->stop_state == LWP_FREE) {
        lwp_read_sleep(run->target, lwp);
        if (lwp->asleep && !lwp->state)
            lwp_read_state(run->target, lwp);
        if (lwp->gone)
            return NULL;
        captured->was_running |= !lwp->asleep;
        if (!lwp->asleep && run->round == 0 && run->capture->threads.count > 1)
            return NULL;
        if (!may_stop(run, captured)) {
            ready_without_stop(run, captured);
            /* If it is running just now, the next round can stop it, or find it asleep. */
            if (!lwp->asleep && run->capture->options.stop != STOP_NONE &&
                ++captured->attempts < MAX_ATTEMPTS)
                captured->stage = CAPTURE_PENDING;
            return NULL;
        }
        read_kernel_stack(run, captured);
        captured->sleep_length = wait_read_sleep_length(run->target, lwp);
        run->first_stop = run->first_stop ?: clock_now();
        TRY(stop_request(run->tracer, run->target, lwp));
    }
    captured->read_method = READ_STOPPED;
    captured->stage = CAPTURE_READY;
    return NULL;
}

static void await_stops(struct run *run)
{
    int64_t start = clock_now(), deadline = start + run->patience;
    int64_t if_stuck = run->capture->options.stop == STOP_ALL ? deadline : start + STUCK_GRACE;
    FOR_EACH (item, &run->capture->threads) {
        struct thread_capture *captured = *item;
        if (!is_at(captured, CAPTURE_READY) || captured->read_method != READ_STOPPED)
            continue;
        stop_await(run->tracer, run->target, &captured->lwp, deadline, if_stuck);
        if (captured->lwp.stop_state == LWP_STOPPING && !captured->lwp.gone)
            ready_without_stop(run, captured);
    }
    run->patience = (int64_t)max_u64((uint64_t)deadline, (uint64_t)clock_now()) - clock_now();
}

/* Nothing makes a running thread's chain hold still, so it is read until it is the same twice. */
static void copy_running(struct run *run, struct thread_capture *captured)
{
    struct pystack previous = python_read_stack(run->python, captured->lwp.thread_pointer, false);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        python_begin_read(run->python, run->capture->arena);
        captured->python = python_read_stack(run->python, captured->lwp.thread_pointer,
                                             run->capture->options.locals);
        if (python_stacks_agree(&previous, &captured->python, true))
            return;
        previous = captured->python;
    }
    captured->python.truncated =
        "they changed during each read, so those above may mix two moments";
}

static void unwind_in_place(struct run *run, struct thread_capture *captured)
{
    struct capture *capture = run->capture;
    struct unwind_input input = {.lwp = &captured->lwp,
                                 .stack = captured->stack,
                                 .in_place_until = clock_now() + capture->options.timeout};
    if (captured->lwp.seized && captured->lwp.stop_state == LWP_STOPPED)
        input.peek_word = stop_peek_word;
    if (capture->remap)
        error_free(inferior_refresh(capture->inferior));
    captured->native = unwind(capture->inferior->unwinder, &input, capture->arena);
}

static void copy(struct run *run, struct thread_capture *captured)
{
    struct lwp *lwp = &captured->lwp;
    captured->stage = CAPTURE_COPIED;
    captured->native = (struct native_stack){0};
    if (captured->read_method == READ_RUNNING) {
        if (run->python)
            copy_running(run, captured);
        return;
    }
    captured->stack = target_copy_stack(run->target, lwp->registers.value[arch.sp],
                                        lwp->thread_pointer, run->capture->arena);
    if (run->python)
        captured->python =
            python_read_stack(run->python, lwp->thread_pointer, run->capture->options.locals);
    if (run->capture->in_place)
        unwind_in_place(run, captured);
    else
        module_check_request(&run->capture->module_check, run->capture->inferior->modules,
                             lwp->registers.value[arch.pc], &captured->stack, run->capture->arena);
}

static void check_sleep(struct run *run, struct thread_capture *captured)
{
    if (captured->read_method == READ_ASLEEP && lwp_has_run(run->target, &captured->lwp)) {
        captured->attempts++;
        captured->stage = CAPTURE_PENDING;
    }
}

bool capture_holds_gil(const struct capture *capture, const struct thread_capture *captured)
{
    return address_list_has(&capture->gil_holders, captured->lwp.thread_pointer);
}

/* An earlier round read the interpreter's lists while other threads could change them. */
static void check_against_look(struct run *run, struct thread_capture *captured)
{
    if (is_at(captured, CAPTURE_READY) && !captured->lwp.thread_pointer) {
        address_list pointers = python_thread_pointers(run->python);
        lwp_match_pthread(run->target, &captured->lwp, &pointers);
    }
    remote_addr pointer = captured->lwp.thread_pointer;
    captured->holds_gil = capture_holds_gil(run->capture, captured);
    captured->awaits_gil = (captured->lwp.asleep || captured->lwp.stopped_asleep) &&
                           python_awaits_gil(run->python, &captured->lwp);
    if (captured->stage != CAPTURE_COPIED || captured->read_method == READ_RUNNING)
        return;
    bool differs =
        captured->python.fingerprint != python_fingerprint(run->python, pointer) ||
        (captured->python.truncated && !captured->python.frames.count && run->round == 1);
    if (differs)
        captured->stage = CAPTURE_READY;
    if (differs || captured->holds_gil)
        check_sleep(run, captured);
}

static struct error *run_round(struct run *run)
{
    thread_capture_list *threads = &run->capture->threads;
    FOR_EACH (captured, threads) {
        if (is_at(*captured, CAPTURE_PENDING))
            TRY(prepare(run, *captured));
    }
    await_stops(run);
    if (run->python) {
        python_begin_read(run->python, run->capture->arena);
        run->capture->gil_holders = python_gil_holders(run->python);
        FOR_EACH (captured, threads)
            check_against_look(run, *captured);
    }
    FOR_EACH (captured, threads) {
        if (is_at(*captured, CAPTURE_READY)) {
            copy(run, *captured);
            check_sleep(run, *captured);
        }
    }
    module_check_read(&run->capture->module_check, run->capture->inferior->modules);
    return NULL;
}

static bool any_wanted(const struct capture *capture)
{
    FOR_EACH (captured, &capture->threads) {
        if (is_at(*captured, CAPTURE_PENDING))
            return true;
    }
    return false;
}

/* Listing the threads takes a while, and counting them does not. */
static bool knows_every_thread(struct run *run)
{
    size_t known = 0;
    FOR_EACH (captured, &run->capture->threads) {
        const struct lwp *lwp = &(*captured)->lwp;
        known += !lwp->gone || lwp->tid == target_facts(run->target)->pid;
    }
    return known == target_count_threads(run->target);
}

static struct error *run_rounds(struct run *run)
{
    struct capture *capture = run->capture;
    bool complete = true;
    if (capture->all_threads)
        TRY(add_new_threads(run, &complete));
    if (run->python)
        python_prefetch(run->python);
    if (capture->all_threads && capture->options.stop == STOP_SAFE)
        survey(run);
    /* Threads that are not stopped can start new ones for ever. */
    bool closing = capture->all_threads && capture->options.stop != STOP_NONE;
    int64_t give_up = INT64_MAX;
    for (; any_wanted(capture) || (closing && !complete); run->round++) {
        TRY(run_round(run));
        if (run->round == 1)
            give_up = clock_now() + (int64_t)min_u64(MAX_CHASE, (uint64_t)capture->options.timeout);
        complete = !closing || knows_every_thread(run);
        if (!complete && clock_now() < give_up) {
            TRY(add_new_threads(run, &complete));
        } else if (!complete) {
            capture->threads_missing = true;
            closing = false;
        }
    }
    return NULL;
}

struct error *capture_run(struct tracer *tracer, struct capture *capture)
{
    struct run run = {
        .tracer = tracer,
        .capture = capture,
        .target = capture->inferior->target,
        .python = capture->inferior->python,
        .patience = capture->options.timeout,
    };
    struct error *error = run_rounds(&run);
    FOR_EACH (captured, &capture->threads) {
        if ((*captured)->was_running)
            stop_release(tracer, &(*captured)->lwp);
    }
    FOR_EACH (captured, &capture->threads) {
        stop_release(tracer, &(*captured)->lwp);
        capture->tracer_must_exit |= (*captured)->lwp.stop_state != LWP_FREE;
    }
    stop_finish(tracer);
    capture->pause = run.first_stop ? clock_now() - run.first_stop : 0;
    if (run.python)
        python_end_read(run.python);
    return error;
}

static struct error *capture_work(struct tracer *tracer, void *context)
{
    return capture_run(tracer, context);
}

struct error *capture_run_in_new_tracer(struct capture *capture)
{
    return tracer_run(capture->inferior->pid, capture->options.timeout + TRACER_EXTRA_TIME,
                      capture_work, capture);
}
