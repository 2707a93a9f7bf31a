/* The methods of stopping a thread. See stop_attempt.h.
 *
 * A perf event that fires only in user mode sends the thread a signal that it would ignore. The
 * thread is traced, so it stops for that signal before it can enter a system call, and the signal
 * is then dropped. If the tracer dies first, the thread ignores the signal.
 *
 * The thread must neither handle nor block that signal. /proc shows its signal mask, but a call
 * such as sigtimedwait replaces the mask while it sleeps. So *probes* come first, in which a
 * timer only shows the thread in user mode. A mask that is read between two probes, with no sleep
 * between them, is the thread's own. A probe also saves attaching to a thread that stays in the
 * kernel. */
#include "stop_attempt.h"

/* A thread that uses this much CPU time without a timer finding it in user mode is in a long call.
 * A dump can afford to wait longer for the end of that call. */
#define TICK_KERNEL_TIME (300 * MICROSECOND)
#define DUMP_KERNEL_TIME (2 * MILLISECOND)
/* The scheduler lets a thread run for far longer than YIELD_INTERVAL, unless it yields. One that
 * yields all the time is in no long call, but is so rarely in user mode that it gets more time. */
#define YIELD_INTERVAL (50 * MICROSECOND)
#define YIELDING_KERNEL_TIME (40 * MILLISECOND)
/* How long a breakpoint waits for the thread to return from a call, before a timer takes over. */
#define RETURN_TIMEOUT MILLISECOND
/* A thread cannot stop in state D, but that is often a page fault which ends within this time. */
#define STATE_D_TIMEOUT (5 * MILLISECOND)
/* /proc is read at these intervals, to see what keeps a thread from stopping. */
#define MIN_CHECK_INTERVAL (150 * MICROSECOND)
#define MAX_CHECK_INTERVAL MILLISECOND
/* For how long a probe, and a failure to open a perf event, are taken to hold. */
#define PROBE_LIFETIME SECOND
#define PERF_RETRY_DELAY (100 * MILLISECOND)
#define PROBES_NEEDED 2
/* A thread that blocks the signal now and then could come to take it, so it is left alone for a
 * while. After each late stop, that time grows by this factor. */
#define BLOCKED_DELAY SECOND
#define LATE_STOP_FACTOR 8
#define MAX_LATE_STOP_DELAY (60 * MINUTE)
/* The C library lets no program block this signal. */
#define LIBC_PRIVATE_SIGNAL 33

/* The attempt on one thread, during one call from outside. */
struct attempt_context {
    struct tracer *tracer;
    struct capture *capture;
    struct target *target;
    struct lwp *lwp;
    struct thread_history *thread;
    struct stop_attempt *attempt;
    enum attempt_result result;
};

static struct attempt_context context_of(struct tracer *tracer, struct capture *capture,
                                         struct lwp *lwp)
{
    struct thread_history *thread = stop_history_of(capture->inferior->stop_history, lwp->tid);
    return (struct attempt_context){.tracer = tracer,
                                    .capture = capture,
                                    .target = capture->inferior->target,
                                    .lwp = lwp,
                                    .thread = thread,
                                    .attempt = &thread->attempt};
}

static void enter_phase(struct stop_attempt *attempt, enum attempt_phase phase)
{
    attempt->phase = phase;
    attempt->phase_start = clock_now();
    attempt->next_check = attempt->phase_start +
                          (phase == PHASE_INTERRUPTED ? MAX_CHECK_INTERVAL : MIN_CHECK_INTERVAL);
    attempt->cpu_time = -1;
}

/* Makes the policy choose a method that needs no perf event. */
static void fail_without_perf(struct attempt_context *context, int64_t retry_delay)
{
    context->thread->no_perf_until = clock_now() + retry_delay;
    context->attempt->phase = PHASE_FAILED;
}

/* Reads the thread's signal masks, and chooses a signal that it would ignore. If there is none, the
 * attempt has failed. */
static bool choose_signal(struct attempt_context *context)
{
    static const int ignored_by_default[] = {SIGURG, SIGWINCH, SIGCHLD};
    struct thread_history *thread = context->thread;
    struct lwp_signals signals = {0};
    lwp_read_signals(context->target, thread->tid, &signals);
    uint64_t candidates = 0;
    for (size_t i = 0; i < COUNT_OF(ignored_by_default); i++)
        candidates |= procfs_signal_bit(ignored_by_default[i]);
    /* A signal that is blocked on its own is one that the program uses. All signals are often
     * blocked for a moment, which is harmless if the C library does it, as to start a thread. */
    bool blocks_all = !((candidates | procfs_signal_bit(SIGSEGV)) & ~signals.blocked);
    bool by_libc = signals.blocked & procfs_signal_bit(LIBC_PRIVATE_SIGNAL);
    if (!blocks_all)
        thread->unusable_signals |= signals.blocked;
    uint64_t unusable = signals.blocked | signals.caught | thread->unusable_signals;
    context->attempt->sleeps = signals.sleeps;
    context->attempt->preemptions = signals.preemptions;
    for (size_t i = 0; signals.reachable && i < COUNT_OF(ignored_by_default); i++) {
        context->attempt->signal = ignored_by_default[i];
        if (!(unusable & procfs_signal_bit(ignored_by_default[i])))
            return true;
    }
    thread->mask_checked = 0;
    fail_without_perf(context, blocks_all && !by_libc ? BLOCKED_DELAY : MIN_CHECK_INTERVAL);
    return false;
}

/* Attaches to the thread, with a breakpoint that stops it at `address`. */
static struct error *arm_breakpoint(struct attempt_context *context, remote_addr address)
{
    int *fd = &context->thread->breakpoint_fds[0];
    *fd = hw_breakpoint_open_disabled(context->lwp->tid, address);
    if (*fd < 0 || !perf_send_signal(*fd, context->lwp->tid, context->attempt->signal)) {
        fd_close(fd);
        return NULL;
    }
    TRY(stop_attach(context->tracer, context->target, context->lwp, *fd));
    if (!hw_breakpoint_enable(*fd))
        fd_close(fd);
    return NULL;
}

/* Attaches to the thread, with a timer that stops it. */
static struct error *arm_timer(struct attempt_context *context)
{
    struct perf_timer *timer = &context->thread->user_timer;
    if (perf_timer_open(timer, PERF_TIMER_USER_MODE, context->lwp->tid)) {
        TRY(stop_attach(context->tracer, context->target, context->lwp, timer->fd));
        enter_phase(context->attempt, PHASE_AWAIT_TIMER);
        if (perf_timer_start(timer, context->lwp->tid, context->attempt->signal))
            return NULL;
    }
    fail_without_perf(context, PERF_RETRY_DELAY);
    return NULL;
}

/* Starts a timer that only signals the tracer, for PHASE_LOCATING or PHASE_PROBING. */
static void start_observing(struct attempt_context *context, enum attempt_phase phase)
{
    bool locating = phase == PHASE_LOCATING;
    struct perf_timer *timer =
        locating ? &context->thread->any_timer : &context->thread->user_timer;
    enter_phase(context->attempt, phase);
    if (!perf_timer_open(timer, locating ? PERF_TIMER_ANY_MODE : PERF_TIMER_USER_MODE,
                         context->lwp->tid) ||
        !perf_timer_start(timer, context->lwp->tid, 0))
        fail_without_perf(context, PERF_RETRY_DELAY);
}

static bool mask_is_checked(const struct thread_history *thread)
{
    return thread->mask_checked && clock_now() - thread->mask_checked < PROBE_LIFETIME;
}

void stop_attempt_learn_mask(struct capture *capture, struct lwp *lwp)
{
    struct attempt_context context = context_of(NULL, capture, lwp);
    if (context.thread->burst_missed && !mask_is_checked(context.thread) &&
        !syscall_replaces_mask(lwp->syscall, lwp->arguments) && choose_signal(&context) &&
        !lwp_has_run(context.target, lwp))
        context.thread->mask_checked = clock_now();
}

static struct error *begin_on_running(struct attempt_context *context, enum stop_method method)
{
    struct thread_history *thread = context->thread;
    if (!choose_signal(context))
        return NULL;
    context->attempt->thread_is_fragile = stop_risk_has_fragile_calls(&thread->risk, clock_now());
    if (method == METHOD_RETURN_OR_TIMER)
        start_observing(context, PHASE_LOCATING);
    else if (!mask_is_checked(thread) || context->attempt->thread_is_fragile)
        start_observing(context, PHASE_PROBING);
    else
        return arm_timer(context);
    return NULL;
}

static struct error *begin_on_sleeper(struct attempt_context *context, bool guarded)
{
    struct lwp *lwp = context->lwp;
    int *guard_fd = &context->thread->breakpoint_fds[0];
    if (guarded && !choose_signal(context))
        return NULL;
    TRY(guarded ? arm_breakpoint(context, lwp->registers.value[arch.pc])
                : stop_attach(context->tracer, context->target, lwp, -1));
    if (guarded && *guard_fd < 0) {
        fail_without_perf(context, PERF_RETRY_DELAY);
        return NULL;
    }
    struct lwp now = {.tid = lwp->tid};
    lwp_read_sleep(context->target, &now);
    if (now.asleep && now.syscall == lwp->syscall && now.arguments[0] == lwp->arguments[0] &&
        now.registers.value[arch.pc] == lwp->registers.value[arch.pc]) {
        stop_interrupt(context->tracer, lwp);
        /* The thread can no longer get to user mode without stopping. */
        fd_close(guard_fd);
        enter_phase(context->attempt, PHASE_INTERRUPTED);
        return NULL;
    }
    lwp->asleep = false;
    if (guarded && !now.asleep)
        enter_phase(context->attempt, PHASE_AWAIT_RETURN);
    return NULL;
}

struct error *stop_attempt_begin(struct tracer *tracer, struct capture *capture, struct lwp *lwp,
                                 enum stop_method method)
{
    struct attempt_context context = context_of(tracer, capture, lwp);
    *context.attempt = (struct stop_attempt){.phase = PHASE_FAILED, .last_poll = clock_now()};
    if (method == METHOD_TIMER || method == METHOD_RETURN_OR_TIMER)
        return begin_on_running(&context, method);
    if (method != METHOD_INTERRUPT)
        return begin_on_sleeper(&context, method == METHOD_GUARDED_SLEEPER);
    enter_phase(context.attempt, PHASE_INTERRUPTED);
    return stop_request(tracer, context.target, lwp);
}

/* The thread has run on since the policy chose to stop it. If it has started a child meanwhile, the
 * attempt fails, so that the policy judges it again. */
static bool fail_for_new_child(struct attempt_context *context)
{
    struct thread_history *thread = context->thread;
    if (!thread->must_be_childless || !lwp_has_children(context->target, thread->tid))
        return false;
    thread->had_children = true;
    context->attempt->phase = PHASE_FAILED;
    return true;
}

/* Goes on after a timer has found the thread in user mode. */
static struct error *finish_probe(struct attempt_context *context)
{
    struct stop_attempt *attempt = context->attempt;
    uint64_t sleeps_before = attempt->sleeps;
    if (!mask_is_checked(context->thread)) {
        if (!choose_signal(context))
            return NULL;
        attempt->quiet_probes = attempt->sleeps == sleeps_before ? attempt->quiet_probes + 1 : 0;
        if (attempt->quiet_probes < PROBES_NEEDED) {
            start_observing(context, PHASE_PROBING);
            return NULL;
        }
        context->thread->mask_checked = clock_now();
    }
    return fail_for_new_child(context) ? NULL : arm_timer(context);
}

/* Goes on after a timer has found the thread in any mode. A thread that is in a call which a signal
 * would cut short is not attached to, as even an ignored signal reaches a traced thread. */
static struct error *finish_locating(struct attempt_context *context)
{
    struct thread_history *thread = context->thread;
    perf_timer_stop(&thread->any_timer);
    struct perf_sample sample = perf_timer_sample(&thread->any_timer);
    thread->call_misses = sample.in_syscall ? 0 : thread->call_misses + 1;
    if (sample.in_syscall && context->attempt->thread_is_fragile) {
        context->result = ATTEMPT_GAVE_UP;
        return NULL;
    }
    if (!mask_is_checked(thread)) {
        start_observing(context, PHASE_PROBING);
        return NULL;
    }
    if (fail_for_new_child(context))
        return NULL;
    if (sample.in_syscall)
        TRY(arm_breakpoint(context, sample.registers.value[arch.pc]));
    if (thread->breakpoint_fds[0] < 0)
        return arm_timer(context);
    enter_phase(context->attempt, PHASE_AWAIT_RETURN);
    return NULL;
}

/* Whether the thread has spent `cpu_time` in a loop around sched_yield, as MPI's ranks do while
 * they wait on a shared processor. */
static bool keeps_yielding(struct attempt_context *context, int64_t cpu_time)
{
    const struct stop_attempt *attempt = context->attempt;
    struct lwp_signals now;
    return !attempt->thread_is_fragile &&
           lwp_read_signals(context->target, context->lwp->tid, &now) &&
           now.sleeps == attempt->sleeps &&
           (int64_t)(now.preemptions - attempt->preemptions) >= cpu_time / YIELD_INTERVAL;
}

/* Whether the thread has used so much CPU time since the phase's first check that it must be in a
 * long call. A thread that waits for a processor uses none. */
static bool stays_in_kernel(struct attempt_context *context)
{
    struct stop_attempt *attempt = context->attempt;
    if (attempt->phase != PHASE_PROBING && attempt->phase != PHASE_AWAIT_TIMER)
        return false;
    int64_t cpu_time = perf_timer_cpu_time(&context->thread->user_timer);
    if (attempt->cpu_time < 0)
        attempt->cpu_time = cpu_time;
    int64_t used = cpu_time - attempt->cpu_time;
    if (context->capture->is_tick)
        return used >= TICK_KERNEL_TIME;
    if (used < DUMP_KERNEL_TIME)
        return false;
    /* With full access, a perf sample gives the native frames of a thread that is not stopped. */
    return perf_access() == PERF_ACCESS_KERNEL || used >= YIELDING_KERNEL_TIME ||
           !keeps_yielding(context, used);
}

/* Finds out why the thread has not stopped yet, and whether to go on waiting. */
static struct error *check_thread(struct attempt_context *context)
{
    struct stop_attempt *attempt = context->attempt;
    struct lwp *lwp = context->lwp;
    int64_t waited = clock_now() - attempt->phase_start;
    attempt->next_check =
        clock_now() + min_i64(MIN_CHECK_INTERVAL + waited / 4, MAX_CHECK_INTERVAL);
    if (attempt->phase == PHASE_INTERRUPTED) {
        bool stuck = stop_check_state(context->target, lwp) == 'D' && waited >= STATE_D_TIMEOUT;
        if (stuck && context->capture->options.stop != STOP_ALL)
            context->result = ATTEMPT_GAVE_UP;
        return NULL;
    }
    struct lwp now = {.tid = lwp->tid};
    lwp_read_sleep(context->target, &now);
    if (now.gone) {
        stop_check_state(context->target, lwp);
    } else if (!lwp_is_running(&now)) {
        /* A stop that has just come looks like a sleep. */
        if (!stop_poll(context->tracer, context->target, lwp))
            context->result = ATTEMPT_RETRY;
    } else if (stays_in_kernel(context)) {
        context->result = ATTEMPT_GAVE_UP;
    } else if (attempt->phase == PHASE_AWAIT_RETURN && waited >= RETURN_TIMEOUT) {
        fd_close(&context->thread->breakpoint_fds[0]);
        if (mask_is_checked(context->thread))
            return arm_timer(context);
        context->result = ATTEMPT_RETRY;
    }
    return NULL;
}

/* A signal that was sent, did not stop the thread and is not pending was taken by the program,
 * which must have blocked it since its mask was read. That signal is not used again. */
static void check_signal_was_not_taken(struct attempt_context *context)
{
    struct thread_history *thread = context->thread;
    struct lwp_signals signals;
    uint64_t bit = procfs_signal_bit(context->attempt->signal);
    perf_timer_stop(&thread->user_timer);
    if (!perf_timer_fired(&thread->user_timer) ||
        !lwp_read_signals(context->target, thread->tid, &signals) ||
        stop_poll(context->tracer, context->target, context->lwp))
        return;
    thread->mask_checked = 0;
    if (!(signals.pending & bit))
        thread->unusable_signals |= bit;
}

/* A stop is *late* if the thread ran on after the timer's first signal, which it must have blocked
 * since its mask was read. */
static void check_stop_was_not_late(struct attempt_context *context)
{
    struct thread_history *thread = context->thread;
    if (!perf_timer_saw_progress(&thread->user_timer))
        return;
    thread->late_stop_delay =
        min_i64(thread->late_stop_delay * LATE_STOP_FACTOR ?: BLOCKED_DELAY, MAX_LATE_STOP_DELAY);
    thread->no_perf_until = clock_now() + thread->late_stop_delay;
}

static struct error *advance(struct attempt_context *context, int64_t deadline)
{
    struct stop_attempt *attempt = context->attempt;
    struct thread_history *thread = context->thread;
    bool attached = attempt->phase >= PHASE_AWAIT_RETURN;
    if (attempt->phase == PHASE_FAILED || (attached && context->lwp->stop_state == LWP_NOT_HELD))
        context->result = ATTEMPT_RETRY;
    else if (clock_now() >= deadline)
        context->result = ATTEMPT_GAVE_UP;
    else if (attempt->phase == PHASE_LOCATING && perf_timer_fired(&thread->any_timer))
        return finish_locating(context);
    else if (attempt->phase == PHASE_PROBING && perf_timer_fired(&thread->user_timer))
        return finish_probe(context);
    else if (clock_now() >= attempt->next_check)
        return check_thread(context);
    return NULL;
}

struct error *stop_attempt_poll(struct tracer *tracer, struct capture *capture, struct lwp *lwp,
                                int64_t deadline, struct attempt_status *status)
{
    struct attempt_context context = context_of(tracer, capture, lwp);
    struct stop_attempt *attempt = context.attempt;
    int64_t start = clock_now();
    bool saved = target_saved_thread(context.target, lwp->tid);
    if (!saved && !lwp->gone && !stop_poll(tracer, context.target, lwp)) {
        attempt->last_poll = start;
        TRY(advance(&context, deadline));
        if (context.result != ATTEMPT_WAITING && attempt->phase == PHASE_AWAIT_TIMER)
            check_signal_was_not_taken(&context);
    }
    if (lwp->gone)
        context.result = ATTEMPT_GAVE_UP;
    else if (saved || lwp->stop_state == LWP_STOPPED)
        context.result = ATTEMPT_STOPPED;
    if (context.result != ATTEMPT_WAITING && attempt->phase == PHASE_AWAIT_TIMER)
        check_stop_was_not_late(&context);
    context.thread->stops += context.result == ATTEMPT_STOPPED;
    *status = (struct attempt_status){.result = context.result, .time = attempt->last_poll};
    if (context.result != ATTEMPT_WAITING)
        thread_history_disarm(context.thread);
    else
        status->time = attempt->phase == PHASE_FAILED ? 0 : attempt->next_check;
    return NULL;
}
