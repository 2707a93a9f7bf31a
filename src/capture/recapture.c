/* Unwinds the copied stacks, and recaptures each thread whose copy gives a wrong or truncated
 * stack. A recaptured thread is from a later moment than the others. */
#include "recapture.h"

#include "perf_stack.h"
#include "sleeper_registers.h"

#define MAX_THOROUGH_RECAPTURES 3

struct capture capture_of_one(const struct capture *original, struct thread_capture **only)
{
    return (struct capture){.inferior = original->inferior,
                            .options = original->options,
                            .arena = original->arena,
                            .threads = {.items = only, .count = 1, .capacity = 1},
                            .is_tick = original->is_tick};
}

void capture_unwind_copy(struct capture *capture, struct thread_capture *captured)
{
    struct unwind_input input = {.lwp = &captured->lwp, .stack = captured->stack};
    if (thread_capture_is_complete(captured) && thread_capture_has_registers(captured) &&
        !captured->in_long_call)
        captured->native = unwind(capture->inferior->unwinder, &input, capture->arena);
}

static bool needs_new_mappings(const struct capture *capture, const struct thread_capture *captured)
{
    return captured->native.met_unknown_code ||
           native_stack_is_stale(&captured->native, capture->inferior->modules, &capture->replaced);
}

/* A running thread can be caught in the few instructions where its Python frames are half linked,
 * or where its code has no unwind table. */
static bool was_stopped_at_bad_moment(const struct thread_capture *captured, bool thorough)
{
    return captured->read_method == READ_STOPPED && captured->was_running &&
           (captured->python.truncated || (thorough && captured->native.truncated));
}

/* Captures one thread again, alone, and if need be unwinds it before it is released. If that fails,
 * the earlier capture stays, with its own reason for being truncated. */
static struct error *recapture(struct capture *original, struct thread_capture *captured)
{
    struct thread_capture recaptured = {.lwp = {.tid = captured->lwp.tid},
                                        .slept = captured->slept};
    struct thread_capture *only = &recaptured;
    bool mappings_changed = needs_new_mappings(original, captured);
    struct capture capture = capture_of_one(original, &only);
    capture.needs_registers = sleeper_should_be_stopped(original, captured);
    capture.spare_sleepers = original->spare_sleepers && !capture.needs_registers;
    capture.in_place = mappings_changed || captured->native.read_outside_copy;
    capture.refresh_mappings = mappings_changed;
    /* Unwinding the old copy again reads the new libraries' files while no thread is held. */
    if (mappings_changed)
        unwind(original->inferior->unwinder,
               &(struct unwind_input){.lwp = &captured->lwp, .stack = captured->stack},
               original->arena);
    lwp_read_state(original->inferior->target, &recaptured.lwp);
    struct error *error = capture_run_in_new_tracer(&capture);
    if (error && error->kind != ERROR_TRACED)
        return error;
    bool succeeded =
        !error && thread_capture_is_complete(&recaptured) && recaptured.read_method != READ_RUNNING;
    error_free(error);
    original->recapture_pause += capture.pause;
    if (succeeded) {
        if (!capture.in_place)
            capture_unwind_copy(&capture, &recaptured);
        capture.replaced = module_check_find_replaced(&capture.module_check, capture.arena);
        /* Only one thread may show as the GIL's holder, so the original capture decides which. */
        recaptured.holds_gil &= captured->holds_gil;
        recaptured.read_later = true;
        *captured = recaptured;
    }
    if (native_stack_is_stale(&captured->native, original->inferior->modules,
                              succeeded ? &capture.replaced : &original->replaced))
        captured->native =
            (struct native_stack){.truncated = "its code was unloaded while it was read"};
    return NULL;
}

/* Gets native frames for the threads that were read while they ran. In a dump, a thread that cannot
 * be sampled either has left its long call, so a stop or a read in its sleep may now succeed. */
static struct error *complete_running_threads(struct capture *capture, bool thorough)
{
    int64_t deadline = clock_now() + capture->options.timeout;
    int attempts = thorough ? MAX_THOROUGH_RECAPTURES : 1;
    for (int attempt = 0; attempt < attempts && clock_now() < deadline; attempt++) {
        TRY(perf_stack_sample_threads(capture));
        FOR_EACH (captured, &capture->threads) {
            if (thorough && capture->options.stop == STOP_SAFE && clock_now() < deadline &&
                thread_capture_is_complete(*captured) && !thread_capture_has_registers(*captured) &&
                !lwp_sleeps_in_hidden_call(&(*captured)->lwp))
                TRY(recapture(capture, *captured));
        }
    }
    return NULL;
}

struct error *capture_recapture(struct capture *capture, bool thorough)
{
    TRY(complete_running_threads(capture, thorough));
    capture->replaced = module_check_find_replaced(&capture->module_check, capture->arena);
    FOR_EACH (module, &capture->replaced)
        module_invalidate(*module);
    bool refresh = thorough || capture->replaced.count;
    FOR_EACH (captured, &capture->threads)
        refresh |= (*captured)->native.met_unknown_code || (*captured)->native.read_outside_copy;
    struct error *error = NULL;
    if (refresh)
        error = inferior_refresh_in_new_tracer(capture->inferior, capture->options.timeout);
    /* If the process has exited since, the stacks that were copied are still valid. */
    if (error && error->kind != ERROR_NO_PROCESS)
        return error;
    error_free(error);
    struct known_sleepers known = {0};
    FOR_EACH (item, &capture->threads) {
        struct thread_capture *captured = *item;
        if (!thread_capture_is_complete(captured))
            continue;
        bool needed = captured->native.read_outside_copy || needs_new_mappings(capture, captured);
        bool done = false;
        if (!needed)
            TRY(sleeper_complete_registers(capture, captured, &known, &done));
        needed = needed || (!done && sleeper_should_be_stopped(capture, captured));
        int max_attempts = thorough ? MAX_THOROUGH_RECAPTURES : 1;
        for (int attempt = 0; attempt < max_attempts; attempt++) {
            if (!needed && !was_stopped_at_bad_moment(captured, thorough))
                break;
            TRY(recapture(capture, captured));
            needed = false;
        }
    }
    return NULL;
}
