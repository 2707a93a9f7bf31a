/* A perf sample has a thread's registers and stack, but not its Python frames. Those are read from
 * memory, and belong to the sample only if the thread stayed in one native call meanwhile. Hardware
 * watchpoints on the words that its Python code would write prove that. See perf_stack.h. */
#include "perf_stack.h"

#include <string.h>

#include "recapture.h"
#include "stop_history.h"

/* How long to wait for the samples, which come only while a thread has a processor. */
#define TICK_SAMPLE_TIMEOUT (500 * MICROSECOND)
#define DUMP_SAMPLE_TIMEOUT (20 * MILLISECOND)
/* A dump waits longer for a runnable thread that has had less CPU time than this meanwhile. */
#define DUMP_SAMPLE_CPU_TIME (2 * MILLISECOND)
#define CHECK_INTERVAL (100 * MICROSECOND)
/* So many threads are sampled at once. Each needs 68 KiB of locked memory. */
#define BATCH_SIZE 4
/* The part of a sample that must match memory, for memory to supply the rest of a deeper stack. */
#define OVERLAP_BYTES 4096

/* One thread that is being sampled. */
struct stack_request {
    struct thread_capture *captured;
    struct thread_history *thread;
    address_list words; /* from python_progress_words, before the sample */
    struct pystack python;
    bool watched;     /* each of the words has a watchpoint */
    int64_t cpu_time; /* the timer's reading when it was started */
};

static bool should_sample(const struct capture *capture, const struct thread_capture *captured)
{
    return thread_capture_is_complete(captured) && !thread_capture_has_registers(captured) &&
           !lwp_sleeps_in_hidden_call(&captured->lwp) &&
           !(captured->python_moves && capture->is_tick);
}

static struct pystack read_python(struct capture *capture, const struct thread_capture *captured,
                                  address_list *words)
{
    struct interpreter *python = capture->inferior->python;
    python_begin_read(python, capture->arena);
    struct pystack stack =
        python_read_stack(python, captured->lwp.thread_pointer, capture->options.locals);
    *words = python_progress_words(python, captured->lwp.thread_pointer, &stack);
    return stack;
}

static bool begin_request(struct capture *capture, struct stack_request *request)
{
    struct thread_history *thread = request->thread;
    if (capture->inferior->python) {
        request->python = read_python(capture, request->captured, &request->words);
        /* A tick keeps the Python frames that it has, or a profile would favour long calls. */
        const struct pystack *wanted =
            capture->is_tick ? &request->captured->python : &request->python;
        if (!python_stacks_agree(&request->python, wanted, false))
            return false;
    }
    request->watched = request->words.count || !request->python.frames.count;
    for (size_t i = 0; i < min_u64(request->words.count, COUNT_OF(thread->breakpoint_fds)); i++) {
        thread->breakpoint_fds[i] = hw_watchpoint_open(thread->tid, request->words.items[i]);
        request->watched &= thread->breakpoint_fds[i] >= 0;
    }
    if (!perf_timer_open(&thread->stack_timer, PERF_TIMER_STACK, thread->tid))
        return false;
    request->cpu_time = capture->is_tick ? 0 : perf_timer_cpu_time(&thread->stack_timer);
    return perf_timer_start(&thread->stack_timer, thread->tid, 0);
}

static bool any_watchpoint_hit(const struct thread_history *thread)
{
    for (size_t i = 0; i < COUNT_OF(thread->breakpoint_fds); i++) {
        if (thread->breakpoint_fds[i] >= 0 && hw_breakpoint_was_hit(thread->breakpoint_fds[i]))
            return true;
    }
    return false;
}

/* Returns the sample's stack in the capture's arena. A sample holds only the innermost part of a
 * deep stack. The outer part is then taken from memory, if the two agree where they meet. */
static struct region copy_stack(struct capture *capture, const struct thread_capture *captured,
                                const struct region *sampled)
{
    struct region memory = target_copy_stack(capture->inferior->target, sampled->start,
                                             captured->lwp.thread_pointer, capture->arena);
    struct region copy = *sampled;
    size_t start = sampled->start - memory.start, end = start + sampled->size;
    bool continues = sampled->size >= OVERLAP_BYTES && memory.size > end &&
                     memcmp(sampled->bytes + sampled->size - OVERLAP_BYTES,
                            memory.bytes + end - OVERLAP_BYTES, OVERLAP_BYTES) == 0;
    if (continues)
        copy.size = memory.size - start;
    uint8_t *bytes = arena_reserve(capture->arena, copy.size);
    memcpy(bytes, sampled->bytes, sampled->size);
    if (continues)
        memcpy(bytes + sampled->size, memory.bytes + end, memory.size - end);
    copy.bytes = bytes;
    return copy;
}

/* Copies the headers of the sample's modules, and stops the timer. The thread has run on since the
 * sample, so a copy proves nothing if the thread has mapped a library there meanwhile. Returns
 * false then. */
static bool check_modules(struct capture *capture, struct perf_timer *timer,
                          const struct perf_sample *sample)
{
    struct modules *modules = capture->inferior->modules;
    size_t first = capture->module_check.copies.count;
    module_check_begin_round(modules);
    module_check_request(&capture->module_check, modules, &sample->registers, &sample->stack,
                         capture->arena);
    module_check_read(&capture->module_check, modules);
    perf_timer_stop(timer);
    for (size_t i = first; i < capture->module_check.copies.count; i++) {
        if (perf_timer_saw_mapping(timer, capture->module_check.copies.items[i].from))
            return false;
    }
    return true;
}

static void finish_request(struct capture *capture, struct stack_request *request)
{
    struct thread_capture *captured = request->captured;
    struct perf_sample sample = perf_timer_sample(&request->thread->stack_timer);
    if (!sample.stack.size || !check_modules(capture, &request->thread->stack_timer, &sample))
        return;
    struct region stack = copy_stack(capture, captured, &sample.stack);
    if (capture->inferior->python) {
        address_list words;
        struct pystack python = read_python(capture, captured, &words);
        bool same_words = words.count == request->words.count;
        for (size_t i = 0; same_words && i < words.count; i++)
            same_words = words.items[i] == request->words.items[i];
        if (!same_words || !python_stacks_agree(&request->python, &python, false) ||
            any_watchpoint_hit(request->thread))
            return;
        if (python_may_switch_states(capture->inferior->python, captured->lwp.thread_pointer))
            python.truncated = captured->python.truncated;
        captured->python = python;
    }
    captured->lwp.registers = sample.registers;
    captured->lwp.asleep = captured->lwp.sp_may_be_stale = false;
    captured->stack = stack;
    captured->perf_sampled = captured->read_later = true;
    /* Nothing proves that the frames of another interpreter are from the moment of the sample. */
    captured->approximate = !request->watched || captured->other_python.count;
}

static bool lacks_processor(const struct stack_request *request, const struct lwp *now)
{
    return !now->asleep && perf_timer_cpu_time(&request->thread->stack_timer) - request->cpu_time <
                               DUMP_SAMPLE_CPU_TIME;
}

/* Returns whether the request is over, after it has `waited` for so long. */
static bool poll_request(struct capture *capture, struct stack_request *request, int64_t waited)
{
    if (perf_timer_fired(&request->thread->stack_timer)) {
        finish_request(capture, request);
        return true;
    }
    struct lwp now = {.tid = request->thread->tid};
    lwp_read_sleep(capture->inferior->target, &now);
    if (capture->is_tick)
        return now.gone || now.asleep || waited >= TICK_SAMPLE_TIMEOUT;
    return now.gone || (waited >= DUMP_SAMPLE_TIMEOUT && !lacks_processor(request, &now));
}

static void await_samples(struct tracer *tracer, struct capture *capture,
                          struct stack_request *requests, size_t count, int64_t deadline)
{
    int64_t start = clock_now();
    while (count) {
        stop_sleep(tracer, CHECK_INTERVAL);
        for (size_t i = count; i-- > 0;) {
            if (!poll_request(capture, &requests[i], clock_now() - start) && clock_now() < deadline)
                continue;
            thread_history_disarm(requests[i].thread);
            requests[i] = requests[--count];
        }
    }
}

static struct error *sample_work(struct tracer *tracer, void *context)
{
    struct capture *capture = context;
    struct stack_request requests[BATCH_SIZE];
    size_t count = 0;
    int64_t deadline = clock_now() + capture->options.timeout;
    FOR_EACH (captured, &capture->threads) {
        if (!should_sample(capture, *captured) || clock_now() >= deadline)
            continue;
        struct stack_request *request = &requests[count];
        *request = (struct stack_request){
            .captured = *captured,
            .thread = stop_history_of(capture->inferior->stop_history, (*captured)->lwp.tid)};
        if (begin_request(capture, request))
            count++;
        else
            thread_history_disarm(request->thread);
        if (count == BATCH_SIZE) {
            await_samples(tracer, capture, requests, count, deadline);
            count = 0;
        }
    }
    await_samples(tracer, capture, requests, count, deadline);
    if (capture->inferior->python)
        python_end_read(capture->inferior->python);
    return NULL;
}

static void unwind_sample(struct capture *capture, struct thread_capture *captured)
{
    struct native_stack *native = &captured->native;
    capture_unwind_copy(capture, captured);
    for (size_t i = native_stack_count_before_reused_address(native); i < native->frames.count; i++)
        native->frames.items[i].guessed = true;
}

struct error *perf_stack_sample_threads(struct capture *capture)
{
    bool wanted = false;
    FOR_EACH (captured, &capture->threads)
        wanted |= should_sample(capture, *captured);
    if (!wanted || !perf_access())
        return NULL;
    struct error *error = tracer_run(
        capture->inferior->pid, capture->options.timeout + TRACER_EXTRA_TIME, sample_work, capture);
    if (error) {
        stop_history_disarm(capture->inferior->stop_history);
        return error;
    }
    FOR_EACH (captured, &capture->threads) {
        if ((*captured)->perf_sampled && !(*captured)->native.frames.count)
            unwind_sample(capture, *captured);
    }
    return NULL;
}
