#include "lwpstack/capture.h"

#include <stdlib.h>
#include <string.h>

struct stack_merge {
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
static const struct frame *outermost_frame(const struct native_frame *native)
{
    const struct frame *frames;
    size_t count = symbolize_result(native, &frames);
    return count ? &frames[count - 1] : NULL;
}

static bool is_in_evaluator(const struct stack_merge *merge, size_t index)
{
    const struct frame *frame = outermost_frame(&merge->native_frames[index]);
    return frame && python_is_evaluator(merge->python, &merge->native_frames[index], frame);
}

static bool is_split_part(const struct native_frame *native)
{
    return strstr(outermost_frame(native)->full_function ?: "", ".part");
}

/* The compiler can split a function into a head, and a part that the head calls. */
static bool is_evaluator(const struct stack_merge *merge, size_t index)
{
    if (!is_in_evaluator(merge, index))
        return false;
    bool is_head = index && is_in_evaluator(merge, index - 1) &&
                   is_split_part(&merge->native_frames[index - 1]) &&
                   !is_split_part(&merge->native_frames[index]);
    return !is_head;
}

/* A call's own stack reaches from its stack pointer to its caller's. That of a signal return may
 * span two stacks, and that of the last call has no known end. */
static bool native_frame_contains(const struct stack_merge *merge, size_t index, remote_addr anchor)
{
    const struct native_frame *native = &merge->native_frames[index];
    if (anchor < native->sp || native->signal_return)
        return false;
    return index + 1 < merge->native_count ? anchor < native[1].sp : is_evaluator(merge, index);
}

static size_t find_anchor(const struct stack_merge *merge, size_t start, remote_addr anchor)
{
    size_t index = start;
    while (index < merge->native_count && !native_frame_contains(merge, index, anchor))
        index++;
    return index;
}

static size_t find_evaluator(const struct stack_merge *merge, size_t start)
{
    size_t index = start;
    while (index < merge->native_count && !is_evaluator(merge, index))
        index++;
    return index;
}

static void match_by_anchor(struct stack_merge *merge, bool native_complete)
{
    size_t candidate = 0;
    for (size_t i = 0; i < merge->python_count; i++) {
        if (i && merge->python_frames[i].anchor == merge->python_frames[i - 1].anchor) {
            merge->native_index[i] = merge->native_index[i - 1];
            continue;
        }
        /* The last frames of a chain that was cut have no anchor. */
        remote_addr anchor = merge->python_frames[i].anchor;
        candidate =
            anchor ? find_anchor(merge, candidate, anchor) : find_evaluator(merge, candidate);
        merge->native_index[i] = candidate;
        /* Past the end of a cut stack is where such frames belong. Otherwise one is missing. */
        if (candidate < merge->native_count)
            candidate++;
        else if (native_complete)
            merge->approximate = true;
    }
}

static bool is_entering_or_leaving(const struct stack_merge *merge, size_t evaluator)
{
    if (merge->native_frames[evaluator].interrupted)
        return true;
    const struct frame *callee =
        evaluator ? outermost_frame(&merge->native_frames[evaluator - 1]) : NULL;
    if (!callee)
        return false;
    if (!callee->function)
        return evaluator == 1 && merge->running;
    return text_equal(callee->function, "_Py_CheckFunctionResult");
}

static void match_by_count(struct stack_merge *merge, bool native_complete,
                           const struct pystack *python)
{
    size_t evaluators = 0, innermost = 0;
    for (size_t i = merge->native_count; i-- > 0;) {
        if (is_evaluator(merge, i)) {
            evaluators++;
            innermost = i;
        }
    }
    size_t subinterpreter_count = python->subinterpreter_frames;
    /* Another thread is running the subinterpreter that this one made. */
    if (native_complete && subinterpreter_count &&
        evaluators == merge->python_count - subinterpreter_count) {
        merge->python_frames += subinterpreter_count;
        merge->python_count -= subinterpreter_count;
    }
    /* An evaluator that is being entered or left has no frame. 3.5 checks its result meanwhile. The
     * frame that is missing can also be that of a subinterpreter which was made elsewhere. */
    size_t candidate = innermost;
    if (native_complete && evaluators == merge->python_count + 1 && !python->several_interpreters &&
        is_entering_or_leaving(merge, innermost)) {
        evaluators--;
        candidate++;
    }
    if (native_complete && !python->truncated)
        merge->approximate = evaluators != merge->python_count;
    else
        merge->approximate = evaluators && merge->python_count;

    for (size_t i = 0; i < merge->python_count; i++) {
        candidate = find_evaluator(merge, candidate);
        merge->native_index[i] = candidate;
        if (candidate < merge->native_count)
            candidate++;
    }
}

static void add_native_frame(struct thread *thread, const struct stack_merge *merge,
                             const struct native_frame *native, struct frame frame, bool innermost)
{
    frame.guessed = native->guessed;
    /* With no Python frames to stand for them, the interpreter's own are all there is. */
    frame.plumbing =
        merge->python_count && python_is_plumbing(merge->python, native, &frame, innermost);
    thread->frames.items[thread->frames.count++] = frame;
}

static bool runs_python_jit_code(const struct stack_merge *merge)
{
    for (size_t i = 0; i < min_u64(merge->native_index[0], merge->native_count); i++) {
        if (merge->native_frames[i].generated && python_has_jit(merge->python))
            return true;
    }
    return false;
}

static void add_python_frame(struct thread *thread, const struct stack_merge *merge, size_t index)
{
    struct frame *frame = &thread->frames.items[thread->frames.count++];
    *frame = python_describe(merge->python, &merge->python_frames[index]);
    if (merge->native_index[index] < merge->native_count)
        frame->address = merge->native_frames[merge->native_index[index]].pc;
    /* The JIT's code notes its position only before a call that could look at it. */
    if (index == 0 && merge->running && runs_python_jit_code(merge))
        frame->line = 0;
}

static void build_frames(struct thread *thread, const struct stack_merge *merge,
                         const text_list *kernel, struct arena *arena)
{
    const struct frame *symbolized;
    size_t total = merge->python_count + kernel->count, python_added = 0;
    for (size_t i = 0; i < merge->native_count; i++)
        total += symbolize_result(&merge->native_frames[i], &symbolized) ?: 1;
    thread->frames.items = arena_reserve(arena, total * sizeof(struct frame));
    thread->frames.capacity = total;

    FOR_EACH (name, kernel)
        thread->frames.items[thread->frames.count++] =
            (struct frame){.kind = FRAME_KERNEL, .function = *name, .full_function = *name};
    for (size_t i = 0; i < merge->native_count; i++) {
        const struct native_frame *native = &merge->native_frames[i];
        struct frame nameless = {.kind = FRAME_NATIVE, .address = native->pc, .offset = native->pc};
        size_t count = symbolize_result(native, &symbolized);
        /* What was inlined into an evaluator was called by the Python code that it runs. */
        for (size_t k = 0; k + 1 < count; k++)
            add_native_frame(thread, merge, native, symbolized[k], !python_added);
        while (python_added < merge->python_count && merge->native_index[python_added] == i)
            add_python_frame(thread, merge, python_added++);
        add_native_frame(thread, merge, native, count ? symbolized[count - 1] : nameless,
                         !python_added);
    }
    while (python_added < merge->python_count)
        add_python_frame(thread, merge, python_added++);
}

static bool runs_python(const struct stack_merge *merge)
{
    for (size_t i = 0; i < merge->native_count; i++) {
        if (!merge->native_frames[i].interrupted && is_evaluator(merge, i))
            return true;
    }
    return false;
}

/* After a fork, 2.7 keeps the states of the threads that are gone, and a native thread that gets
 * the stack of one has its ID too. */
static bool enters_interpreter(const struct stack_merge *merge)
{
    for (size_t i = 0; i < merge->native_count; i++) {
        const struct frame *frame = outermost_frame(&merge->native_frames[i]);
        if (merge->native_frames[i].guessed ||
            (frame && python_is_plumbing(merge->python, &merge->native_frames[i], frame, true)))
            return true;
    }
    return false;
}

static bool is_collecting_garbage(const struct stack_merge *merge)
{
    for (size_t i = 0; i < merge->native_count; i++) {
        const struct frame *frame = outermost_frame(&merge->native_frames[i]);
        if (frame && python_is_collector(merge->python, &merge->native_frames[i], frame))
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
    struct stack_merge merge = {
        .python = python,
        .running = thread.state == 'R',
        .native_frames = captured->native.frames.items,
        .native_count = captured->native.frames.count,
        .python_frames = captured->python.frames.items,
        .python_count = captured->python.frames.count,
        .native_index = arena_reserve(&scratch, captured->python.frames.count * sizeof(size_t)),
    };
    bool native_complete = !thread.native_truncated && !captured->native.on_coroutine;
    if (merge.python_count && native_complete && !captured->python.anchored &&
        !enters_interpreter(&merge))
        merge.python_count = 0;
    if (merge.python_count && captured->python.anchored)
        match_by_anchor(&merge, native_complete);
    else if (merge.python_count)
        match_by_count(&merge, native_complete, &captured->python);
    else if (python && !thread.python_truncated && runs_python(&merge))
        thread.python_truncated = "it runs Python code, but the interpreter lists no frames for it";
    thread.approximate = merge.approximate;
    thread.in_gc = python && is_collecting_garbage(&merge);
    /* One that woke before its stop has left those frames. */
    bool kernel_stack_valid = thread_capture_is_in_syscall(captured) || thread.state == 'T';
    build_frames(&thread, &merge, kernel_stack_valid ? &captured->kernel_stack : &(text_list){0},
                 arena);
    return thread;
}
