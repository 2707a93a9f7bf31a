/* See sleeper_registers.h. A pool has thousands of threads with one stack, and one stop serves for
 * all of them. */
#include "sleeper_registers.h"

#include <string.h>

#include "recapture.h"

bool sleeper_should_be_stopped(const struct capture *capture, const struct thread_capture *captured)
{
    return captured->read_method == READ_ASLEEP && captured->native.lacked_register &&
           capture->options.stop == STOP_SAFE && captured->lwp.state != 'D' &&
           lwp_stop_effect(capture->inferior->target, &captured->lwp) == STOP_RESTARTS;
}

static bool has_same_frames(const struct native_stack *guessed, const struct native_stack *exact)
{
    const struct native_frame *a = guessed->frames.items, *b = exact->frames.items;
    bool same = guessed->frames.count == exact->frames.count && !exact->truncated;
    for (size_t i = 0; same && i < exact->frames.count; i++)
        same = a[i].pc == b[i].pc && a[i].sp - a->sp == b[i].sp - b->sp && !b[i].guessed;
    return same;
}

/* The size of a frame that cannot grow follows from its function's prologue. So what a stop has
 * shown to be right for one thread is right for each with the same return addresses. */
static bool confirm_by_known(struct thread_capture *captured, const struct known_sleepers *known)
{
    struct native_stack *stack = &captured->native;
    if (stack->searched_stack || stack->truncated || captured->lwp.sp_may_be_stale)
        return false;
    FOR_EACH (other, &known->threads) {
        if (!has_same_frames(stack, &(*other)->native))
            continue;
        FOR_EACH (frame, &stack->frames)
            frame->guessed = false;
        stack->lacked_register = false;
        stack->confirmed = true;
        return true;
    }
    return false;
}

static bool is_unchanged(const struct thread_capture *before, const struct thread_capture *now)
{
    const struct region *a = &before->stack, *b = &now->stack;
    return thread_capture_is_in_syscall(now) && lwp_is_in_same_call(&before->lwp, &now->lwp) &&
           a->start == b->start && a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static struct error *stop_for_registers(struct capture *original, struct thread_capture *captured,
                                        bool *done)
{
    struct thread_capture stopped = {.lwp.tid = captured->lwp.tid}, *only = &stopped;
    struct capture capture = capture_of_one(original, &only);
    capture.needs_registers = capture.skips_python = true;
    lwp_read_state(original->inferior->target, &stopped.lwp);
    if (lwp_was_scheduled(original->inferior->target, &captured->lwp))
        return NULL;
    struct error *error = capture_run_in_new_tracer(&capture);
    if (error && error->kind != ERROR_TRACED)
        return error;
    original->recapture_pause += capture.pause;
    /* If the thread may not be stopped after all, its guessed frames stay. */
    *done = error || !thread_capture_is_complete(&stopped) ||
            (stopped.read_method == READ_ASLEEP && stopped.lwp.runs == captured->lwp.runs);
    error_free(error);
    if (*done || stopped.read_method != READ_STOPPED || !is_unchanged(captured, &stopped))
        return NULL;
    capture_unwind_copy(&capture, &stopped);
    if (stopped.native.read_outside_copy || stopped.native.met_unknown_code)
        return NULL;
    captured->lwp = stopped.lwp;
    captured->read_method = READ_STOPPED;
    captured->stopped_at = stopped.stopped_at;
    captured->sleep_length = stopped.sleep_length;
    captured->last_run = stopped.last_run;
    captured->native = stopped.native;
    *done = true;
    return NULL;
}

struct error *sleeper_complete_registers(struct capture *capture, struct thread_capture *captured,
                                         struct known_sleepers *known, bool *done)
{
    *done = captured->read_method != READ_ASLEEP || !captured->native.lacked_register ||
            confirm_by_known(captured, known) || !sleeper_should_be_stopped(capture, captured);
    if (*done || captured->lwp.sp_may_be_stale)
        return NULL;
    TRY(stop_for_registers(capture, captured, done));
    if (captured->read_method == READ_STOPPED)
        *LIST_PUSH(capture->arena, &known->threads) = captured;
    return NULL;
}
