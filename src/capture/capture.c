/* A capture goes in rounds. The first takes the sleepers, while the busy threads still run. The
 * second stops those too, and so the work of the target halts only for its own few copies. Further
 * rounds take threads that were born meanwhile, and those that woke while they were read asleep. */
#include "lwpstack/capture.h"

#include <stdlib.h>
#include <string.h>

#include "lwpstack/wait.h"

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
    return compare_u64((*(struct take *const *)a)->order, (*(struct take *const *)b)->order);
}

/* Sets `*complete` if the list was whole and held no new thread. */
static struct error *add_new_threads(struct run *run, bool *complete)
{
    struct capture *capture = run->capture;
    SCOPED_ARENA(scratch);
    tid_list tids;
    TRY(target_list_threads(run->target, &scratch, &tids));
    /* The kernel's list skips threads when others exit meanwhile. */
    *complete = tids.count == target_count_threads(run->target);
    size_t known = capture->takes.count;
    FOR_EACH (tid, &tids) {
        struct take probe = {.lwp.tid = *tid,
                             .order = (uint32_t)(*tid - target_facts(run->target)->pid)};
        struct take *take = &probe;
        if (known &&
            bsearch(&take, capture->takes.items, known, sizeof(struct take *), compare_takes))
            continue;
        *complete = false;
        /* Our own stop would show as the thread's state, so that is read first. */
        lwp_read_state(run->target, &probe.lwp);
        take = *LIST_PUSH(capture->arena, &capture->takes) =
            arena_reserve(capture->arena, sizeof(*take));
        *take = probe;
    }
    if (capture->takes.count > known)
        LIST_SORT(&capture->takes, compare_takes);
    return NULL;
}

static bool is_at(const struct take *take, unsigned stage)
{
    return take->stage == stage && !take->lwp.gone;
}

/* Before any stop, which would be all that it showed. */
static void read_kernel_stack(struct run *run, struct take *take)
{
    struct capture *capture = run->capture;
    take->kernel_stack.count = 0;
    if (capture->options.kernel && take->lwp.asleep && !capture->kernel_hidden)
        capture->kernel_hidden =
            !lwp_read_kernel_stack(run->target, take->lwp.tid, &take->kernel_stack, capture->arena);
}

static void ready_without_stop(struct run *run, struct take *take)
{
    lwp_watch_sleep(run->target, &take->lwp);
    read_kernel_stack(run, take);
    take->reading = take->lwp.asleep && take->attempts < MAX_ATTEMPTS ? READ_ASLEEP : READ_RUNNING;
    take->stage = TAKE_READY;
}

static enum stop_effect note_sleep(struct run *run, struct take *take)
{
    enum stop_effect effect =
        take->lwp.asleep ? lwp_stop_effect(run->target, &take->lwp) : STOP_UNSEEN;
    take->transfers |= effect == STOP_CUTS_SHORT;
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
        FOR_EACH (item, &capture->takes) {
            struct take *take = *item;
            if (take->lwp.gone || take->lwp.asleep)
                continue;
            lwp_read_sleep(run->target, &take->lwp);
            any_running |= !take->lwp.asleep && !take->lwp.gone;
            /* The kernel queues even an ignored signal for a traced thread, and wakes another one
             * for it. The fewer are held, and the shorter, the less often a SIGCHLD does that. */
            if (note_sleep(run, take) != STOP_UNSEEN && strchr("RS", take->lwp.state))
                capture->spare_sleepers = true;
        }
    }
}

static bool may_stop(struct run *run, struct take *take)
{
    const struct lwp *lwp = &take->lwp;
    if (run->capture->options.stop != STOP_SAFE)
        return run->capture->options.stop == STOP_ALL;
    /* Job control has already interrupted the call of a stopped thread. */
    if (lwp->asleep && lwp->state == 'T' && run->round == 0)
        return true;
    enum stop_effect effect = note_sleep(run, take);
    if (!lwp->asleep)
        return !take->transfers;
    /* One that wakes during every read is better stopped after all. */
    bool spared = run->capture->spare_sleepers && take->attempts < MAX_ATTEMPTS / 2;
    return !spared && lwp->state != 'D' && effect == STOP_UNSEEN && !take->transfers;
}

/* Decides how the thread is read, and asks it to stop if that is how. The look comes right before
 * the request, so that the thread has little time to enter a call that a stop disturbs. */
static struct error *prepare(struct run *run, struct take *take)
{
    struct lwp *lwp = &take->lwp;
    if (lwp->hold == LWP_FREE) {
        lwp_read_sleep(run->target, lwp);
        if (lwp->asleep && !lwp->state)
            lwp_read_state(run->target, lwp);
        if (lwp->gone)
            return NULL;
        take->was_running |= !lwp->asleep;
        if (!lwp->asleep && run->round == 0 && run->capture->takes.count > 1)
            return NULL;
        if (!may_stop(run, take)) {
            ready_without_stop(run, take);
            /* If it is running just now, the next round can stop it, or find it asleep. */
            if (!lwp->asleep && run->capture->options.stop != STOP_NONE &&
                ++take->attempts < MAX_ATTEMPTS)
                take->stage = TAKE_WANTED;
            return NULL;
        }
        read_kernel_stack(run, take);
        if (run->capture->everyone)
            take->sleep_length = wait_read_sleep_length(run->target, lwp);
        run->first_stop = run->first_stop ?: clock_now();
        TRY(hold_request(run->tracer, run->target, lwp));
    }
    take->reading = READ_STOPPED;
    take->stage = TAKE_READY;
    return NULL;
}

static void await_stops(struct run *run)
{
    int64_t start = clock_now(), deadline = start + run->patience;
    int64_t if_stuck = run->capture->options.stop == STOP_ALL ? deadline : start + STUCK_GRACE;
    FOR_EACH (item, &run->capture->takes) {
        struct take *take = *item;
        if (!is_at(take, TAKE_READY) || take->reading != READ_STOPPED)
            continue;
        hold_await(run->tracer, run->target, &take->lwp, deadline, if_stuck);
        if (take->lwp.hold == LWP_STOPPING && !take->lwp.gone)
            ready_without_stop(run, take);
    }
    run->patience = (int64_t)max_u64((uint64_t)deadline, (uint64_t)clock_now()) - clock_now();
}

/* Nothing makes a running thread's chain hold still, so it is read until it is the same twice. */
static void copy_running(struct run *run, struct take *take)
{
    struct pystack previous = python_read_stack(run->python, take->lwp.thread_pointer, false);
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        python_look(run->python, run->capture->arena);
        take->python =
            python_read_stack(run->python, take->lwp.thread_pointer, run->capture->options.locals);
        if (python_stacks_agree(&previous, &take->python, true))
            return;
        previous = take->python;
    }
    take->python.cut = "they changed during each read, so those above may mix two moments";
}

static void unwind_in_place(struct run *run, struct take *take)
{
    struct capture *capture = run->capture;
    struct unwind_input input = {.lwp = &take->lwp,
                                 .stack = take->stack,
                                 .in_place_until = clock_now() + capture->options.timeout};
    if (take->lwp.seized && take->lwp.hold == LWP_STOPPED)
        input.peek_word = hold_peek_word;
    if (capture->remap)
        error_free(subject_refresh(capture->subject));
    take->native = unwind(capture->subject->unwinder, &input, capture->arena);
}

static void copy(struct run *run, struct take *take)
{
    struct lwp *lwp = &take->lwp;
    take->stage = TAKE_COPIED;
    take->native = (struct call_stack){0};
    if (take->reading == READ_RUNNING) {
        if (run->python)
            copy_running(run, take);
        return;
    }
    take->stack = target_copy_stack(run->target, lwp->registers.value[machine.sp],
                                    lwp->thread_pointer, run->capture->arena);
    if (run->python)
        take->python =
            python_read_stack(run->python, lwp->thread_pointer, run->capture->options.locals);
    if (run->capture->in_place)
        unwind_in_place(run, take);
    else
        proofs_request(&run->capture->proofs, run->capture->subject->modules,
                       lwp->registers.value[machine.pc], &take->stack, run->capture->arena);
}

static void check_sleep(struct run *run, struct take *take)
{
    if (take->reading == READ_ASLEEP && lwp_has_run(run->target, &take->lwp)) {
        take->attempts++;
        take->stage = TAKE_WANTED;
    }
}

bool capture_holds_gil(const struct capture *capture, const struct take *take)
{
    return addresses_have(&capture->gil_holders, take->lwp.thread_pointer);
}

/* An earlier round read the interpreter's lists while other threads could change them. */
static void check_against_look(struct run *run, struct take *take)
{
    if (is_at(take, TAKE_READY) && !take->lwp.thread_pointer) {
        address_list pointers = python_thread_pointers(run->python);
        lwp_claim_pointer(run->target, &take->lwp, &pointers);
    }
    remote_addr pointer = take->lwp.thread_pointer;
    take->holds_gil = capture_holds_gil(run->capture, take);
    take->awaits_gil = (take->lwp.asleep || take->lwp.stopped_asleep) &&
                       python_awaits_gil(run->python, &take->lwp);
    if (take->stage != TAKE_COPIED || take->reading == READ_RUNNING)
        return;
    bool differs = take->python.fingerprint != python_fingerprint(run->python, pointer) ||
                   (take->python.cut && !take->python.frames.count && run->round == 1);
    if (differs)
        take->stage = TAKE_READY;
    if (differs || take->holds_gil)
        check_sleep(run, take);
}

static struct error *run_round(struct run *run)
{
    take_list *takes = &run->capture->takes;
    FOR_EACH (take, takes) {
        if (is_at(*take, TAKE_WANTED))
            TRY(prepare(run, *take));
    }
    await_stops(run);
    if (run->python) {
        python_look(run->python, run->capture->arena);
        run->capture->gil_holders = python_gil_holders(run->python);
        FOR_EACH (take, takes)
            check_against_look(run, *take);
    }
    FOR_EACH (take, takes) {
        if (is_at(*take, TAKE_READY)) {
            copy(run, *take);
            check_sleep(run, *take);
        }
    }
    proofs_copy(&run->capture->proofs, run->capture->subject->modules);
    return NULL;
}

static bool any_wanted(const struct capture *capture)
{
    FOR_EACH (take, &capture->takes) {
        if (is_at(*take, TAKE_WANTED))
            return true;
    }
    return false;
}

/* Listing the threads takes a while, and counting them does not. */
static bool knows_every_thread(struct run *run)
{
    size_t known = 0;
    FOR_EACH (take, &run->capture->takes) {
        const struct lwp *lwp = &(*take)->lwp;
        known += !lwp->gone || lwp->tid == target_facts(run->target)->pid;
    }
    return known == target_count_threads(run->target);
}

static struct error *run_rounds(struct run *run)
{
    struct capture *capture = run->capture;
    bool complete = true;
    if (capture->everyone)
        TRY(add_new_threads(run, &complete));
    if (run->python)
        python_rehearse(run->python);
    if (capture->everyone && capture->options.stop == STOP_SAFE)
        survey(run);
    /* Threads that are not stopped can start new ones for ever. */
    bool closing = capture->everyone && capture->options.stop != STOP_NONE;
    int64_t give_up = INT64_MAX;
    for (; any_wanted(capture) || (closing && !complete); run->round++) {
        TRY(run_round(run));
        if (run->round == 1)
            give_up = clock_now() + (int64_t)min_u64(MAX_CHASE, (uint64_t)capture->options.timeout);
        complete = !closing || knows_every_thread(run);
        if (!complete && clock_now() < give_up) {
            TRY(add_new_threads(run, &complete));
        } else if (!complete) {
            capture->outrun = true;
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
        .target = capture->subject->target,
        .python = capture->subject->python,
        .patience = capture->options.timeout,
    };
    struct error *error = run_rounds(&run);
    FOR_EACH (take, &capture->takes) {
        if ((*take)->was_running)
            hold_release(tracer, &(*take)->lwp);
    }
    FOR_EACH (take, &capture->takes) {
        hold_release(tracer, &(*take)->lwp);
        capture->tracer_spent |= (*take)->lwp.hold != LWP_FREE;
    }
    hold_finish(tracer);
    capture->pause = run.first_stop ? clock_now() - run.first_stop : 0;
    if (run.python)
        python_end_look(run.python);
    return error;
}

static struct error *capture_work(struct tracer *tracer, void *context)
{
    return capture_run(tracer, context);
}

struct error *capture_run_apart(struct capture *capture)
{
    return tracer_run(capture->subject->pid, capture->options.timeout + HOLD_ALLOWANCE,
                      capture_work, capture);
}
