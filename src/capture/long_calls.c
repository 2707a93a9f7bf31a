/* See long_calls.h. The native stack is up to a tick older than the Python frames, and the thread
 * may have made another call in between. Watchpoints could prove that it has not, but they would
 * cost it as much as a stop. So the two are put together only if a stop has already shown these
 * very Python frames with these very native calls. Otherwise the thread is stopped, which shows
 * one more pair. A thread that has no Python code on its stack needs no such proof. */
#include "long_calls.h"

#include "recapture.h"
#include "stop_history.h"

/* So many ticks in a row must find a thread in a call from the same Python frames. */
#define MIN_STREAK 3
/* At a higher rate a timer would cost too much, and at a lower one its samples would be too old. */
#define MIN_INTERVAL (500 * MICROSECOND)
#define MAX_INTERVAL (100 * MILLISECOND)
/* The timer's period in thousandths of the interval. It is no round share, so that it does not keep
 * step with a job that works to a round period. */
#define PERIOD_PER_MILLE 971
/* The scheduler's account of a running thread can be behind by one of its ticks. */
#define CPU_TIME_LAG (10 * MILLISECOND)
#define UNUSED_TIMER_LIFETIME (2 * SECOND)
#define STACK_MARGIN_BYTES 4096
/* The table of pairs starts again when it has this many. */
#define MAX_KNOWN_PAIRS 20000
/* Without access to the kernel, a timer takes no sample there. */
#define MAX_HIDDEN_SYSTEM_PERCENT 5

/* A code object's address can pass to another, so its names count too. */
static uint64_t hash_python(const struct pystack *stack)
{
    uint64_t hash = stack->frames.count;
    FOR_EACH (frame, &stack->frames)
        hash = hash_mix(hash_mix(hash, python_code_hash(frame)), (uint64_t)frame->position);
    return hash;
}

/* The innermost frame counts by its function, as its pc differs from one sample to the next. */
static uint64_t hash_pair(const struct capture *capture, const struct thread_capture *captured,
                          uint64_t python_hash)
{
    const struct inferior *inferior = capture->inferior;
    const struct native_frame *innermost = captured->native.frames.items;
    remote_addr function = unwinder_function_at(inferior->unwinder, innermost->pc).start;
    uint64_t hash = hash_mix(hash_mix(python_hash, modules_generation(inferior->modules)),
                             function ?: innermost->pc);
    for (size_t i = 1; i < captured->native.frames.count; i++)
        hash = hash_mix(hash, innermost[i].pc);
    return hash;
}

static bool is_whole(const struct thread_capture *captured)
{
    const struct native_stack *native = &captured->native;
    return native->frames.count && !native->truncated && !native->met_unknown_code &&
           !native->read_outside_copy && !native->on_coroutine && !captured->python.truncated &&
           !native->frames.items[native->frames.count - 1].starts_greenlet;
}

static bool has_library_at_reused_address(const struct thread_capture *captured)
{
    const struct native_stack *native = &captured->native;
    return native_stack_count_before_reused_address(native) < native->frames.count;
}

static bool is_in_interpreter(const struct inferior *inferior, const struct native_frame *frame)
{
    return inferior->any_python && frame->module == python_module(inferior->any_python);
}

/* Generated code can be replaced at any time, and no check of a module would show that. */
static bool needs_proof(const struct inferior *inferior, const struct thread_capture *captured)
{
    FOR_EACH (frame, &captured->native.frames) {
        if (frame->generated || is_in_interpreter(inferior, frame))
            return true;
    }
    return captured->python.frames.count;
}

static int64_t period_of(const struct capture *capture)
{
    return capture->interval * PERIOD_PER_MILLE / 1000;
}

static bool applies_to(const struct capture *capture)
{
    struct interpreter *python = capture->inferior->python;
    return capture->interval >= MIN_INTERVAL && capture->interval <= MAX_INTERVAL &&
           capture->options.stop != STOP_ALL && !capture->inferior->other_pythons[0] &&
           !(python && python_may_borrow_states(python));
}

/* Fills in the registers and the native stack of `candidate`, if the timer has a recent sample. */
static bool take_sample(struct capture *capture, struct long_call *call,
                        struct thread_capture *candidate)
{
    int64_t cpu_time = candidate->lwp.running_time;
    if (perf_timer_has_new_sample(&call->timer))
        call->sampled_cpu_time = cpu_time;
    struct perf_sample sample = perf_timer_latest_sample(&call->timer, capture->arena);
    if (!sample.stack.size || cpu_time - call->sampled_cpu_time > period_of(capture) + CPU_TIME_LAG)
        return false;
    candidate->lwp.registers = sample.registers;
    candidate->stack = sample.stack;
    candidate->read_method = READ_RUNNING;
    candidate->stage = CAPTURE_COPIED;
    candidate->was_running = candidate->perf_sampled = candidate->released = true;
    capture_unwind_copy(capture, candidate);
    return true;
}

static void sample_thread(struct capture *capture, struct thread_capture *captured,
                          struct long_call *call)
{
    struct inferior *inferior = capture->inferior;
    struct thread_capture candidate = *captured;
    if (inferior->python)
        candidate.python = python_read_stack(inferior->python, captured->lwp.thread_pointer, false);
    if (hash_python(&candidate.python) != call->python_hash ||
        !take_sample(capture, call, &candidate) || !is_whole(&candidate) ||
        has_library_at_reused_address(&candidate))
        return;
    if (needs_proof(inferior, &candidate) &&
        !address_table_find(&inferior->stop_history->known_pairs,
                            hash_pair(capture, &candidate, call->python_hash)))
        return;
    candidate.holds_gil = address_list_has(&capture->gil_holders, candidate.lwp.thread_pointer);
    candidate.in_long_call = true;
    *captured = candidate;
    call->used_at = clock_now();
    module_check_request(&capture->module_check, inferior->modules, &captured->lwp.registers,
                         &captured->stack, capture->arena);
}

void long_calls_sample(struct capture *capture)
{
    struct inferior *inferior = capture->inferior;
    bool has_begun = false;
    for (size_t i = 0; applies_to(capture) && i < capture->threads.count; i++) {
        struct thread_capture *captured = capture->threads.items[i];
        struct long_call *call =
            &stop_history_of(inferior->stop_history, captured->lwp.tid)->long_call;
        if (captured->stage != CAPTURE_PENDING || captured->lwp.gone || !call->timer.ring ||
            call->streak < MIN_STREAK || call->interval != capture->interval)
            continue;
        lwp_read_sleep(inferior->target, &captured->lwp);
        if (!lwp_is_running(&captured->lwp))
            continue;
        if (!has_begun && inferior->python) {
            python_begin_read(inferior->python, capture->arena);
            capture->gil_holders = python_gil_holders(inferior->python);
        }
        if (!has_begun)
            module_check_begin_round(inferior->modules);
        has_begun = true;
        sample_thread(capture, captured, call);
    }
    module_check_read(&capture->module_check, inferior->modules);
}

bool inferior_has_new_sample(const struct inferior *inferior, pid_t tid)
{
    const struct perf_timer *timer = &stop_history_of(inferior->stop_history, tid)->long_call.timer;
    return !timer->ring || perf_timer_has_new_sample(timer);
}

static void remember_pair(struct stop_history *history, uint64_t hash)
{
    if (history->known_pairs.count == MAX_KNOWN_PAIRS) {
        arena_clear(&history->pair_arena);
        history->known_pairs = (struct address_table){0};
    }
    if (!address_table_find(&history->known_pairs, hash))
        address_table_add(&history->known_pairs, hash, history, &history->pair_arena);
}

static void start_timer(const struct capture *capture, const struct thread_capture *captured,
                        struct thread_history *thread)
{
    struct long_call *call = &thread->long_call;
    size_t stack_bytes = captured->stack.size + STACK_MARGIN_BYTES;
    if (call->interval != capture->interval || captured->stack.size > call->timer.stack_bytes)
        perf_timer_close(&call->timer);
    if (call->timer.ring || clock_now() < thread->no_perf_until)
        return;
    call->interval = capture->interval;
    call->used_at = clock_now();
    /* A timer that cannot be opened, as for lack of locked memory, is not tried in every tick. */
    if (!perf_timer_start_stream(&call->timer, thread->tid, period_of(capture), stack_bytes))
        call->streak = -(int)(UNUSED_TIMER_LIFETIME / capture->interval);
}

static void learn_from(struct capture *capture, const struct thread_capture *captured,
                       struct thread_history *thread)
{
    struct inferior *inferior = capture->inferior;
    struct long_call *call = &thread->long_call;
    uint64_t python_hash = hash_python(&captured->python);
    call->streak =
        python_hash == call->python_hash ? call->streak + (call->streak < MIN_STREAK) : 1;
    call->python_hash = python_hash;
    bool hides_time = perf_access() != PERF_ACCESS_KERNEL &&
                      thread->risk.system_percent >= MAX_HIDDEN_SYSTEM_PERCENT;
    if (hides_time || has_library_at_reused_address(captured))
        call->streak = 0;
    if (call->streak > 1 && needs_proof(inferior, captured))
        remember_pair(inferior->stop_history, hash_pair(capture, captured, python_hash));
    if (call->streak == MIN_STREAK)
        start_timer(capture, captured, thread);
}

static bool is_exact_and_running(const struct thread_capture *captured)
{
    return thread_capture_is_complete(captured) && thread_capture_has_registers(captured) &&
           captured->was_running && !captured->approximate && !captured->in_long_call &&
           !thread_capture_is_in_syscall(captured) && is_whole(captured);
}

void long_calls_learn(struct capture *capture)
{
    const struct inferior *inferior = capture->inferior;
    FOR_EACH (item, &capture->threads) {
        const struct thread_capture *captured = *item;
        if (!capture->interval || captured->lwp.gone)
            continue;
        struct thread_history *thread = stop_history_of(inferior->stop_history, captured->lwp.tid);
        struct long_call *call = &thread->long_call;
        if (call->timer.ring && clock_now() - call->used_at > UNUSED_TIMER_LIFETIME)
            perf_timer_close(&call->timer);
        if (!applies_to(capture) || !is_exact_and_running(captured))
            continue;
        if (!captured->holds_gil || !is_in_interpreter(inferior, captured->native.frames.items))
            learn_from(capture, captured, thread);
        else if (hash_python(&captured->python) != call->python_hash)
            call->streak = 0;
    }
}
