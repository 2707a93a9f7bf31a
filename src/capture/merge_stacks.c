#include "lwpstack/capture.h"

#include <stdlib.h>
#include <string.h>

struct loom {
    const struct interpreter *python;
    const struct call *calls;
    size_t call_count;
    const struct pyframe *frames;
    size_t frame_count;
    /* For each Python frame, the index of the call that runs it; `call_count` if none was found. */
    size_t *hosts;
    bool running, approximate;
};

/* The frame of the call itself, without those inlined into it, or NULL. */
static const struct frame *own_frame(const struct call *call)
{
    const struct frame *frames;
    size_t count = names_of_call(call, &frames);
    return count ? &frames[count - 1] : NULL;
}

static bool is_in_evaluator(const struct loom *loom, size_t index)
{
    const struct frame *frame = own_frame(&loom->calls[index]);
    return frame && python_is_evaluator(loom->python, &loom->calls[index], frame);
}

static bool is_part(const struct call *call)
{
    return strstr(own_frame(call)->full_function ?: "", ".part");
}

/* The compiler can split a function into a head, and a part that the head calls. */
static bool is_evaluator(const struct loom *loom, size_t index)
{
    return is_in_evaluator(loom, index) &&
           !(index && is_in_evaluator(loom, index - 1) && is_part(&loom->calls[index - 1]) &&
             !is_part(&loom->calls[index]));
}

/* A call's own stack reaches from its stack pointer to its caller's. That of a signal return may
 * span two stacks, and that of the last call has no known end. */
static bool call_contains(const struct loom *loom, size_t index, remote_addr anchor)
{
    const struct call *call = &loom->calls[index];
    if (anchor < call->sp || call->signal_return)
        return false;
    return index + 1 < loom->call_count ? anchor < call[1].sp : is_evaluator(loom, index);
}

static void place_by_anchor(struct loom *loom, bool native_complete)
{
    size_t host = 0;
    for (size_t i = 0; i < loom->frame_count; i++) {
        size_t next = host;
        if (i && loom->frames[i].anchor == loom->frames[i - 1].anchor) {
            loom->hosts[i] = loom->hosts[i - 1];
            continue;
        }
        /* The last frames of a chain that was cut have no anchor. */
        remote_addr anchor = loom->frames[i].anchor;
        while (next < loom->call_count &&
               !(anchor ? call_contains(loom, next, anchor) : is_evaluator(loom, next)))
            next++;
        /* Past the end of a cut stack is where such frames belong. Otherwise one is missing. */
        loom->approximate |= next == loom->call_count && native_complete;
        loom->hosts[i] = next;
        host = next + (next < loom->call_count);
    }
}

static void place_by_count(struct loom *loom, bool native_complete, const struct pystack *python)
{
    size_t evaluators = 0, innermost = 0;
    for (size_t i = loom->call_count; i-- > 0;) {
        if (is_evaluator(loom, i)) {
            evaluators++;
            innermost = i;
        }
    }
    size_t borrowed = python->borrowed;
    /* Another thread is running the subinterpreter that this one made. */
    if (native_complete && borrowed && evaluators == loom->frame_count - borrowed) {
        loom->frames += borrowed;
        loom->frame_count -= borrowed;
    }
    /* An evaluator that is being entered or left has no frame. 3.5 checks its result meanwhile. The
     * frame that is missing can also be that of a subinterpreter which was made elsewhere. */
    const struct frame *callee = innermost ? own_frame(&loom->calls[innermost - 1]) : NULL;
    bool in_transit = evaluators && !python->among_several &&
                      (loom->calls[innermost].interrupted ||
                       (callee && text_equal(callee->function, "_Py_CheckFunctionResult")) ||
                       (innermost == 1 && loom->running && callee && !callee->function));
    bool skip = in_transit && native_complete && evaluators == loom->frame_count + 1;
    if (native_complete && !python->cut)
        loom->approximate = evaluators - skip != loom->frame_count;
    else
        loom->approximate = evaluators && loom->frame_count;

    size_t host = innermost + skip;
    for (size_t i = 0; i < loom->frame_count; i++) {
        while (host < loom->call_count && !is_evaluator(loom, host))
            host++;
        loom->hosts[i] = host;
        host += host < loom->call_count;
    }
}

static void add_native(struct thread *thread, const struct loom *loom, const struct call *call,
                       struct frame frame, bool innermost)
{
    frame.guessed = call->guessed;
    /* With no Python frames to stand for them, the interpreter's own are all there is. */
    frame.plumbing = loom->frame_count && python_is_plumbing(loom->python, call, &frame, innermost);
    thread->frames.items[thread->frames.count++] = frame;
}

static void add_python(struct thread *thread, const struct loom *loom, size_t index)
{
    struct frame *frame = &thread->frames.items[thread->frames.count++];
    *frame = python_describe(loom->python, &loom->frames[index]);
    if (loom->hosts[index] < loom->call_count)
        frame->address = loom->calls[loom->hosts[index]].pc;
    /* The JIT's code notes its position only before a call that could look at it. */
    for (size_t i = 0; !index && loom->running && i < min_u64(loom->hosts[0], loom->call_count);
         i++)
        frame->line = loom->calls[i].generated && python_has_jit(loom->python) ? 0 : frame->line;
}

static void merge(struct thread *thread, const struct loom *loom, const text_list *kernel,
                  struct arena *arena)
{
    const struct frame *names;
    size_t total = loom->frame_count + kernel->count, placed = 0;
    for (size_t i = 0; i < loom->call_count; i++)
        total += names_of_call(&loom->calls[i], &names) ?: 1;
    thread->frames.items = arena_reserve(arena, total * sizeof(struct frame));
    thread->frames.capacity = total;

    FOR_EACH (name, kernel)
        thread->frames.items[thread->frames.count++] =
            (struct frame){.kind = FRAME_KERNEL, .function = *name, .full_function = *name};
    for (size_t i = 0; i < loom->call_count; i++) {
        const struct call *call = &loom->calls[i];
        struct frame nameless = {.kind = FRAME_NATIVE, .address = call->pc, .offset = call->pc};
        size_t count = names_of_call(call, &names);
        /* What was inlined into an evaluator was called by the Python code that it runs. */
        for (size_t k = 0; k + 1 < count; k++)
            add_native(thread, loom, call, names[k], !placed);
        while (placed < loom->frame_count && loom->hosts[placed] == i)
            add_python(thread, loom, placed++);
        add_native(thread, loom, call, count ? names[count - 1] : nameless, !placed);
    }
    while (placed < loom->frame_count)
        add_python(thread, loom, placed++);
}

static bool runs_python(const struct loom *loom)
{
    for (size_t i = 0; i < loom->call_count; i++) {
        if (!loom->calls[i].interrupted && is_evaluator(loom, i))
            return true;
    }
    return false;
}

/* After a fork, 2.7 keeps the states of the threads that are gone, and a native thread that gets
 * the stack of one has its ID too. */
static bool enters_interpreter(const struct loom *loom)
{
    for (size_t i = 0; i < loom->call_count; i++) {
        const struct frame *frame = own_frame(&loom->calls[i]);
        if (loom->calls[i].guessed ||
            (frame && python_is_plumbing(loom->python, &loom->calls[i], frame, true)))
            return true;
    }
    return false;
}

static bool collects(const struct loom *loom)
{
    for (size_t i = 0; i < loom->call_count; i++) {
        const struct frame *frame = own_frame(&loom->calls[i]);
        if (frame && python_is_collector(loom->python, &loom->calls[i], frame))
            return true;
    }
    return false;
}

/* The state was read a moment before the stack, and must not contradict it. */
static char state_at_capture(const struct take *take)
{
    const struct lwp *lwp = &take->lwp;
    bool asleep = take->reading == READ_STOPPED ? lwp->asleep || lwp->stopped_asleep
                                                : take->reading == READ_ASLEEP;
    if (!asleep && !lwp->asleep)
        return 'R';
    return (char)(lwp->state == 'R' || !lwp->state ? 'S' : lwp->state);
}

struct thread weave(const struct take *take, const struct interpreter *python, struct arena *arena)
{
    struct thread thread = {
        .tid = take->lwp.tid,
        .name = take->lwp.name,
        .state = state_at_capture(take),
        .reading = take->reading,
        .holds_gil = take->holds_gil,
        .awaits_gil = take->awaits_gil && !take->holds_gil,
        .native_cut = take->reading == READ_RUNNING ? "the thread was running, and was not stopped"
                                                    : take->native.cut,
        .python_cut = take->python.cut,
    };
    SCOPED_ARENA(scratch);
    struct loom loom = {
        .python = python,
        .running = thread.state == 'R',
        .calls = take->native.calls.items,
        .call_count = take->native.calls.count,
        .frames = take->python.frames.items,
        .frame_count = take->python.frames.count,
        .hosts = arena_reserve(&scratch, take->python.frames.count * sizeof(size_t)),
    };
    bool whole = !thread.native_cut && !take->native.on_coroutine;
    if (loom.frame_count && whole && !take->python.anchored && !enters_interpreter(&loom))
        loom.frame_count = 0;
    if (loom.frame_count && take->python.anchored)
        place_by_anchor(&loom, whole);
    else if (loom.frame_count)
        place_by_count(&loom, whole, &take->python);
    else if (python && !thread.python_cut && runs_python(&loom))
        thread.python_cut = "it runs Python code, but the interpreter lists no frames for it";
    thread.approximate = loom.approximate;
    thread.in_gc = python && collects(&loom);
    /* One that woke before its stop has left those frames. */
    bool slept_on = take_is_in_call(take) || thread.state == 'T';
    merge(&thread, &loom, slept_on ? &take->kernel_stack : &(text_list){0}, arena);
    return thread;
}
