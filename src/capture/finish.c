/* The steps from copied bytes to symbolized native frames, in the order that every command uses. */
#include "lwpstack/base_watchdog.h"
#include "recapture.h"
#include "state_owners.h"

struct finish_request {
    struct capture *capture;
    const struct finish_options *options;
};

static struct error *unwind_and_recapture(struct capture *capture,
                                          const struct finish_options *options)
{
    FOR_EACH (captured, &capture->threads)
        capture_unwind_copy(capture, *captured);
    if (options->after_unwind)
        options->after_unwind(options->context);
    return capture_recapture(capture, options->thorough);
}

static void symbolize(struct capture *capture)
{
    struct modules *modules = capture->inferior->modules;
    FOR_EACH (captured, &capture->threads)
        symbolize_request(modules, &(*captured)->native);
    int64_t start = clock_now();
    symbolize_resolve(modules, capture->options.lines);
    FOR_EACH (captured, &capture->threads) {
        if ((*captured)->python.frames.count || (*captured)->other_python.count)
            symbolize_builtins(capture->inferior->unwinder, &(*captured)->native);
    }
    capture->symbolize_time = clock_now() - start;
}

static struct error *finish_once(struct capture *capture, const struct finish_options *options)
{
    /* With `in_place`, the threads were unwound before their release. */
    if (!capture->in_place)
        TRY(unwind_and_recapture(capture, options));
    if (options->before_symbolize)
        TRY(options->before_symbolize(options->context));
    symbolize(capture);
    return NULL;
}

/* Whether the native stacks show that the Python frames were not all read, or not for the right
 * threads, and what has been learned from them will let another capture do better. */
static bool needs_second_capture(struct capture *capture)
{
    bool found = false;
    FOR_EACH (captured, &capture->threads)
        found |= inferior_search_stack(capture->inferior, &(*captured)->native);
    return found || state_owners_need_recapture(capture);
}

/* Captures the same threads once more. The ages of their waits are kept from before the first. */
static struct error *repeat_capture(struct capture *capture)
{
    bool all_threads = capture->all_threads;
    FOR_EACH (item, &capture->threads) {
        struct thread_capture *captured = *item;
        if (captured->lwp.gone)
            continue;
        *captured = (struct thread_capture){.lwp.tid = captured->lwp.tid,
                                            .order = captured->order,
                                            .last_run = captured->last_run,
                                            .slept = captured->last_run.time ? 0 : captured->slept};
        lwp_read_state(capture->inferior->target, &captured->lwp);
    }
    capture->recapture_pause += capture->pause;
    capture->module_check = (struct module_check){0};
    capture->gil_holders = (address_list){0};
    capture->all_threads = false;
    struct error *error = capture_run_in_new_tracer(capture);
    /* Something else, such as another profiler, has attached since the first capture. */
    if (error && error->kind == ERROR_TRACED) {
        error_free(error);
        capture->options.stop = STOP_NONE;
        FOR_EACH (captured, &capture->threads)
            (*captured)->stage = CAPTURE_PENDING;
        error = capture_run_in_new_tracer(capture);
    }
    capture->all_threads = all_threads;
    return error;
}

static struct error *finish(struct capture *capture, const struct finish_options *options)
{
    TRY(finish_once(capture, options));
    /* The first capture can show a further interpreter, and the second its borrowed states. */
    for (int repeats = 0; repeats < 2 && needs_second_capture(capture); repeats++) {
        TRY(repeat_capture(capture));
        TRY(finish_once(capture, options));
    }
    return NULL;
}

static struct error *finish_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    const struct finish_request *request = context;
    return finish(request->capture, request->options);
}

/* These steps open the target's files. They run in a tracer, with no timeout, so that a file server
 * cannot keep lwpstack itself from quitting. */
struct error *capture_finish(struct capture *capture, const struct finish_options *options)
{
    if (watchdog_is_installed())
        return finish(capture, options);
    return tracer_run(capture->inferior->pid, 0, finish_work,
                      &(struct finish_request){capture, options});
}

static bool sleeps_anew(const struct capture *capture, const struct thread_capture *captured)
{
    struct lwp now = {.tid = captured->lwp.tid};
    if (!thread_capture_is_complete(captured) || !thread_capture_is_in_syscall(captured) ||
        captured->awaits_gil || captured->holds_gil)
        return false;
    bool was_stopped = captured->read_method == READ_STOPPED;
    if (!was_stopped && !lwp_has_run(capture->inferior->target, &captured->lwp))
        return false;
    lwp_read_sleep(capture->inferior->target, &now);
    return now.asleep && !(was_stopped && lwp_is_in_same_call(&captured->lwp, &now));
}

struct error *capture_renew_sleepers(struct capture *capture)
{
    struct capture again = {.inferior = capture->inferior,
                            .options = capture->options,
                            .arena = capture->arena,
                            .spare_sleepers = true};
    thread_capture_list originals = {0};
    if (capture->options.stop == STOP_ALL)
        return NULL;
    again.options.stop = STOP_NONE;
    FOR_EACH (captured, &capture->threads) {
        if (!sleeps_anew(capture, *captured))
            continue;
        struct thread_capture *renewed = arena_alloc(capture->arena, sizeof(*renewed));
        renewed->lwp.tid = (*captured)->lwp.tid;
        lwp_read_state(capture->inferior->target, &renewed->lwp);
        *LIST_PUSH(capture->arena, &again.threads) = renewed;
        *LIST_PUSH(capture->arena, &originals) = *captured;
    }
    if (!originals.count)
        return NULL;
    TRY(capture_run_in_new_tracer(&again));
    TRY(capture_finish(&again, &(struct finish_options){0}));
    for (size_t i = 0; i < originals.count; i++) {
        struct thread_capture *renewed = again.threads.items[i];
        if (!thread_capture_is_complete(renewed) || renewed->read_method != READ_ASLEEP ||
            renewed->native.lacked_register || renewed->holds_gil || renewed->awaits_gil)
            continue;
        renewed->python_name = originals.items[i]->python_name;
        renewed->read_later = true;
        *originals.items[i] = *renewed;
    }
    return NULL;
}
