/* The steps from copied bytes to symbolized native frames, in the order that every command uses. */
#include "long_calls.h"
#include "lwpstack/base_watchdog.h"
#include "recapture.h"
#include "state_owners.h"
#include "symbolize.h"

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
    TRY(capture_recapture(capture, options->thorough));
    long_calls_learn(capture);
    return NULL;
}

static struct error *finish_once(struct capture *capture, const struct finish_options *options)
{
    /* With `in_place`, the threads were unwound before their release. */
    if (!capture->in_place)
        TRY(unwind_and_recapture(capture, options));
    if (options->before_symbolize)
        TRY(options->before_symbolize(options->context));
    capture_symbolize(capture);
    return NULL;
}

/* Whether the native stacks show that the Python frames were not all read, or not for the right
 * threads, and what has been learned from them will let another capture do better. */
static bool needs_second_capture(struct capture *capture, const struct finish_options *options)
{
    bool found = false;
    FOR_EACH (captured, &capture->threads)
        found |= !options->keeps_interpreter &&
                 inferior_search_stack(capture->inferior, &(*captured)->native);
    return found || state_owners_need_recapture(capture);
}

/* The first capture's stop has woken the thread, which hides for how long it had waited. */
static void keep_age(struct thread_capture *second, const struct thread_capture *first)
{
    if (!thread_capture_is_complete(first) || !thread_capture_is_in_syscall(first) ||
        !thread_capture_is_complete(second) || !thread_capture_is_in_syscall(second) ||
        !lwp_is_in_same_call(&first->lwp, &second->lwp))
        return;
    second->sleep_length = first->sleep_length ?: second->sleep_length;
    if (first->last_run.time)
        second->last_run = first->last_run;
}

/* The callers of a capture of chosen threads keep pointers to them, so those stay where they are.
 */
static void adopt_second_capture(struct capture *capture, struct capture *second)
{
    thread_capture_list first = capture->threads;
    for (size_t i = 0, at = 0; i < first.count; i++) {
        while (capture->all_threads && at < second->threads.count &&
               second->threads.items[at]->order < first.items[i]->order)
            at++;
        if (at == second->threads.count ||
            second->threads.items[at]->lwp.tid != first.items[i]->lwp.tid)
            continue;
        keep_age(second->threads.items[at], first.items[i]);
        *first.items[i] = *second->threads.items[at];
        second->threads.items[at++] = first.items[i];
    }
    second->recapture_pause = capture->recapture_pause + capture->pause;
    *capture = *second;
}

/* Makes the capture once more. After an error, the first one is left as it was. */
static struct error *repeat_capture(struct capture *capture, enum stop_mode stop)
{
    struct capture second = {.inferior = capture->inferior,
                             .options = capture->options,
                             .arena = capture->arena,
                             .all_threads = capture->all_threads,
                             .is_tick = capture->is_tick,
                             .spare_sleepers = capture->spare_sleepers,
                             .in_place = capture->in_place,
                             .refresh_mappings = capture->refresh_mappings};
    second.options.stop = stop;
    for (size_t i = 0; !capture->all_threads && i < capture->threads.count; i++) {
        const struct thread_capture *first = capture->threads.items[i];
        struct thread_capture *captured = arena_alloc(capture->arena, sizeof(*captured));
        *captured = (struct thread_capture){.lwp = {.tid = first->lwp.tid, .gone = first->lwp.gone},
                                            .order = first->order};
        if (!captured->lwp.gone)
            lwp_read_state(capture->inferior->target, &captured->lwp);
        *LIST_PUSH(capture->arena, &second.threads) = captured;
    }
    TRY(capture_run_in_new_tracer(&second));
    bool any_complete = false;
    FOR_EACH (captured, &second.threads)
        any_complete |= thread_capture_is_complete(*captured);
    if (capture->all_threads && !any_complete)
        return error_new(ERROR_NO_PROCESS, "it has exited");
    adopt_second_capture(capture, &second);
    return NULL;
}

static struct error *finish(struct capture *capture, const struct finish_options *options)
{
    TRY(finish_once(capture, options));
    /* The first capture can show a further interpreter, and the second its borrowed states. */
    for (int repeats = 0; repeats < 2 && needs_second_capture(capture, options); repeats++) {
        struct error *error = repeat_capture(capture, capture->options.stop);
        /* Something else, such as another profiler, has attached since the first capture. */
        if (error && error->kind == ERROR_TRACED) {
            error_free(error);
            error = repeat_capture(capture, STOP_NONE);
        }
        if (error && capture->is_tick)
            return error;
        if (error) {
            capture->repeat_failure = arena_strdup(capture->arena, error->text);
            error_free(error);
            break;
        }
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
    if (!was_stopped && !lwp_was_scheduled(capture->inferior->target, &captured->lwp))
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
    TRY(capture_finish(&again, &(struct finish_options){.keeps_interpreter = true}));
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
