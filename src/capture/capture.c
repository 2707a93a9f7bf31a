/* Stops threads, copies their state and releases them. stop_policy.c decides how each thread may be
 * stopped, and stop_attempt.c does it.
 *
 * A capture goes in rounds. Round 0 copies the sleeping threads while the busy ones still run.
 * Round 1 stops the busy threads too, so the target's work halts only while those few are copied.
 * Further rounds capture threads that started meanwhile, and those that woke while they were being
 * read asleep. No thread is released until the last round is over, unless another is slow to stop.
 *
 * A process in which no thread runs needs no stop to be seen at one moment, and so no rounds.
 *
 * The order of the steps matters: what a stop would change is read before the stop. */
#include <stdlib.h>

#include "copy_thread.h"
#include "state_owners.h"
#include "stop_attempt.h"

/* How long stopped threads are kept waiting while threads that keep starting are captured. */
#define NEW_THREADS_TIMEOUT (250 * MILLISECOND)
/* How long, in all, threads may be held while others are awaited. Each thread of the capture adds
 * to that, as they need a processor one after the other to reach their stops. */
#define DUMP_HOLD_LIMIT (10 * MILLISECOND)
#define TICK_HOLD_LIMIT (2 * MILLISECOND)
#define HOLD_LIMIT_PER_THREAD (50 * MICROSECOND)
/* How long to busy-wait for a stop. A thread that runs on another CPU stops sooner than the tracer
 * would wake from a sleep. */
#define SPIN_TIME (200 * MICROSECOND)
/* A dump spends at most this long on finding out how long its threads have slept. A stop may erase
 * the age of a shorter wait than MIN_KEPT_AGE. */
#define SLEEP_SURVEY_TIMEOUT (10 * MILLISECOND)
#define MIN_KEPT_AGE (500 * MILLISECOND)

/* The state of one call of capture_run. */
struct capture_rounds {
    struct tracer *tracer;
    struct capture *capture;
    struct target *target;
    struct interpreter *python;
    struct stop_policy policy;
    int current;          /* the number of the round, from 0 */
    int64_t timeout_left; /* how much longer, in all, the rounds may wait for stops */
    int64_t held_since;   /* when the first of the threads now held stopped, or 0 */
    int64_t held_waiting; /* how much of the time since then was spent waiting for stops */
    /* Some threads were released early; one of them held the GIL. */
    bool any_released, gil_holder_released;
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
        lwp_read_state_and_processor(rounds->target, &candidate.lwp);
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
    if (captured->lwp.asleep && rounds->policy.perf)
        stop_attempt_learn_mask(rounds->capture, &captured->lwp);
    captured->read_method = captured->lwp.asleep && captured->attempts < MAX_CAPTURE_ATTEMPTS
                                ? READ_ASLEEP
                                : READ_RUNNING;
    captured->stage = CAPTURE_READY;
}

static void note_stop(struct capture_rounds *rounds, struct thread_capture *captured, int64_t time)
{
    captured->read_method = READ_STOPPED;
    captured->stopped_at = time;
    captured->stage = CAPTURE_READY;
    rounds->held_since = min_i64(rounds->held_since ?: time, time);
    stop_policy_check_harm(&rounds->policy, &captured->lwp);
}

/* Chooses how the thread is read, and begins to stop it if that is the choice. */
static struct error *prepare_thread(struct capture_rounds *rounds, struct thread_capture *captured)
{
    struct lwp *lwp = &captured->lwp;
    /* A thread that was left attached can have stopped since, as for a signal. */
    if (stop_poll(rounds->tracer, lwp)) {
        note_stop(rounds, captured, clock_now());
        return NULL;
    }
    captured->stage = CAPTURE_PENDING;
    lwp_read_sleep(rounds->target, lwp);
    if (lwp->asleep && (!lwp->state || lwp->state == 'R'))
        lwp_read_state(rounds->target, lwp);
    if (lwp->gone)
        return NULL;
    if (captured->is_bursty && captured->attempts && !captured->was_running) {
        ready_without_stop(rounds, captured);
        return NULL;
    }
    captured->was_running |= lwp_is_running(lwp);
    /* A busy thread keeps running until round 1, unless there is no other to copy first. */
    if (lwp_is_running(lwp) && rounds->current == 0 && rounds->capture->threads.count > 1)
        return NULL;
    enum stop_method method = stop_policy_choose(&rounds->policy, captured);
    if (method == METHOD_NONE) {
        ready_without_stop(rounds, captured);
        return NULL;
    }
    read_kernel_stack(rounds, captured);
    captured->sleep_length = wait_read_sleep_length(rounds->target, lwp);
    bool age_is_unknown = rounds->capture->needs_registers && !rounds->capture->is_tick;
    if (lwp->asleep && (captured->slept >= MIN_KEPT_AGE || age_is_unknown))
        captured->last_run = lwp_read_last_run(rounds->target, lwp);
    captured->stage = CAPTURE_STOPPING;
    return stop_attempt_begin(rounds->tracer, rounds->capture, lwp, method);
}

/* Takes the thread's attempt a step further. Lowers `*next_check` to the time by which that must be
 * done again, if the thread is still awaited. */
static struct error *advance_attempt(struct capture_rounds *rounds, struct thread_capture *captured,
                                     int64_t deadline, int64_t *next_check)
{
    struct attempt_status status;
    TRY(stop_attempt_poll(rounds->tracer, rounds->capture, &captured->lwp, deadline, &status));
    if (status.result == ATTEMPT_STOPPED) {
        note_stop(rounds, captured, status.time);
    } else if (status.result == ATTEMPT_WAITING) {
        *next_check = min_i64(*next_check, status.time);
    } else if (status.result == ATTEMPT_RETRY && ++captured->attempts < MAX_CAPTURE_ATTEMPTS) {
        *next_check = 0;
        return prepare_thread(rounds, captured);
    } else if (!captured->lwp.gone) {
        ready_without_stop(rounds, captured);
    }
    return NULL;
}

static bool any_at_stage(const struct capture *capture, unsigned stage)
{
    FOR_EACH (captured, &capture->threads) {
        if (is_at_stage(*captured, stage))
            return true;
    }
    return false;
}

static int64_t hold_limit(const struct capture *capture)
{
    return (capture->is_tick ? TICK_HOLD_LIMIT : DUMP_HOLD_LIMIT) +
           (int64_t)capture->threads.count * HOLD_LIMIT_PER_THREAD;
}

/* Whether running threads are awaited, and none of them needs the tracer's processor. */
static bool should_spin(struct capture_rounds *rounds)
{
    bool any_running = false;
    FOR_EACH (captured, &rounds->capture->threads) {
        if (!is_at_stage(*captured, CAPTURE_STOPPING) || (*captured)->lwp.asleep)
            continue;
        if (stop_policy_shares_processor(&rounds->policy, &(*captured)->lwp))
            return false;
        any_running = true;
    }
    return any_running;
}

/* Waits until no attempt is under way, or until the threads that are held have waited too long. */
static struct error *await_stops(struct capture_rounds *rounds)
{
    struct capture *capture = rounds->capture;
    int64_t start = clock_now(), deadline = start + rounds->timeout_left;
    int64_t spin_until = should_spin(rounds) ? start + SPIN_TIME : 0;
    for (int64_t before = start;;) {
        int64_t next_check = deadline;
        bool was_holding = rounds->held_since;
        FOR_EACH (captured, &capture->threads) {
            if (is_at_stage(*captured, CAPTURE_STOPPING))
                TRY(advance_attempt(rounds, *captured, deadline, &next_check));
        }
        int64_t now = clock_now();
        if (was_holding)
            rounds->held_waiting += now - before;
        before = now;
        rounds->timeout_left = now < deadline ? deadline - now : 0;
        if (!any_at_stage(capture, CAPTURE_STOPPING) || rounds->held_waiting >= hold_limit(capture))
            return NULL;
        if (rounds->held_since)
            next_check = min_i64(next_check, now + hold_limit(capture) - rounds->held_waiting);
        if (now >= spin_until && next_check > now)
            stop_sleep(rounds->tracer, next_check - now);
    }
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
            TRY(prepare_thread(rounds, *captured));
    }
    /* A timer takes as long to stop a thread as this takes. An interrupt is too quick. */
    if (rounds->python && rounds->policy.perf && !rounds->held_since &&
        any_at_stage(capture, CAPTURE_STOPPING))
        python_prefetch(rounds->python);
    TRY(await_stops(rounds));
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
        ready_without_stop(rounds, *captured);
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
