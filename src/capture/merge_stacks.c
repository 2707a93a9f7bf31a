/* Merges a thread's Python frames into its native stack.
 *
 * Each Python frame goes just inside its evaluator: the native frame of the interpreter's
 * evaluation function that runs it. From Python 3.10, a frame has an anchor, an address in that
 * evaluator's stack memory. Before 3.10 each frame has an evaluator of its own, so the two are
 * paired off in order. All stacks here are innermost first. */
#include "lwpstack/capture.h"

#include <stdlib.h>
#include <string.h>

/* The merging of one interpreter's frames. A thread has one for each copy of Python. */
struct stack_merge {
    const struct interpreter *python;
    const struct native_frame *native_frames;
    size_t native_count;
    const struct pyframe *python_frames;
    size_t python_count;
    /* For each Python frame, the index of its evaluator, or `native_count` if none was found. */
    size_t *native_index;
    size_t added;     /* how many of the Python frames are in the merged stack so far */
    bool running;     /* the thread was in state R */
    bool approximate; /* the order of Python and native frames is not certain */
    bool first_lines; /* as in struct capture_options */
};

typedef LIST(struct stack_merge) merge_list;

/* Returns the native frame's own function, as opposed to those inlined into it, or NULL. */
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

/* The compiler can split a function into a head and a ".part" function that the head calls. Only
 * the part counts as an evaluator then, so that the pair is not counted twice. */
static bool is_evaluator(const struct stack_merge *merge, size_t index)
{
    if (!is_in_evaluator(merge, index))
        return false;
    bool is_head = index && is_in_evaluator(merge, index - 1) &&
                   is_split_part(&merge->native_frames[index - 1]) &&
                   !is_split_part(&merge->native_frames[index]);
    return !is_head;
}

/* A native frame's stack memory reaches from its stack pointer to its caller's. A signal
 * trampoline's range may span two stacks, so it never matches. The outermost frame has no known
 * end, so it matches only if it is an evaluator. */
static bool native_frame_contains(const struct stack_merge *merge, size_t index, remote_addr anchor)
{
    const struct native_frame *native = &merge->native_frames[index];
    if (anchor < native->sp || native->signal_return)
        return false;
    return index + 1 < merge->native_count ? anchor < native[1].sp : is_evaluator(merge, index);
}

/* Returns the first native frame from `start` that contains `anchor`, or `native_count`. */
static size_t find_anchor(const struct stack_merge *merge, size_t start, remote_addr anchor)
{
    size_t index = start;
    while (index < merge->native_count && !native_frame_contains(merge, index, anchor))
        index++;
    return index;
}

/* Returns the first evaluator from `start`, or `native_count`. */
static size_t find_evaluator(const struct stack_merge *merge, size_t start)
{
    size_t index = start;
    while (index < merge->native_count && !is_evaluator(merge, index))
        index++;
    return index;
}

/* Fills in `native_index` from the anchors. Python frames with one anchor share an evaluator. */
static void match_by_anchor(struct stack_merge *merge, bool native_complete)
{
    size_t candidate = 0;
    for (size_t i = 0; i < merge->python_count; i++) {
        if (i && merge->python_frames[i].anchor == merge->python_frames[i - 1].anchor) {
            merge->native_index[i] = merge->native_index[i - 1];
            continue;
        }
        /* The outermost frames of a truncated Python stack have no anchor. */
        remote_addr anchor = merge->python_frames[i].anchor;
        candidate =
            anchor ? find_anchor(merge, candidate, anchor) : find_evaluator(merge, candidate);
        merge->native_index[i] = candidate;
        /* A Python frame with no evaluator belongs beyond the end of a truncated native stack. In a
         * complete one, a native frame must be missing. */
        if (candidate < merge->native_count)
            candidate++;
        else if (native_complete)
            merge->approximate = true;
    }
}

/* Whether the evaluator may have been caught before it linked its Python frame, or after it
 * unlinked it. It is then running its own code or, in Python 3.5, checking its result in a function
 * that has no name in a stripped interpreter. */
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

/* Fills in `native_index` by giving each Python frame the next evaluator. */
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
    /* With one evaluator too many, the innermost is skipped if it may have no Python frame just
     * now. */
    size_t candidate = innermost;
    if (native_complete && evaluators == merge->python_count + 1 &&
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

/* `innermost` says that neither a Python frame nor a named builtin lies inside this frame. */
static void add_native_frame(struct thread *thread, const merge_list *merges,
                             const struct native_frame *native, struct frame frame, bool innermost)
{
    frame.address = native->pc;
    frame.guessed = native->guessed;
    frame.plumbing = false;
    /* With no Python frames to show in their place, the interpreter's frames are not plumbing. */
    FOR_EACH (merge, merges)
        frame.plumbing |=
            merge->python_count && python_is_plumbing(merge->python, native, &frame, innermost);
    thread->frames.items[thread->frames.count++] = frame;
}

/* Whether the innermost Python frame is being run as code that CPython's JIT generated. */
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
    /* JIT code updates the frame's position only before a call that could read it, so the line of a
     * running frame is unknown. */
    if (index == 0 && merge->running && runs_python_jit_code(merge))
        frame->line = 0;
    if (merge->first_lines)
        frame->line = python_first_line(&merge->python_frames[index]);
}

/* Adds the Python frames whose evaluator is the native frame `index`. Returns whether there were
 * any. */
static bool add_python_frames(struct thread *thread, const merge_list *merges, size_t index)
{
    size_t before = thread->frames.count;
    FOR_EACH (merge, merges) {
        while (merge->added < merge->python_count && merge->native_index[merge->added] <= index)
            add_python_frame(thread, merge, merge->added++);
    }
    return thread->frames.count > before;
}

static void build_frames(struct thread *thread, const struct native_stack *stack,
                         const merge_list *merges, const text_list *kernel, struct arena *arena)
{
    const struct frame *symbolized;
    size_t total = kernel->count;
    bool has_python = false, has_builtin = false;
    FOR_EACH (merge, merges)
        total += merge->python_count;
    FOR_EACH (native, &stack->frames)
        total += symbolize_result(native, &symbolized) ?: 1;
    thread->frames.items = arena_reserve(arena, total * sizeof(struct frame));
    thread->frames.capacity = total;

    FOR_EACH (name, kernel)
        thread->frames.items[thread->frames.count++] =
            (struct frame){.kind = FRAME_KERNEL, .function = *name, .full_function = *name};
    for (size_t i = 0; i < stack->frames.count; i++) {
        const struct native_frame *native = &stack->frames.items[i];
        struct frame nameless = {.kind = FRAME_NATIVE, .offset = native->pc};
        size_t count = symbolize_result(native, &symbolized);
        /* Functions inlined into an evaluator were called by the Python code that it runs, so they
         * go inside the Python frames. */
        for (size_t k = 0; k + 1 < count; k++)
            add_native_frame(thread, merges, native, symbolized[k], !has_python);
        has_python |= add_python_frames(thread, merges, i);
        add_native_frame(thread, merges, native, count ? symbolized[count - 1] : nameless,
                         !has_python && !has_builtin);
        const struct frame *added = &thread->frames.items[thread->frames.count - 1];
        FOR_EACH (merge, merges)
            has_builtin |= merge->python_count && python_is_builtin(merge->python, native, added);
    }
    add_python_frames(thread, merges, stack->frames.count);
}

/* A greenlet's native stack ends where the greenlet began. The frames of its parents, to which it
 * returns in the end, follow as if they were its callers. */
static void add_parent_greenlets(struct thread *thread, const struct stack_merge *merge,
                                 const struct pystack *python, struct arena *arena)
{
    FOR_EACH (parent, &python->parent_frames) {
        struct frame *frame = LIST_PUSH(arena, &thread->frames);
        *frame = python_describe(merge->python, parent);
        frame->in_parent = true;
    }
    if (merge->native_count && merge->native_frames[merge->native_count - 1].starts_greenlet &&
        !python->has_all_parents && !thread->python_truncated)
        thread->python_truncated = "it runs a greenlet, whose parents' frames could not be read";
}

static bool runs_python(const struct stack_merge *merge)
{
    for (size_t i = 0; i < merge->native_count; i++) {
        if (!merge->native_frames[i].interrupted && is_evaluator(merge, i))
            return true;
    }
    return false;
}

/* Whether the native stack passes through the interpreter, or may do so where it is guessed. If it
 * does not, the Python frames are another thread's: after a fork, Python 2.7 keeps the states of
 * the threads that are gone, and a native thread that reuses such a thread's stack also gets its
 * thread pointer. */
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

/* Returns the thread's state letter. The kernel's was read a moment before the stack, so it is
 * corrected where it would contradict the stack. */
static char state_at_capture(const struct thread_capture *captured)
{
    const struct lwp *lwp = &captured->lwp;
    bool asleep = captured->read_method == READ_STOPPED ? lwp->asleep || lwp->stopped_asleep
                                                        : captured->read_method == READ_ASLEEP;
    if (!asleep && !lwp->asleep && !lwp_sleeps_in_hidden_call(lwp))
        return 'R';
    return (char)(lwp->state == 'R' || !lwp->state ? 'S' : lwp->state);
}

static const char *explain_native_end(const struct thread_capture *captured)
{
    if (thread_capture_has_registers(captured))
        return captured->native.truncated;
    return lwp_sleeps_in_hidden_call(&captured->lwp)
               ? "the thread sleeps in a call that /proc does not show, and was not stopped"
               : "the thread was running, and was not stopped";
}

/* Finds the evaluators of one interpreter's frames, and notes in `thread` what that shows. */
static struct stack_merge match_frames(struct thread *thread, const struct thread_capture *captured,
                                       const struct interpreter *python,
                                       const struct pystack *stack, struct arena *arena)
{
    struct stack_merge merge = {
        .python = python,
        .running = thread->state == 'R',
        .first_lines = captured->first_lines,
        .native_frames = captured->native.frames.items,
        .native_count = captured->native.frames.count,
        .python_frames = stack->frames.items,
        .python_count = stack->frames.count,
        .native_index = arena_reserve(arena, stack->frames.count * sizeof(size_t)),
    };
    bool native_complete = !thread->native_truncated && !captured->native.on_coroutine;
    thread->python_truncated = thread->python_truncated ?: stack->truncated;
    if (merge.python_count && native_complete && !stack->anchored && !enters_interpreter(&merge))
        merge.python_count = 0;
    if (merge.python_count && stack->anchored)
        match_by_anchor(&merge, native_complete);
    else if (merge.python_count)
        match_by_count(&merge, native_complete, stack);
    else if (python && !thread->python_truncated && runs_python(&merge))
        thread->python_truncated =
            "it runs Python code, but the interpreter lists no frames for it";
    thread->approximate |= merge.approximate;
    thread->in_gc |= python && is_collecting_garbage(&merge);
    return merge;
}

struct thread merge_stacks(const struct thread_capture *captured, const struct interpreter *python,
                           struct arena *arena)
{
    struct thread thread = {
        .tid = captured->lwp.tid,
        .name = captured->lwp.name_unknown ? NULL : captured->lwp.name,
        .pthread_id = captured->lwp.thread_pointer,
        .has_python_state = captured->python.has_state,
        .state = state_at_capture(captured),
        .read_method = captured->read_method,
        .read_later = captured->read_later,
        .holds_gil = captured->holds_gil,
        .awaits_gil = captured->awaits_gil && !captured->holds_gil,
        .native_truncated = explain_native_end(captured),
        .approximate = captured->approximate,
    };
    SCOPED_ARENA(scratch);
    merge_list merges = {0};
    *LIST_PUSH(&scratch, &merges) =
        match_frames(&thread, captured, python, &captured->python, &scratch);
    FOR_EACH (other, &captured->other_python)
        *LIST_PUSH(&scratch, &merges) =
            match_frames(&thread, captured, other->python, &other->stack, &scratch);
    /* A thread that woke before it was stopped has left the kernel frames that were read. */
    bool kernel_stack_valid = thread_capture_is_in_syscall(captured) || thread.state == 'T';
    build_frames(&thread, &captured->native, &merges,
                 kernel_stack_valid ? &captured->kernel_stack : &(text_list){0}, arena);
    add_parent_greenlets(&thread, merges.items, &captured->python, arena);
    origin_refine(&thread);
    return thread;
}
