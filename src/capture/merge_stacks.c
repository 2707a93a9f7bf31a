#include "lwpstack/capture.h"

#include <stdlib.h>
#include <string.h>

struct merge_state {
    const struct interpreter *python;
    const struct native_frame *native_frames;
    size_t native_count;
    const struct pyframe *python_frames;
    size_t python_count;
    /* For each Python frame, the index of the call that runs it; `native_count` if none was found.
     */
    size_t *native_index;
    bool running, approximate;
};

/* The frame of the call itself, without those inlined into it, or NULL. */
static const struct frame *own_frame(const struct native_frame *call)
{
    const struct frame *frames;
    size_t count = symbolize_result(call, &frames);
    return count ? &frames[count - 1] : NULL;
}

static bool is_in_evaluator(const struct merge_state *merge_state, size_t index)
{
    const struct frame *frame = own_frame(&merge_state->native_frames[index]);
    return frame &&
           python_is_evaluator(merge_state->python, &merge_state->native_frames[index], frame);
}

static bool is_part(const struct native_frame *call)
{
    return strstr(own_frame(call)->full_function ?: "", ".part");
}

/* The compiler can split a function into a head, and a part that the head calls. */
static bool is_evaluator(const struct merge_state *merge_state, size_t index)
{
    return is_in_evaluator(merge_state, index) &&
           !(index && is_in_evaluator(merge_state, index - 1) &&
             is_part(&merge_state->native_frames[index - 1]) &&
             !is_part(&merge_state->native_frames[index]));
}

/* A call's own stack reaches from its stack pointer to its caller's. That of a signal return may
 * span two stacks, and that of the last call has no known end. */
static bool call_contains(const struct merge_state *merge_state, size_t index, remote_addr anchor)
{
    const struct native_frame *call = &merge_state->native_frames[index];
    if (anchor < call->sp || call->signal_return)
        return false;
    return index + 1 < merge_state->native_count ? anchor < call[1].sp
                                                 : is_evaluator(merge_state, index);
}

static void place_by_anchor(struct merge_state *merge_state, bool native_complete)
{
    size_t host = 0;
    for (size_t i = 0; i < merge_state->python_count; i++) {
        size_t next = host;
        if (i && merge_state->python_frames[i].anchor == merge_state->python_frames[i - 1].anchor) {
            merge_state->native_index[i] = merge_state->native_index[i - 1];
            continue;
        }
        /* The last frames of a chain that was cut have no anchor. */
        remote_addr anchor = merge_state->python_frames[i].anchor;
        while (
            next < merge_state->native_count &&
            !(anchor ? call_contains(merge_state, next, anchor) : is_evaluator(merge_state, next)))
            next++;
        /* Past the end of a cut stack is where such frames belong. Otherwise one is missing. */
        merge_state->approximate |= next == merge_state->native_count && native_complete;
        merge_state->native_index[i] = next;
        host = next + (next < merge_state->native_count);
    }
}

static void place_by_count(struct merge_state *merge_state, bool native_complete,
                           const struct pystack *python)
{
    size_t evaluators = 0, innermost = 0;
    for (size_t i = merge_state->native_count; i-- > 0;) {
        if (is_evaluator(merge_state, i)) {
            evaluators++;
            innermost = i;
        }
    }
    size_t borrowed = python->subinterpreter_frames;
    /* Another thread is running the subinterpreter that this one made. */
    if (native_complete && borrowed && evaluators == merge_state->python_count - borrowed) {
        merge_state->python_frames += borrowed;
        merge_state->python_count -= borrowed;
    }
    /* An evaluator that is being entered or left has no frame. 3.5 checks its result meanwhile. The
     * frame that is missing can also be that of a subinterpreter which was made elsewhere. */
    const struct frame *callee =
        innermost ? own_frame(&merge_state->native_frames[innermost - 1]) : NULL;
    bool in_transit = evaluators && !python->several_interpreters &&
                      (merge_state->native_frames[innermost].interrupted ||
                       (callee && text_equal(callee->function, "_Py_CheckFunctionResult")) ||
                       (innermost == 1 && merge_state->running && callee && !callee->function));
    bool skip = in_transit && native_complete && evaluators == merge_state->python_count + 1;
    if (native_complete && !python->truncated)
        merge_state->approximate = evaluators - skip != merge_state->python_count;
    else
        merge_state->approximate = evaluators && merge_state->python_count;

    size_t host = innermost + skip;
    for (size_t i = 0; i < merge_state->python_count; i++) {
        while (host < merge_state->native_count && !is_evaluator(merge_state, host))
            host++;
        merge_state->native_index[i] = host;
        host += host < merge_state->native_count;
    }
}

static void add_native(struct thread *thread, const struct merge_state *merge_state,
                       const struct native_frame *call, struct frame frame, bool innermost)
{
    frame.guessed = call->guessed;
    /* With no Python frames to stand for them, the interpreter's own are all there is. */
    frame.plumbing = merge_state->python_count &&
                     python_is_plumbing(merge_state->python, call, &frame, innermost);
    thread->frames.items[thread->frames.count++] = frame;
}

static void add_python(struct thread *thread, const struct merge_state *merge_state, size_t index)
{
    struct frame *frame = &thread->frames.items[thread->frames.count++];
    *frame = python_describe(merge_state->python, &merge_state->python_frames[index]);
    if (merge_state->native_index[index] < merge_state->native_count)
        frame->address = merge_state->native_frames[merge_state->native_index[index]].pc;
    /* The JIT's code notes its position only before a call that could look at it. */
    for (size_t i = 0; !index && merge_state->running &&
                       i < min_u64(merge_state->native_index[0], merge_state->native_count);
         i++)
        frame->line = merge_state->native_frames[i].generated && python_has_jit(merge_state->python)
                          ? 0
                          : frame->line;
}

static void merge(struct thread *thread, const struct merge_state *merge_state,
                  const text_list *kernel, struct arena *arena)
{
    const struct frame *names;
    size_t total = merge_state->python_count + kernel->count, placed = 0;
    for (size_t i = 0; i < merge_state->native_count; i++)
        total += symbolize_result(&merge_state->native_frames[i], &names) ?: 1;
    thread->frames.items = arena_reserve(arena, total * sizeof(struct frame));
    thread->frames.capacity = total;

    FOR_EACH (name, kernel)
        thread->frames.items[thread->frames.count++] =
            (struct frame){.kind = FRAME_KERNEL, .function = *name, .full_function = *name};
    for (size_t i = 0; i < merge_state->native_count; i++) {
        const struct native_frame *call = &merge_state->native_frames[i];
        struct frame nameless = {.kind = FRAME_NATIVE, .address = call->pc, .offset = call->pc};
        size_t count = symbolize_result(call, &names);
        /* What was inlined into an evaluator was called by the Python code that it runs. */
        for (size_t k = 0; k + 1 < count; k++)
            add_native(thread, merge_state, call, names[k], !placed);
        while (placed < merge_state->python_count && merge_state->native_index[placed] == i)
            add_python(thread, merge_state, placed++);
        add_native(thread, merge_state, call, count ? names[count - 1] : nameless, !placed);
    }
    while (placed < merge_state->python_count)
        add_python(thread, merge_state, placed++);
}

static bool runs_python(const struct merge_state *merge_state)
{
    for (size_t i = 0; i < merge_state->native_count; i++) {
        if (!merge_state->native_frames[i].interrupted && is_evaluator(merge_state, i))
            return true;
    }
    return false;
}

/* After a fork, 2.7 keeps the states of the threads that are gone, and a native thread that gets
 * the stack of one has its ID too. */
static bool enters_interpreter(const struct merge_state *merge_state)
{
    for (size_t i = 0; i < merge_state->native_count; i++) {
        const struct frame *frame = own_frame(&merge_state->native_frames[i]);
        if (merge_state->native_frames[i].guessed ||
            (frame &&
             python_is_plumbing(merge_state->python, &merge_state->native_frames[i], frame, true)))
            return true;
    }
    return false;
}

static bool collects(const struct merge_state *merge_state)
{
    for (size_t i = 0; i < merge_state->native_count; i++) {
        const struct frame *frame = own_frame(&merge_state->native_frames[i]);
        if (frame &&
            python_is_collector(merge_state->python, &merge_state->native_frames[i], frame))
            return true;
    }
    return false;
}

/* The state was read a moment before the stack, and must not contradict it. */
static char state_at_capture(const struct thread_capture *captured)
{
    const struct lwp *lwp = &captured->lwp;
    bool asleep = captured->read_method == READ_STOPPED ? lwp->asleep || lwp->stopped_asleep
                                                        : captured->read_method == READ_ASLEEP;
    if (!asleep && !lwp->asleep)
        return 'R';
    return (char)(lwp->state == 'R' || !lwp->state ? 'S' : lwp->state);
}

struct thread merge_stacks(const struct thread_capture *captured, const struct interpreter *python,
                           struct arena *arena)
{
    struct thread thread = {
        .tid = captured->lwp.tid,
        .name = captured->lwp.name_unknown ? NULL : captured->lwp.name,
        .state = state_at_capture(captured),
        .read_method = captured->read_method,
        .holds_gil = captured->holds_gil,
        .awaits_gil = captured->awaits_gil && !captured->holds_gil,
        .native_truncated = captured->read_method == READ_RUNNING
                                ? "the thread was running, and was not stopped"
                                : captured->native.truncated,
        .python_truncated = captured->python.truncated,
    };
    SCOPED_ARENA(scratch);
    struct merge_state merge_state = {
        .python = python,
        .running = thread.state == 'R',
        .native_frames = captured->native.frames.items,
        .native_count = captured->native.frames.count,
        .python_frames = captured->python.frames.items,
        .python_count = captured->python.frames.count,
        .native_index = arena_reserve(&scratch, captured->python.frames.count * sizeof(size_t)),
    };
    bool whole = !thread.native_truncated && !captured->native.on_coroutine;
    if (merge_state.python_count && whole && !captured->python.anchored &&
        !enters_interpreter(&merge_state))
        merge_state.python_count = 0;
    if (merge_state.python_count && captured->python.anchored)
        place_by_anchor(&merge_state, whole);
    else if (merge_state.python_count)
        place_by_count(&merge_state, whole, &captured->python);
    else if (python && !thread.python_truncated && runs_python(&merge_state))
        thread.python_truncated = "it runs Python code, but the interpreter lists no frames for it";
    thread.approximate = merge_state.approximate;
    thread.in_gc = python && collects(&merge_state);
    /* One that woke before its stop has left those frames. */
    bool slept_on = thread_capture_is_in_syscall(captured) || thread.state == 'T';
    merge(&thread, &merge_state, slept_on ? &captured->kernel_stack : &(text_list){0}, arena);
    return thread;
}
