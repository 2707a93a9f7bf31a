/* Gets the threads of a round ready to be copied. stop_policy.c decides how each thread may be
 * stopped, and stop_attempt.c does it. What a stop would change is read before the stop. */
#include "rounds.h"

/* How long, in all, threads may be held while others are awaited. Each thread of the capture adds
 * to that, as they need a processor one after the other to reach their stops. */
#define DUMP_HOLD_LIMIT (10 * MILLISECOND)
#define TICK_HOLD_LIMIT (2 * MILLISECOND)
#define HOLD_LIMIT_PER_THREAD (50 * MICROSECOND)
/* How long to busy-wait for a stop. A thread that runs on another CPU stops sooner than the tracer
 * would wake from a sleep. */
#define SPIN_TIME (200 * MICROSECOND)
/* A stop may erase the age of a shorter wait than this. */
#define MIN_KEPT_AGE (500 * MILLISECOND)

/* This must come before the thread is stopped, or the kernel stack would show only our stop. */
static void read_kernel_stack(struct capture_rounds *rounds, struct thread_capture *captured)
{
    struct capture *capture = rounds->capture;
    captured->kernel_stack.count = 0;
    if (capture->options.kernel && captured->lwp.asleep && !capture->kernel_hidden)
        capture->kernel_hidden = !lwp_read_kernel_stack(rounds->target, captured->lwp.tid,
                                                        &captured->kernel_stack, capture->arena);
}

void rounds_ready_without_stop(struct capture_rounds *rounds, struct thread_capture *captured)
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

struct error *rounds_prepare_thread(struct capture_rounds *rounds, struct thread_capture *captured)
{
    struct lwp *lwp = &captured->lwp;
    /* A thread that was left attached can have stopped since, as for a signal. */
    if (stop_poll(rounds->tracer, rounds->target, lwp)) {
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
        rounds_ready_without_stop(rounds, captured);
        return NULL;
    }
    captured->was_running |= lwp_is_running(lwp);
    /* A busy thread keeps running until round 1, unless there is no other to copy first. */
    if (lwp_is_running(lwp) && rounds->current == 0 && rounds->capture->threads.count > 1)
        return NULL;
    enum stop_method method = stop_policy_choose(&rounds->policy, captured);
    if (method == METHOD_NONE) {
        rounds_ready_without_stop(rounds, captured);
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
        return rounds_prepare_thread(rounds, captured);
    } else if (!captured->lwp.gone) {
        rounds_ready_without_stop(rounds, captured);
    }
    return NULL;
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

struct error *rounds_await_stops(struct capture_rounds *rounds)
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
