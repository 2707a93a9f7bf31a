/* See state_owners.h. Few programs lend states, so none is checked until a stack suggests it. */
#include "state_owners.h"

#include "copy_thread.h"

/* Of a running thread's stack, so much is read: the outermost part, which seldom changes. */
#define OUTER_STACK_BYTES ((size_t)64 << 10)

static struct pyrunner describe_running(struct capture *capture, const struct lwp *lwp)
{
    struct target *target = capture->inferior->target;
    struct region range = target_stack_range(target, lwp);
    size_t size = min_u64(range.size, OUTER_STACK_BYTES);
    uint8_t *bytes = arena_reserve(capture->arena, size);
    struct region copy = {.start = range.start + range.size - size, .bytes = bytes};
    copy.size = target_read_some(target, copy.start, bytes, size);
    return (struct pyrunner){.thread_pointer = lwp->thread_pointer, .range = range, .copy = copy};
}

static struct pyrunner describe_still(struct capture *capture,
                                      const struct thread_capture *captured)
{
    struct region copy =
        captured->stage == CAPTURE_COPIED ? captured->stack : copy_thread_stack(capture, captured);
    struct region range = target_stack_range(capture->inferior->target, &captured->lwp);
    return (struct pyrunner){.thread_pointer = captured->lwp.thread_pointer,
                             .range = copy,
                             .copy = copy,
                             .is_still = true,
                             .is_whole =
                                 copy.size && copy.start + copy.size == range.start + range.size};
}

static bool was_assigned(const struct capture *capture, const struct interpreter *python)
{
    return address_list_has(&capture->states_assigned, (uintptr_t)python);
}

void state_owners_assign(struct capture *capture, struct interpreter *python)
{
    if (!python_may_borrow_states(python))
        return;
    pyrunner_list runners = {0};
    FOR_EACH (item, &capture->threads) {
        const struct thread_capture *captured = *item;
        if (captured->stage < CAPTURE_READY || captured->released || captured->lwp.gone ||
            !captured->lwp.thread_pointer)
            continue;
        *LIST_PUSH(capture->arena, &runners) = captured->read_method == READ_RUNNING
                                                   ? describe_running(capture, &captured->lwp)
                                                   : describe_still(capture, captured);
    }
    python_assign_states(python, &runners);
    if (!was_assigned(capture, python))
        *LIST_PUSH(capture->arena, &capture->states_assigned) = (uintptr_t)python;
}

static size_t count_evaluators(const struct interpreter *python, const struct native_stack *native)
{
    size_t count = 0;
    FOR_EACH (native_frame, &native->frames) {
        const struct frame *frames;
        size_t inlined = symbolize_result(native_frame, &frames);
        count += inlined && python_is_evaluator(python, native_frame, &frames[inlined - 1]);
    }
    return count;
}

static bool fits_native_stack(const struct thread_capture *captured,
                              const struct interpreter *python, const struct pystack *stack)
{
    if (captured->native.on_coroutine || stack->truncated || !captured->native.frames.count)
        return true;
    size_t needed = 0, evaluators = count_evaluators(python, &captured->native);
    remote_addr anchor = 0;
    FOR_EACH (frame, &stack->frames) {
        needed += !stack->anchored || frame->anchor != anchor;
        anchor = frame->anchor;
    }
    if (captured->native.truncated)
        return evaluators <= needed + 1 && (needed || !evaluators);
    /* A running thread can be caught with an evaluator that has no frame yet. */
    return evaluators == needed || (captured->was_running && evaluators == needed + 1 && needed);
}

static bool suspect_unless_fits(const struct capture *capture,
                                const struct thread_capture *captured, struct interpreter *python,
                                const struct pystack *stack)
{
    if (!python || was_assigned(capture, python) || fits_native_stack(captured, python, stack))
        return false;
    python_suspect_borrowed_states(python);
    return true;
}

bool state_owners_need_recapture(struct capture *capture)
{
    bool suspected = false;
    for (size_t i = 0; i < capture->threads.count; i++) {
        const struct thread_capture *captured = capture->threads.items[i];
        if (!thread_capture_is_complete(captured))
            continue;
        suspected |=
            suspect_unless_fits(capture, captured, capture->inferior->python, &captured->python);
        FOR_EACH (other, &captured->other_python)
            suspected |= suspect_unless_fits(capture, captured, other->python, &other->stack);
    }
    return suspected;
}
