/* The rules of --stop safe. A signal, and so a stop, can cut a system call short. A thread is
 * therefore stopped only where it is in no call, or in one that restarts unnoticed. Perf events
 * make sure of that. Without them, the thread's recent behaviour must make it very likely. */
#include "stop_policy.h"

#include <sched.h>
#include <string.h>

#include "harm_log.h"

/* A thread's totals are not read more often than this. With perf events they matter less. */
#define OBSERVE_INTERVAL (5 * MILLISECOND)
#define OBSERVE_INTERVAL_WITH_PERF (25 * MILLISECOND)
/* How often, and how far apart, a dump first looks at a running thread. */
#define SURVEY_PASSES 6
#define SURVEY_INTERVAL (200 * MICROSECOND)
/* Without perf events, a dump then goes on for this long to observe threads of unknown risk. */
#define SLOW_SURVEY_TIME (300 * MILLISECOND)
/* A timer stops a thread in user mode, so it hides the time in the kernel from a profile. From the
 * first of these shares of system time, that is worth correcting. From the second, Python frames
 * from the right moment are better than a whole stack from a biased one. */
#define NOTABLE_SYSTEM_PERCENT 5
#define LARGE_SYSTEM_PERCENT 20
/* System time can also come from page faults, or from the timers themselves. A thread that should
 * by now have been found in a call this often, and never was, is looked at only now and then. */
#define EXPECTED_CALL_HITS 8
#define RARE_LOCATE_INTERVAL 16
/* For how long the sight of one thread in a fragile call counts against the other threads. */
#define FRAGILE_SLEEP_MEMORY (10 * SECOND)
/* A process that has used this much CPU time without reaping a child is not starting one after
 * another. A dump waits at most the second time to see that. */
#define CHILDLESS_CPU_TIME (20 * MILLISECOND)
#define CHILD_SURVEY_TIME (100 * MILLISECOND)

/* A few sleeping threads are stopped as quickly as they are read, and that gives all registers. */
#define MIN_IDLE_THREADS 32

static bool is_recent(int64_t fragile_sleep_seen)
{
    return fragile_sleep_seen && clock_now() - fragile_sleep_seen < FRAGILE_SLEEP_MEMORY;
}

static bool is_main_thread(const struct stop_policy *policy, pid_t tid)
{
    return tid == target_facts(policy->target)->pid;
}

static void observe_totals(struct stop_policy *policy, struct thread_history *thread)
{
    int64_t now = clock_now();
    int64_t interval = policy->history->has_perf ? OBSERVE_INTERVAL_WITH_PERF : OBSERVE_INTERVAL;
    if (thread->risk.last_observed && now - thread->risk.last_observed < interval)
        return;
    struct lwp_activity activity = lwp_read_activity(policy->target, thread->tid);
    /* The kernel counts each stop as a sleep. */
    activity.sleeps -= min_u64(activity.sleeps, thread->stops);
    stop_risk_observe(&thread->risk, &activity, now);
}

/* Takes in what lwp_read_sleep has found. No signal ends a sleep in state D, so that is no sign. */
static void observe_sleep(struct stop_policy *policy, struct thread_history *thread,
                          struct lwp *lwp)
{
    thread->sleep_effect = lwp->asleep ? lwp_stop_effect(policy->target, lwp) : STOP_RESTARTS;
    if (lwp_is_running(lwp) && !thread->has_run) {
        thread->has_run = policy->history->active = true;
        policy->fragility_known = false;
    }
    /* Such a call may be of any kind. */
    if (lwp_sleeps_in_hidden_call(lwp)) {
        thread->sleep_effect = STOP_MAY_FAIL;
        stop_risk_add_sign(&thread->risk, clock_now());
        return;
    }
    if (thread->sleep_effect < STOP_MAY_FAIL)
        return;
    lwp_read_state(policy->target, lwp);
    if (lwp->syscall >= 0 && strchr("RS", lwp->state)) {
        int64_t now = clock_now();
        stop_risk_add_sign(&thread->risk, now);
        policy->history->fragile_sleep_seen = now;
        if (!is_main_thread(policy, thread->tid))
            policy->history->fragile_worker_seen = now;
        policy->fragility_known = false;
    }
}

/* Judges a running thread by its behaviour. In a Python process, a thread that has released the GIL
 * may be in any call, so the place where it did that must be known to be harmless. */
static enum risk_level risk_when_running(struct stop_policy *policy, struct thread_history *thread,
                                         struct lwp *lwp)
{
    struct interpreter *python = policy->capture->inferior->python;
    int64_t now = clock_now();
    enum risk_level level = stop_risk_level(&thread->risk, RISK_WHEN_RUNNING, now);
    /* A new thread is likely to do what its siblings did, as with one thread for each request. */
    if (level != RISK_HIGH && stop_risk_is_new(&thread->risk) &&
        is_recent(policy->history->fragile_sleep_seen))
        return RISK_UNKNOWN;
    /* A kernel that hides the calls gives few signs of them, so only Python code is safe to stop.
     */
    if (lwp->call_is_hidden && !python)
        return RISK_HIGH;
    if (!python || level == RISK_HIGH)
        return level;
    if (!lwp->thread_pointer) {
        struct lwp found = {.tid = lwp->tid};
        lwp_read_sleep_and_runs(policy->target, &found);
        lwp->thread_pointer = found.thread_pointer;
    }
    python_begin_read(python, policy->capture->arena);
    if (!lwp->thread_pointer) {
        address_list pointers = python_thread_pointers(python);
        lwp_match_pthread(policy->target, lwp, &pointers);
    }
    address_list holders = python_gil_holders(python);
    /* The stop must follow at once, before the thread can release the GIL and enter a call. */
    if (address_list_has(&holders, lwp->thread_pointer))
        return stop_risk_level(&thread->risk, RISK_IN_BYTECODE, now);
    if (lwp->call_is_hidden)
        return RISK_HIGH;
    struct pystack stack = python_read_stack(python, lwp->thread_pointer, false);
    if (!stack.frames.count)
        return level;
    /* Without a GIL, a thread whose code advances is the equal of the GIL's holder. */
    python_begin_read(python, policy->capture->arena);
    struct pystack later = python_read_stack(python, lwp->thread_pointer, false);
    if (!holders.count && !python_stacks_agree(&stack, &later, false))
        return level;
    struct frame site = python_describe(python, &stack.frames.items[0]);
    if (!thread->sites)
        thread->sites = must_calloc(sizeof(*thread->sites));
    uint64_t hash = text_hash((uint64_t)stack.frames.items[0].position, site.function);
    bool known =
        stop_risk_visit_site(&thread->risk, thread->sites, text_hash(hash, site.file), now);
    return known ? level : RISK_UNKNOWN;
}

/* Looks at each thread that has not been seen asleep, or with `again` also at those that have been
 * seen running. Returns whether any is running. */
static bool survey_pass(struct stop_policy *policy, bool again)
{
    bool any_running = false;
    FOR_EACH (item, &policy->capture->threads) {
        struct thread_capture *captured = *item;
        struct lwp *lwp = &captured->lwp;
        struct thread_history *thread = stop_history_of(policy->history, lwp->tid);
        if (lwp->gone || (lwp->asleep && !(again && thread->has_run)))
            continue;
        observe_totals(policy, thread);
        lwp_read_sleep(policy->target, lwp);
        observe_sleep(policy, thread, lwp);
        thread->had_children =
            thread->had_children || (thread->has_run && lwp_has_children(policy->target, lwp->tid));
        any_running |= lwp_is_running(lwp);
        /* The kernel queues even an ignored signal, such as SIGCHLD, for a traced thread, and wakes
         * another thread to take it. That would disturb this thread's call, so as few threads as
         * possible are stopped: the sleeping ones are spared. */
        if (thread->sleep_effect != STOP_RESTARTS && strchr("RS", lwp->state))
            policy->capture->spare_sleepers = true;
    }
    return any_running;
}

static bool any_risk_unknown(struct stop_policy *policy)
{
    bool unknown = false;
    FOR_EACH (item, &policy->capture->threads) {
        struct lwp *lwp = &(*item)->lwp;
        if (lwp_is_running(lwp))
            unknown |= risk_when_running(policy, stop_history_of(policy->history, lwp->tid), lwp) ==
                       RISK_UNKNOWN;
    }
    return unknown;
}

/* Whether a sleeping thread could well wake, and enter a call that a stop cuts short, in the
 * microseconds between the last look at it and its interrupt. */
static bool needs_guard(const struct stop_policy *policy, const struct thread_history *thread)
{
    return policy->history->active ||
           stop_risk_level(&thread->risk, RISK_WHEN_ASLEEP, clock_now()) != RISK_LOW;
}

/* Works out whether a signal that wakes a thread could cut a call short: in any thread by any sign,
 * and in a thread other than the main one by what it was seen to sleep in. */
static void judge_fragility(struct stop_policy *policy)
{
    if (policy->fragility_known)
        return;
    struct interpreter *python = policy->capture->inferior->python;
    bool retries_eintr = python && python_retries_eintr(python);
    int64_t now = clock_now();
    policy->fragility_known = true;
    policy->process_is_fragile = policy->worker_is_fragile =
        is_recent(policy->history->fragile_worker_seen);
    for (struct thread_history *thread = policy->history->threads; thread;
         thread = thread->hh.next) {
        bool loses_data = thread->sleep_effect == STOP_SHORT_COUNT;
        bool gets_eintr = thread->sleep_effect == STOP_INTERRUPTS && !retries_eintr;
        policy->process_is_fragile |=
            loses_data || gets_eintr || stop_risk_has_fragile_calls(&thread->risk, now) ||
            (policy->history->active && stop_risk_may_still_transfer(&thread->risk));
        policy->worker_is_fragile |=
            (loses_data || (gets_eintr && python)) && !is_main_thread(policy, thread->tid);
    }
}

/* Whether a thread with no child may only be between two children. /proc does not say which thread
 * started the children that have been reaped, so any thread that is new to lwpstack may have. */
static bool may_be_between_children(struct stop_policy *policy, const struct thread_history *thread)
{
    struct stop_history *history = policy->history;
    if (!policy->process_is_fragile || !history->active || thread->had_children ||
        !stop_risk_is_new(&thread->risk) ||
        !(thread->has_run || is_main_thread(policy, thread->tid)))
        return false;
    uint64_t faults = target_children_faults(policy->target);
    int64_t cpu_time = target_cpu_time(policy->target);
    if (faults != history->children_faults) {
        history->children_faults = faults;
        history->cpu_time_at_reaping = cpu_time;
    }
    return faults && cpu_time - history->cpu_time_at_reaping < CHILDLESS_CPU_TIME;
}

/* Whether a dump would gain from observing its running threads for longer. */
static bool any_may_be_between_children(struct stop_policy *policy)
{
    judge_fragility(policy);
    FOR_EACH (item, &policy->capture->threads) {
        const struct lwp *lwp = &(*item)->lwp;
        if (lwp_is_running(lwp) &&
            may_be_between_children(policy, stop_history_of(policy->history, lwp->tid)))
            return true;
    }
    return false;
}

static bool needs_longer_survey(struct stop_policy *policy, int64_t elapsed)
{
    bool risk_unknown = !policy->perf && any_risk_unknown(policy) && elapsed < SLOW_SURVEY_TIME;
    return elapsed < policy->capture->options.timeout &&
           (risk_unknown || (elapsed < CHILD_SURVEY_TIME && any_may_be_between_children(policy)));
}

bool stop_policy_seems_idle(const struct capture *capture)
{
    const struct inferior *inferior = capture->inferior;
    if (capture->options.stop != STOP_SAFE || inferior->stop_history->active ||
        capture->threads.count < MIN_IDLE_THREADS)
        return false;
    FOR_EACH (captured, &capture->threads) {
        if ((*captured)->lwp.state != 'S')
            return false;
    }
    return target_cpu_time(inferior->target) == inferior->stop_history->cpu_time;
}

void stop_policy_survey_idle(struct capture *capture)
{
    struct stop_policy policy = {.capture = capture,
                                 .target = capture->inferior->target,
                                 .history = capture->inferior->stop_history};
    FOR_EACH (captured, &capture->threads)
        observe_sleep(&policy, stop_history_of(policy.history, (*captured)->lwp.tid),
                      &(*captured)->lwp);
    capture->spare_sleepers = policy.history->lacks_totals = true;
}

/* In a process that has become active, whether one thread may be stopped also depends on what the
 * others have transferred. */
static void observe_missing_totals(struct stop_policy *policy)
{
    if (!policy->history->lacks_totals || !policy->history->active)
        return;
    for (struct thread_history *thread = policy->history->threads; thread; thread = thread->hh.next)
        observe_totals(policy, thread);
    policy->history->lacks_totals = false;
}

void stop_policy_survey(struct stop_policy *policy, struct capture *capture)
{
    struct stop_history *history = capture->inferior->stop_history;
    *policy = (struct stop_policy){
        .capture = capture, .target = capture->inferior->target, .history = history};
    if (capture->options.stop != STOP_SAFE)
        return;
    /* A writer with a slow reader runs in short bursts inside one blocking write, so a running
     * thread is looked at several times, in case it falls asleep in such a call. Later
     * ticks have the earlier ones to go by. */
    bool is_first_without_perf = capture->is_tick && !history->active && !perf_access();
    bool looks_again = capture->all_threads || is_first_without_perf;
    for (int pass = 1; (!capture->is_tick || is_first_without_perf) && survey_pass(policy, false) &&
                       pass < SURVEY_PASSES && looks_again;
         pass++)
        clock_sleep(SURVEY_INTERVAL);
    history->active =
        history->active || capture->is_tick || target_cpu_time(policy->target) != history->cpu_time;
    observe_missing_totals(policy);
    FOR_EACH (captured, &capture->threads) {
        struct thread_history *thread = stop_history_of(history, (*captured)->lwp.tid);
        if (capture->is_tick)
            observe_totals(policy, thread);
        policy->perf_known |=
            history->active || (!capture->spare_sleepers && needs_guard(policy, thread));
    }
    if (!policy->perf_known)
        return;
    policy->perf = perf_access();
    history->has_perf = policy->perf;
    int64_t start = clock_now();
    while (capture->all_threads && needs_longer_survey(policy, clock_now() - start)) {
        clock_sleep(OBSERVE_INTERVAL / 2);
        survey_pass(policy, true);
    }
}

/* A dump sees too little of a working process to rule out fragile calls, and holds its threads for
 * milliseconds. A thread that is left out for this reason is recaptured alone if that is needed. */
static bool is_dump_of_working_threads(const struct stop_policy *policy)
{
    return !policy->capture->is_tick && policy->capture->threads.count > 1 &&
           policy->history->active;
}

/* The kernel offers a process's signal to one thread first: SIGCHLD to the child's parent, and any
 * other to the main thread. If that thread is held, another is woken instead. If it is traced, even
 * a signal that the process ignores is kept. So attaching can disturb another thread's call. */
static bool attaching_is_risky(struct stop_policy *policy, struct thread_history *thread,
                               const struct lwp *lwp)
{
    thread->must_be_childless = false;
    if (lwp->stop_state != LWP_NOT_HELD)
        return false;
    judge_fragility(policy);
    if (policy->worker_is_fragile && is_main_thread(policy, lwp->tid))
        return true;
    if (!policy->process_is_fragile && !is_dump_of_working_threads(policy))
        return false;
    /* A thread that has had a child may start the next at any moment. */
    thread->had_children = thread->had_children || lwp_has_children(policy->target, lwp->tid);
    if (!thread->had_children && !may_be_between_children(policy, thread)) {
        thread->must_be_childless = true;
        return false;
    }
    struct lwp_signals signals;
    return lwp_read_signals(policy->target, lwp->tid, &signals) && !signals.traced &&
           !((signals.caught | signals.ignored) & procfs_signal_bit(SIGCHLD));
}

static bool may_use_perf(const struct stop_policy *policy, const struct thread_history *thread)
{
    return policy->perf && clock_now() >= thread->no_perf_until;
}

/* Python runs a signal's handler in the main thread. If another thread takes the signal while the
 * main thread is held, the main thread sleeps on, and the handler does not run. */
static bool must_stay_wakeable(const struct stop_policy *policy, const struct lwp *lwp)
{
    return is_main_thread(policy, lwp->tid) && !policy->capture->needs_registers &&
           target_count_threads(policy->target) > 1;
}

static enum stop_method choose_for_sleeper(struct stop_policy *policy,
                                           struct thread_history *thread,
                                           const struct thread_capture *captured)
{
    const struct lwp *lwp = &captured->lwp;
    /* A spared thread is stopped after all if it wakes during every read, or if it is attached,
     * since only a stop or the tracer's exit can end that. */
    bool slept_long = captured->slept >= LONG_SLEEP && !policy->capture->needs_registers;
    bool may_be_spared =
        lwp->stop_state == LWP_NOT_HELD && captured->attempts < MAX_CAPTURE_ATTEMPTS / 2;
    bool spared = may_be_spared && (policy->capture->spare_sleepers || slept_long ||
                                    must_stay_wakeable(policy, lwp));
    if (spared || lwp->state == 'D' || thread->sleep_effect != STOP_RESTARTS ||
        attaching_is_risky(policy, thread, lwp))
        return METHOD_NONE;
    bool wants_guard = needs_guard(policy, thread) && may_use_perf(policy, thread);
    if (wants_guard && arch.can_stop_at_breakpoint &&
        !syscall_replaces_mask(lwp->syscall, lwp->arguments))
        return METHOD_GUARDED_SLEEPER;
    /* With no guard to be had, only a stack that would otherwise be guessed is worth a stop. */
    if (wants_guard && !arch.can_stop_at_breakpoint && may_be_spared &&
        !policy->capture->needs_registers)
        return METHOD_NONE;
    bool low = stop_risk_level(&thread->risk, RISK_WHEN_ASLEEP, clock_now()) == RISK_LOW;
    return low ? METHOD_SLEEPER : METHOD_NONE;
}

static bool spends_time_in_calls(const struct thread_history *thread, int system_percent)
{
    return system_percent >= NOTABLE_SYSTEM_PERCENT &&
           (thread->call_misses * (uint64_t)system_percent / 100 < EXPECTED_CALL_HITS ||
            thread->stops % RARE_LOCATE_INTERVAL == 0);
}

static enum stop_method choose_for_running(struct stop_policy *policy,
                                           struct thread_history *thread, struct lwp *lwp)
{
    if (!policy->perf_known || attaching_is_risky(policy, thread, lwp))
        return METHOD_NONE;
    if (!policy->perf && harm_log_has_process(target_facts(policy->target)->pid))
        return METHOD_NONE;
    if (!policy->perf)
        return risk_when_running(policy, thread, lwp) == RISK_LOW ? METHOD_INTERRUPT : METHOD_NONE;
    if (!may_use_perf(policy, thread))
        return METHOD_NONE;
    int system_percent = policy->capture->is_tick ? thread->risk.system_percent : 0;
    if (policy->perf == PERF_ACCESS_KERNEL && arch.can_stop_at_breakpoint)
        return spends_time_in_calls(thread, system_percent) ? METHOD_RETURN_OR_TIMER : METHOD_TIMER;
    return system_percent >= LARGE_SYSTEM_PERCENT ? METHOD_NONE : METHOD_TIMER;
}

enum stop_method stop_policy_choose(struct stop_policy *policy, struct thread_capture *captured)
{
    struct lwp *lwp = &captured->lwp;
    if (policy->capture->options.stop != STOP_SAFE)
        return policy->capture->options.stop == STOP_ALL ? METHOD_INTERRUPT : METHOD_NONE;
    /* Job control has already interrupted the call of a thread in state T. */
    if (lwp->asleep && lwp->state == 'T' && !captured->attempts)
        return METHOD_SLEEPER;
    if (lwp->call_is_hidden && lwp->state == 'T')
        return METHOD_INTERRUPT;
    struct thread_history *thread = stop_history_of(policy->history, lwp->tid);
    if (!thread->risk.first_observed)
        observe_totals(policy, thread);
    observe_sleep(policy, thread, lwp);
    if (harm_log_has(lwp->tid) || lwp_sleeps_in_hidden_call(lwp))
        return METHOD_NONE;
    return lwp->asleep ? choose_for_sleeper(policy, thread, captured)
                       : choose_for_running(policy, thread, lwp);
}

bool stop_policy_shares_processor(struct stop_policy *policy, const struct lwp *lwp)
{
    const struct stop_risk *risk = &stop_history_of(policy->history, lwp->tid)->risk;
    return risk->last_observed && risk->last.processor == sched_getcpu();
}

void stop_policy_check_harm(struct stop_policy *policy, const struct lwp *lwp)
{
    /* The call that the stop has met is repeated, but the next such one may not be. */
    if (!policy->perf && lwp->stopped_asleep &&
        lwp_stop_effect(policy->target, lwp) >= STOP_MAY_FAIL)
        stop_risk_add_sign(&stop_history_of(policy->history, lwp->tid)->risk, clock_now());
    /* A watcher repairs the calls of the threads that it holds. */
    if (!lwp->seized || lwp->state == 'T' || !lwp_call_was_cut(policy->target, lwp))
        return;
    /* A signal with a handler would have cut the call short without lwpstack too. */
    struct lwp_signals signals = {0};
    lwp_read_signals(policy->target, lwp->tid, &signals);
    uint64_t arrived = signals.pending | (lwp->signal ? procfs_signal_bit(lwp->signal) : 0);
    if (!(arrived & signals.caught & ~signals.blocked))
        harm_log_add(target_facts(policy->target)->pid, lwp, policy->capture->options.stop);
}

void stop_policy_finish(struct stop_policy *policy)
{
    if (policy->history && !policy->history->active && policy->capture->options.stop == STOP_SAFE)
        policy->history->cpu_time = target_cpu_time(policy->target);
}
