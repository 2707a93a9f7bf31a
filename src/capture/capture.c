/* Stops threads, copies their state and releases them.
 *
 * A capture goes in rounds. Round 0 copies the sleeping threads while the busy ones still run.
 * Round 1 stops the busy threads too, so the target's work halts only while those few are copied.
 * Further rounds capture threads that started meanwhile, and those that woke while they were being
 * read asleep. No thread is released until the last round is over, unless another is slow to stop.
 *
 * A process in which no thread runs needs no stop to be seen at one moment, and so no rounds. */
#include <stdlib.h>

#include "copy_thread.h"
#include "rounds.h"
#include "state_owners.h"

/* How long stopped threads are kept waiting while threads that keep starting are captured. */
#define NEW_THREADS_TIMEOUT (250 * MILLISECOND)
/* A dump spends at most this long on finding out how long its threads have slept. */
#define SLEEP_SURVEY_TIMEOUT (10 * MILLISECOND)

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
        lwp_read_state_and_processor(rounds->target, &candidate.lwp);
        captured = arena_reserve(capture->arena, sizeof(*captured));
        *LIST_PUSH(capture->arena, &capture->threads) = captured;
        *captured = candidate;
    }
    if (capture->threads.count > known)
        LIST_SORT(&capture->threads, compare_by_order);
    return NULL;
}

/* What was read of a sleeping thread is valid only if the thread has not run since. */
static void retry_if_woken(struct capture_rounds *rounds, struct thread_capture *captured)
{
    if (captured->read_method == READ_ASLEEP && lwp_was_scheduled(rounds->target, &captured->lwp)) {
        captured->attempts++;
        captured->stage = CAPTURE_PENDING;
    }
}

bool capture_holds_gil(const struct capture *capture, const struct thread_capture *captured)
{
    return !(captured->released && !captured->holds_gil) &&
           address_list_has(&capture->gil_holders, captured->lwp.thread_pointer);
}

/* Begins the round's read session of one interpreter. */
static void begin_python_read(struct capture *capture, struct interpreter *python)
{
    python_begin_read(python, capture->arena);
    FOR_EACH (item, &capture->threads) {
        struct thread_capture *captured = *item;
        if (is_at_stage(captured, CAPTURE_READY) && !captured->lwp.thread_pointer) {
            address_list thread_pointers = python_thread_pointers(python);
            lwp_match_pthread(capture->inferior->target, &captured->lwp, &thread_pointers);
        }
    }
    state_owners_assign(capture, python);
}

/* Updates the thread from this round's read of the interpreter. Earlier rounds read the
 * interpreter's thread states while other threads could change them, so a thread that they copied
 * is copied again if its innermost frame differs. In round 1 it is also copied again if round 0
 * could read none of its Python frames. */
static void check_python_state(struct capture_rounds *rounds, struct thread_capture *captured)
{
    if (captured->released)
        return;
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

/* Busy threads are released first, as only they lose time while they are stopped. */
static void release_threads(struct capture_rounds *rounds, bool all)
{
    for (int busy = 1; busy >= 0; busy--) {
        FOR_EACH (item, &rounds->capture->threads) {
            struct thread_capture *captured = *item;
            if (captured->was_running == busy && (all || captured->stage == CAPTURE_COPIED))
                stop_release(rounds->tracer, &captured->lwp);
        }
    }
    if (rounds->held_since)
        rounds->capture->pause += clock_now() - rounds->held_since;
    rounds->held_since = rounds->held_waiting = 0;
}

/* Lets the copied threads go while others are still awaited. Their copies are then final. */
static void release_early(struct capture_rounds *rounds)
{
    release_threads(rounds, false);
    FOR_EACH (captured, &rounds->capture->threads) {
        (*captured)->released = (*captured)->stage == CAPTURE_COPIED;
        rounds->gil_holder_released |= (*captured)->released && (*captured)->holds_gil;
    }
    rounds->any_released = true;
}

static void copy_ready_threads(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    thread_capture_list *threads = &capture->threads;
    for (struct interpreter **other = capture->inferior->other_pythons;
         *other && !capture->skips_python; other++)
        begin_python_read(capture, *other);
    if (rounds->python) {
        begin_python_read(capture, rounds->python);
        /* Only one thread may show as the GIL's holder, although the GIL has moved on. */
        if (!rounds->gil_holder_released)
            capture->gil_holders = python_gil_holders(rounds->python);
        FOR_EACH (captured, threads)
            check_python_state(rounds, *captured);
    }
    module_check_begin_round(capture->inferior->modules);
    FOR_EACH (captured, threads) {
        if (is_at_stage(*captured, CAPTURE_READY)) {
            (*captured)->read_later = rounds->any_released;
            copy_thread(capture, *captured);
            retry_if_woken(rounds, *captured);
        }
    }
    module_check_read(&capture->module_check, capture->inferior->modules);
}

static struct error *run_round(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    FOR_EACH (captured, &capture->threads) {
        if (is_at_stage(*captured, CAPTURE_PENDING))
            TRY(rounds_prepare_thread(rounds, *captured));
    }
    /* A timer takes as long to stop a thread as this takes. An interrupt is too quick. */
    if (rounds->python && rounds->policy.perf && !rounds->held_since &&
        any_at_stage(capture, CAPTURE_STOPPING))
        python_prefetch(rounds->python);
    TRY(rounds_await_stops(rounds));
    copy_ready_threads(rounds);
    if (any_at_stage(capture, CAPTURE_STOPPING))
        release_early(rounds);
    return NULL;
}

/* Whether a thread that is not held could start new threads for ever. */
static bool any_runs_freely(const struct capture_rounds *rounds)
{
    FOR_EACH (captured, &rounds->capture->threads) {
        if (is_at_stage(*captured, CAPTURE_COPIED) && (*captured)->read_method == READ_RUNNING)
            return true;
    }
    return rounds->any_released;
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

static bool any_unfinished(const struct capture *capture)
{
    return any_at_stage(capture, CAPTURE_PENDING) || any_at_stage(capture, CAPTURE_STOPPING);
}

static void survey_sleeps(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    struct scheduler_clocks clocks = {.arena = capture->arena};
    int64_t deadline = clock_now() + SLEEP_SURVEY_TIMEOUT;
    if (capture->options.stop == STOP_NONE || !target_has_procfs(rounds->target))
        return;
    FOR_EACH (item, &capture->threads) {
        struct thread_capture *captured = *item;
        if (captured->lwp.state == 'S' && clock_now() < deadline)
            captured->slept =
                scheduler_clocks_since(&clocks, lwp_read_last_run(rounds->target, &captured->lwp));
    }
}

/* Reads every thread where it sleeps. The counts of their runs are all read before any thread is
 * copied, and each is checked after its copy. If none has changed, the copies are of one moment. */
static bool copy_all_asleep(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    FOR_EACH (captured, &capture->threads) {
        rounds_ready_without_stop(rounds, *captured);
        if ((*captured)->read_method != READ_ASLEEP)
            return false;
    }
    copy_ready_threads(rounds);
    return !any_unfinished(capture) && knows_every_thread(rounds);
}

/* Returns whether the process was idle, and is captured. */
static bool capture_if_idle(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    if (!stop_policy_seems_idle(capture))
        return false;
    if (copy_all_asleep(rounds)) {
        stop_policy_survey_idle(capture);
        return true;
    }
    capture->module_check = (struct module_check){0};
    FOR_EACH (item, &capture->threads) {
        struct thread_capture *captured = *item;
        *captured = (struct thread_capture){.lwp.tid = captured->lwp.tid, .order = captured->order};
        lwp_read_state_and_processor(rounds->target, &captured->lwp);
    }
    return false;
}

static struct error *run_rounds(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    bool list_complete = true;
    if (capture->all_threads) {
        TRY(add_new_threads(rounds, &list_complete));
        if (capture_if_idle(rounds))
            return NULL;
        survey_sleeps(rounds);
    }
    long_calls_sample(capture);
    stop_policy_survey(&rounds->policy, capture);
    if (rounds->python && !rounds->policy.perf)
        python_prefetch(rounds->python);
    bool follow_new_threads = capture->all_threads && capture->options.stop != STOP_NONE;
    int64_t new_threads_deadline = INT64_MAX;
    for (; any_unfinished(capture) || (follow_new_threads && !list_complete); rounds->current++) {
        TRY(run_round(rounds));
        if (rounds->current == 1)
            new_threads_deadline =
                clock_now() + min_i64(NEW_THREADS_TIMEOUT, capture->options.timeout);
        list_complete = !follow_new_threads || knows_every_thread(rounds);
        if (!list_complete && clock_now() < new_threads_deadline) {
            TRY(add_new_threads(rounds, &list_complete));
            follow_new_threads = !any_runs_freely(rounds);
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
        .python = capture->skips_python ? NULL : capture->inferior->python,
        .timeout_left = capture->options.timeout,
    };
    capture->pause = 0;
    struct error *error = run_rounds(&rounds);
    if (error)
        stop_history_disarm(capture->inferior->stop_history);
    release_threads(&rounds, true);
    FOR_EACH (captured, &capture->threads) {
        capture->tracer_must_exit |= (*captured)->lwp.stop_state != LWP_NOT_HELD;
        if (!error && target_has_procfs(rounds.target))
            stop_check_group_stop(tracer, &(*captured)->lwp);
        if (capture->is_tick && thread_capture_missed_burst(*captured))
            stop_history_of(capture->inferior->stop_history, (*captured)->lwp.tid)->burst_missed =
                true;
    }
    stop_finish(tracer);
    stop_policy_finish(&rounds.policy);
    if (rounds.python)
        python_end_read(rounds.python);
    for (struct interpreter **other = capture->inferior->other_pythons; *other; other++)
        python_end_read(*other);
    return error;
}

static struct error *capture_work(struct tracer *tracer, void *context)
{
    return capture_run(tracer, context);
}

struct error *capture_run_in_new_tracer(struct capture *capture)
{
    struct error *error =
        tracer_run(capture->inferior->pid, capture->options.timeout + TRACER_EXTRA_TIME,
                   capture_work, capture);
    /* The descriptors of a tracer that was killed stay open. */
    if (error)
        stop_history_disarm(capture->inferior->stop_history);
    return error;
}

const char *capture_explain_hidden_calls(const struct capture *capture, struct arena *arena)
{
    FOR_EACH (captured, &capture->threads) {
        if (lwp_sleeps_in_hidden_call(&(*captured)->lwp) &&
            !thread_capture_has_registers(*captured))
            return arena_printf(
                arena,
                "/proc does not show which calls the threads of process %d sleep in, as under "
                "gVisor, so their native frames and waits are unknown; --stop all reads those, but "
                "cuts short a write that is blocked",
                capture->inferior->pid);
    }
    return NULL;
}
