/* Stops threads, copies their state and releases them, without harm to the target.
 *
 * A capture goes in rounds. Round 0 copies the sleeping threads while the busy ones still run.
 * Round 1 stops the busy threads too, so the target's work halts only while those few are copied.
 * Further rounds capture threads that started meanwhile, and those that woke while they were being
 * read asleep. No thread is released until the last round is over.
 *
 * The order of the steps matters: what a stop would change is read before the stop, and a thread's
 * syscall is checked immediately before the thread is asked to stop. */
#include "lwpstack/capture.h"

#include <stdlib.h>
#include <string.h>

/* How often a thread may turn out to have run while it was read asleep, before it is read as a
 * running thread. */
#define MAX_ATTEMPTS 8
/* How long stopped threads are kept waiting while threads that keep starting are captured. */
#define NEW_THREADS_TIMEOUT (250 * MILLISECOND)
/* How often, and how far apart, check_syscalls_before_stops reads a running thread's syscall. */
#define SYSCALL_CHECK_PASSES 6
#define SYSCALL_CHECK_INTERVAL (200 * MICROSECOND)
/* A thread cannot stop in state D, but that is often a page fault which ends within this time. */
#define STATE_D_STOP_TIMEOUT (5 * MILLISECOND)

/* The state of one call of capture_run. */
struct capture_rounds {
    struct tracer *tracer;
    struct capture *capture;
    struct target *target;
    struct interpreter *python;
    int current;             /* the number of the round, from 0 */
    int64_t first_stop_time; /* 0 until a thread is asked to stop */
    int64_t timeout_left;    /* how much longer, in all, the rounds may wait for stops */
};

static int compare_by_order(const void *a, const void *b)
{
    return compare_u64((*(struct thread_capture *const *)a)->order,
                       (*(struct thread_capture *const *)b)->order);
}

/* Adds the target's threads that the capture does not have yet. Sets `*list_complete` to whether
 * the kernel listed every thread and none of them was new. */
static struct error *add_new_threads(struct capture_rounds *rounds, bool *list_complete)
{
    struct capture *capture = rounds->capture;
    SCOPED_ARENA(scratch);
    id_list tids;
    TRY(target_list_threads(rounds->target, &scratch, &tids));
    /* The kernel's list skips threads when others exit meanwhile. */
    *list_complete = tids.count == target_count_threads(rounds->target);
    size_t known = capture->threads.count;
    FOR_EACH (tid, &tids) {
        struct thread_capture candidate = {
            .lwp.tid = *tid, .order = (uint32_t)(*tid - target_facts(rounds->target)->pid)};
        struct thread_capture *captured = &candidate;
        if (known && bsearch(&captured, capture->threads.items, known,
                             sizeof(struct thread_capture *), compare_by_order))
            continue;
        *list_complete = false;
        /* Our own stop would show as the thread's state, so that is read first. */
        lwp_read_state(rounds->target, &candidate.lwp);
        captured = arena_reserve(capture->arena, sizeof(*captured));
        *LIST_PUSH(capture->arena, &capture->threads) = captured;
        *captured = candidate;
    }
    if (capture->threads.count > known)
        LIST_SORT(&capture->threads, compare_by_order);
    return NULL;
}

static bool is_at_stage(const struct thread_capture *captured, unsigned stage)
{
    return captured->stage == stage && !captured->lwp.gone;
}

/* This must come before the thread is stopped, or the kernel stack would show only our stop. */
static void read_kernel_stack(struct capture_rounds *rounds, struct thread_capture *captured)
{
    struct capture *capture = rounds->capture;
    captured->kernel_stack.count = 0;
    if (capture->options.kernel && captured->lwp.asleep && !capture->kernel_hidden)
        capture->kernel_hidden = !lwp_read_kernel_stack(rounds->target, captured->lwp.tid,
                                                        &captured->kernel_stack, capture->arena);
}

/* Prepares to read the thread where it sleeps or, failing that, while it runs. */
static void ready_without_stop(struct capture_rounds *rounds, struct thread_capture *captured)
{
    lwp_read_sleep_and_runs(rounds->target, &captured->lwp);
    read_kernel_stack(rounds, captured);
    captured->read_method =
        captured->lwp.asleep && captured->attempts < MAX_ATTEMPTS ? READ_ASLEEP : READ_RUNNING;
    captured->stage = CAPTURE_READY;
}

/* Returns what a stop would do to the thread's syscall, and remembers a risk of a short count. */
static enum stop_effect check_stop_effect(struct capture_rounds *rounds,
                                          struct thread_capture *captured)
{
    enum stop_effect effect =
        captured->lwp.asleep ? lwp_stop_effect(rounds->target, &captured->lwp) : STOP_RESTARTS;
    captured->in_partial_io |= effect == STOP_SHORT_COUNT;
    return effect;
}

/* Finds the threads that a stop could disturb, before any thread is stopped. A writer with a slow
 * reader runs in short bursts inside one blocking write, so a running thread is checked several
 * times, in case it falls asleep in such a syscall. */
static void check_syscalls_before_stops(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    bool any_running = true;
    for (int pass = 0; pass < SYSCALL_CHECK_PASSES && any_running; pass++) {
        if (pass)
            clock_sleep(SYSCALL_CHECK_INTERVAL);
        any_running = false;
        FOR_EACH (item, &capture->threads) {
            struct thread_capture *captured = *item;
            if (captured->lwp.gone || captured->lwp.asleep)
                continue;
            lwp_read_sleep(rounds->target, &captured->lwp);
            any_running |= !captured->lwp.asleep && !captured->lwp.gone;
            /* The kernel queues even an ignored signal, such as SIGCHLD, for a traced thread, and
             * wakes another thread to take it. That would disturb this thread's syscall, so as few
             * threads as possible are stopped: the sleeping ones are spared. */
            if (check_stop_effect(rounds, captured) != STOP_RESTARTS &&
                strchr("RS", captured->lwp.state))
                capture->spare_sleepers = true;
        }
    }
}

static bool may_stop(struct capture_rounds *rounds, struct thread_capture *captured)
{
    const struct lwp *lwp = &captured->lwp;
    if (rounds->capture->options.stop != STOP_SAFE)
        return rounds->capture->options.stop == STOP_ALL;
    /* Job control has already interrupted the syscall of a thread in state T. */
    if (lwp->asleep && lwp->state == 'T' && rounds->current == 0)
        return true;
    enum stop_effect effect = check_stop_effect(rounds, captured);
    if (!lwp->asleep)
        return !captured->in_partial_io;
    /* A spared thread that wakes during every read is stopped after all, if that is harmless. */
    bool spared = rounds->capture->spare_sleepers && captured->attempts < MAX_ATTEMPTS / 2;
    return !spared && lwp->state != 'D' && effect == STOP_RESTARTS && !captured->in_partial_io;
}

/* Chooses how the thread is read, and asks it to stop if that is the choice. Its syscall is checked
 * right before the request, so that it has little time to enter one that a stop disturbs. A thread
 * that an earlier round asked to stop is not asked again. */
static struct error *prepare_thread(struct capture_rounds *rounds, struct thread_capture *captured)
{
    struct lwp *lwp = &captured->lwp;
    if (lwp->stop_state == LWP_NOT_HELD) {
        lwp_read_sleep(rounds->target, lwp);
        if (lwp->asleep && !lwp->state)
            lwp_read_state(rounds->target, lwp);
        if (lwp->gone)
            return NULL;
        captured->was_running |= !lwp->asleep;
        /* A busy thread keeps running until round 1, unless there is no other to copy first. */
        if (!lwp->asleep && rounds->current == 0 && rounds->capture->threads.count > 1)
            return NULL;
        if (!may_stop(rounds, captured)) {
            ready_without_stop(rounds, captured);
            /* If the thread is running just now, the next round may stop it or find it asleep. */
            if (!lwp->asleep && rounds->capture->options.stop != STOP_NONE &&
                ++captured->attempts < MAX_ATTEMPTS)
                captured->stage = CAPTURE_PENDING;
            return NULL;
        }
        read_kernel_stack(rounds, captured);
        captured->sleep_length = wait_read_sleep_length(rounds->target, lwp);
        if (!rounds->first_stop_time)
            rounds->first_stop_time = clock_now();
        TRY(stop_request(rounds->tracer, rounds->target, lwp));
    }
    captured->read_method = READ_STOPPED;
    captured->stage = CAPTURE_READY;
    return NULL;
}

/* Waits for the requested stops. A thread that does not stop in time is read without a stop. */
static void await_stops(struct capture_rounds *rounds)
{
    int64_t start = clock_now(), deadline = start + rounds->timeout_left;
    int64_t state_d_deadline =
        rounds->capture->options.stop == STOP_ALL ? deadline : start + STATE_D_STOP_TIMEOUT;
    FOR_EACH (item, &rounds->capture->threads) {
        struct thread_capture *captured = *item;
        if (!is_at_stage(captured, CAPTURE_READY) || captured->read_method != READ_STOPPED)
            continue;
        stop_await(rounds->tracer, rounds->target, &captured->lwp, deadline, state_d_deadline);
        if (captured->lwp.stop_state == LWP_STOPPING && !captured->lwp.gone)
            ready_without_stop(rounds, captured);
    }
    rounds->timeout_left =
        (int64_t)max_u64((uint64_t)deadline, (uint64_t)clock_now()) - clock_now();
}

/* Unwinds the thread while it is still stopped or asleep, with all of its memory at hand. */
static void unwind_in_place(struct capture_rounds *rounds, struct thread_capture *captured)
{
    struct capture *capture = rounds->capture;
    struct unwind_input input = {.lwp = &captured->lwp,
                                 .stack = captured->stack,
                                 .in_place_until = clock_now() + capture->options.timeout};
    if (captured->lwp.seized && captured->lwp.stop_state == LWP_STOPPED)
        input.peek_word = stop_peek_word;
    if (capture->refresh_mappings)
        error_free(inferior_refresh(capture->inferior));
    captured->native = unwind(capture->inferior->unwinder, &input, capture->arena);
}

static void copy_thread(struct capture_rounds *rounds, struct thread_capture *captured)
{
    struct lwp *lwp = &captured->lwp;
    captured->stage = CAPTURE_COPIED;
    captured->native = (struct native_stack){0};
    if (captured->read_method == READ_RUNNING) {
        if (rounds->python)
            captured->python =
                python_read_running_stack(rounds->python, lwp->thread_pointer,
                                          rounds->capture->options.locals, rounds->capture->arena);
        return;
    }
    captured->stack = target_copy_stack(rounds->target, lwp->registers.value[arch.sp],
                                        lwp->thread_pointer, rounds->capture->arena);
    if (rounds->python)
        captured->python =
            python_read_stack(rounds->python, lwp->thread_pointer, rounds->capture->options.locals);
    if (rounds->capture->in_place)
        unwind_in_place(rounds, captured);
    else
        module_check_request(&rounds->capture->module_check, rounds->capture->inferior->modules,
                             lwp->registers.value[arch.pc], &captured->stack,
                             rounds->capture->arena);
}

/* What was read of a sleeping thread is valid only if the thread has not run since. */
static void retry_if_woken(struct capture_rounds *rounds, struct thread_capture *captured)
{
    if (captured->read_method == READ_ASLEEP && lwp_has_run(rounds->target, &captured->lwp)) {
        captured->attempts++;
        captured->stage = CAPTURE_PENDING;
    }
}

bool capture_holds_gil(const struct capture *capture, const struct thread_capture *captured)
{
    return address_list_has(&capture->gil_holders, captured->lwp.thread_pointer);
}

/* Updates the thread from this round's read of the interpreter. Earlier rounds read the
 * interpreter's thread states while other threads could change them, so a thread that they copied
 * is copied again if its innermost frame differs. In round 1 it is also copied again if round 0
 * could read none of its Python frames. */
static void check_python_state(struct capture_rounds *rounds, struct thread_capture *captured)
{
    if (is_at_stage(captured, CAPTURE_READY) && !captured->lwp.thread_pointer) {
        address_list thread_pointers = python_thread_pointers(rounds->python);
        lwp_match_pthread(rounds->target, &captured->lwp, &thread_pointers);
    }
    remote_addr thread_pointer = captured->lwp.thread_pointer;
    captured->holds_gil = capture_holds_gil(rounds->capture, captured);
    captured->awaits_gil = (captured->lwp.asleep || captured->lwp.stopped_asleep) &&
                           python_awaits_gil(rounds->python, &captured->lwp);
    if (captured->stage != CAPTURE_COPIED || captured->read_method == READ_RUNNING)
        return;
    bool stale =
        captured->python.fingerprint != python_fingerprint(rounds->python, thread_pointer) ||
        (captured->python.truncated && !captured->python.frames.count && rounds->current == 1);
    if (stale)
        captured->stage = CAPTURE_READY;
    if (stale || captured->holds_gil)
        retry_if_woken(rounds, captured);
}

static struct error *run_round(struct capture_rounds *rounds)
{
    thread_capture_list *threads = &rounds->capture->threads;
    FOR_EACH (captured, threads) {
        if (is_at_stage(*captured, CAPTURE_PENDING))
            TRY(prepare_thread(rounds, *captured));
    }
    await_stops(rounds);
    if (rounds->python) {
        python_begin_read(rounds->python, rounds->capture->arena);
        rounds->capture->gil_holders = python_gil_holders(rounds->python);
        FOR_EACH (captured, threads)
            check_python_state(rounds, *captured);
    }
    FOR_EACH (captured, threads) {
        if (is_at_stage(*captured, CAPTURE_READY)) {
            copy_thread(rounds, *captured);
            retry_if_woken(rounds, *captured);
        }
    }
    module_check_read(&rounds->capture->module_check, rounds->capture->inferior->modules);
    return NULL;
}

static bool any_pending(const struct capture *capture)
{
    FOR_EACH (captured, &capture->threads) {
        if (is_at_stage(*captured, CAPTURE_PENDING))
            return true;
    }
    return false;
}

/* Compares counts, as counting threads is much faster than listing them. The kernel still counts a
 * main thread that has exited. */
static bool knows_every_thread(struct capture_rounds *rounds)
{
    size_t known = 0;
    FOR_EACH (captured, &rounds->capture->threads) {
        const struct lwp *lwp = &(*captured)->lwp;
        if (!lwp->gone || lwp->tid == target_facts(rounds->target)->pid)
            known++;
    }
    return known == target_count_threads(rounds->target);
}

static struct error *run_rounds(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    bool list_complete = true;
    if (capture->all_threads)
        TRY(add_new_threads(rounds, &list_complete));
    if (rounds->python)
        python_prefetch(rounds->python);
    if (capture->all_threads && capture->options.stop == STOP_SAFE)
        check_syscalls_before_stops(rounds);
    /* With STOP_NONE, the running threads could start new ones for ever. */
    bool follow_new_threads = capture->all_threads && capture->options.stop != STOP_NONE;
    int64_t new_threads_deadline = INT64_MAX;
    for (; any_pending(capture) || (follow_new_threads && !list_complete); rounds->current++) {
        TRY(run_round(rounds));
        if (rounds->current == 1)
            new_threads_deadline =
                clock_now() +
                (int64_t)min_u64(NEW_THREADS_TIMEOUT, (uint64_t)capture->options.timeout);
        list_complete = !follow_new_threads || knows_every_thread(rounds);
        if (!list_complete && clock_now() < new_threads_deadline) {
            TRY(add_new_threads(rounds, &list_complete));
        } else if (!list_complete) {
            capture->threads_missing = true;
            follow_new_threads = false;
        }
    }
    return NULL;
}

struct error *capture_run(struct tracer *tracer, struct capture *capture)
{
    struct capture_rounds rounds = {
        .tracer = tracer,
        .capture = capture,
        .target = capture->inferior->target,
        .python = capture->inferior->python,
        .timeout_left = capture->options.timeout,
    };
    struct error *error = run_rounds(&rounds);
    /* Busy threads are released first, as only they lose time while they are stopped. */
    FOR_EACH (captured, &capture->threads) {
        if ((*captured)->was_running)
            stop_release(tracer, &(*captured)->lwp);
    }
    FOR_EACH (captured, &capture->threads) {
        stop_release(tracer, &(*captured)->lwp);
        capture->tracer_must_exit |= (*captured)->lwp.stop_state != LWP_NOT_HELD;
    }
    stop_finish(tracer);
    capture->pause = rounds.first_stop_time ? clock_now() - rounds.first_stop_time : 0;
    if (rounds.python)
        python_end_read(rounds.python);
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
