/* Walking a thread's chain of Python frames. */
#include <inttypes.h>
#include <stdlib.h>

#include "interpreter.h"

#define MAX_FRAMES 1000000
/* An evaluator's entry frame and its cframe are neighbours on its stack. */
#define LARGEST_EVALUATOR 4096

struct chain {
    struct interpreter *interpreter;
    bool with_locals;
    struct pystack stack;
    size_t steps;
    /* A loop is found by meeting again the frame seen at the last power of two. */
    remote_addr landmark;
};

static bool cut_at(struct chain *chain, const char *reason, remote_addr address)
{
    chain->stack.truncated =
        arena_printf(chain->interpreter->look_arena, "%s 0x%" PRIx64, reason, address);
    return false;
}

/* Where a loop is met depends on the landmark. This leaves each frame once. */
static void trim_loop(struct chain *chain, size_t period)
{
    const struct pyframe *frames = chain->stack.frames.items;
    size_t count = chain->stack.frames.count;
    while (count > period && frames[count - 1].code == frames[count - 1 - period].code &&
           frames[count - 1].position == frames[count - 1 - period].position)
        count--;
    chain->stack.frames.count = count;
}

static bool may_visit(struct chain *chain, remote_addr at)
{
    if (at == chain->landmark) {
        size_t landmark_step = (size_t)1 << (63 - __builtin_clzll(chain->steps));
        trim_loop(chain, chain->steps + 1 - landmark_step);
        return cut_at(chain, "corrupt chain: the frames loop at", at);
    }
    if (++chain->steps > MAX_FRAMES)
        return cut_at(chain, "more than 1,000,000 frames; the last is at", at);
    if ((chain->steps & (chain->steps - 1)) == 0)
        chain->landmark = at;
    return true;
}

static bool add_frame(struct chain *chain, struct object *object, remote_addr anchor)
{
    struct pyframe frame;
    bool begun;
    if (!may_visit(chain, object->address))
        return false;
    if (!pyframe_read(object, &frame, &begun))
        return cut_at(chain, "corrupt chain: no sound frame at", object->address);
    frame.anchor = anchor;
    frame.locals = begun && chain->with_locals ? locals_read(*object, frame.code) : NULL;
    if (begun)
        *LIST_PUSH(chain->interpreter->look_arena, &chain->stack.frames) = frame;
    return true;
}

/* 3.10 has a cframe for each frame, but for a moment as an evaluator is entered or left. */
static bool pair_with_cframes(struct chain *chain, const struct thread_state *state, size_t first)
{
    const struct layout *layout = &chain->interpreter->layout;
    remote_addr root = state->address + (uint64_t)layout->thread_root_cframe;
    struct object cframe = object_at(chain->interpreter, state->cframe);
    for (size_t i = first; i < chain->stack.frames.count; i++) {
        if (cframe.failed || cframe.address == root)
            return false;
        chain->stack.frames.items[i].anchor = cframe.address;
        cframe = object_follow(&cframe, layout->cframe_previous);
    }
    return cframe.address == root;
}

static bool walk_objects(struct chain *chain, const struct thread_state *state)
{
    size_t first = chain->stack.frames.count;
    bool whole = true;
    for (remote_addr at = state->top; at && whole;) {
        struct object frame = object_at(chain->interpreter, at);
        whole = add_frame(chain, &frame, 0);
        at = object_pointer(&frame, chain->interpreter->layout.frame_back);
    }
    chain->stack.anchored &= whole && state->cframe && pair_with_cframes(chain, state, first);
    return whole;
}

/* Each cframe runs the frames from its current one through the next entry frame, which must lead
 * to the current frame of the cframe before it. An evaluator that is just being entered fails that
 * check, as it links its cframe before it fills it in. */
static bool walk_cframes(struct chain *chain, const struct thread_state *state)
{
    const struct layout *layout = &chain->interpreter->layout;
    struct object cframe = object_at(chain->interpreter, state->top);
    remote_addr at = object_pointer(&cframe, layout->cframe_frame);
    while (at) {
        struct object frame = object_at(chain->interpreter, at);
        if (!add_frame(chain, &frame, cframe.address))
            return false;
        at = object_pointer(&frame, layout->frame_back);
        if (!object_field(&frame, layout->frame_is_entry, 1)) {
            if (!at)
                return cut_at(chain, "corrupt chain: no caller for the frame at", frame.address);
            continue;
        }
        cframe = object_at(chain->interpreter, object_pointer(&cframe, layout->cframe_previous));
        if (object_pointer(&cframe, layout->cframe_frame) != at)
            return cut_at(chain, "corrupt chain: the wrong caller for the frame at", frame.address);
    }
    if (cframe.failed || (!chain->steps && object_pointer(&cframe, layout->cframe_previous) &&
                          cframe.address != state->address + (uint64_t)layout->thread_root_cframe))
        return cut_at(chain, "corrupt chain: no frame for the evaluator at", cframe.address);
    return true;
}

/* 3.12 also links its cframe before it fills it in, when it may still name an earlier call's frame.
 */
static bool fits_cframe(struct chain *chain, const struct thread_state *state, struct object *entry)
{
    const struct layout *layout = &chain->interpreter->layout;
    struct object cframe = object_at(chain->interpreter, state->cframe);
    struct object outer = object_follow(&cframe, layout->cframe_previous);
    return llabs((long long)(entry->address - cframe.address)) < LARGEST_EVALUATOR &&
           object_pointer(&outer, layout->cframe_frame) ==
               object_pointer(entry, layout->frame_back);
}

/* Each run of frames ends in an entry frame, which is its anchor. The one that 3.15 ends the chain
 * with has no run. */
static bool walk_entries(struct chain *chain, const struct thread_state *state)
{
    const struct layout *layout = &chain->interpreter->layout;
    struct object frame = object_at(chain->interpreter, state->top);
    size_t run = chain->stack.frames.count;
    bool unchecked = layout->has_cframe;
    if (layout->has_cframe)
        frame = object_follow(&frame, layout->cframe_frame);
    for (remote_addr last = 0; frame.address || last;
         frame = object_follow(&frame, layout->frame_back)) {
        if (!frame.address)
            return cut_at(chain, "corrupt chain: no caller for the frame at", last);
        bool is_entry = pyframe_is_entry(&frame);
        last = is_entry ? 0 : frame.address;
        if (!(is_entry ? may_visit(chain, frame.address) : add_frame(chain, &frame, 0)))
            return false;
        if (is_entry && unchecked && !fits_cframe(chain, state, &frame))
            return cut_at(chain, "corrupt chain: the wrong caller for the frame at", frame.address);
        unchecked &= !is_entry;
        for (; is_entry && run < chain->stack.frames.count; run++)
            chain->stack.frames.items[run].anchor = frame.address;
    }
    return true;
}

static int compare_anchors(const void *left, const void *right)
{
    const struct pyframe *a = *(const struct pyframe *const *)left;
    const struct pyframe *b = *(const struct pyframe *const *)right;
    return compare_u64(a->anchor, b->anchor) ?: compare_u64((uintptr_t)a, (uintptr_t)b);
}

/* Interpreters can call each other in any order. The stack has the true one. */
static void interleave(struct pystack *stack, struct arena *arena)
{
    LIST(const struct pyframe *) order = {0};
    FOR_EACH (frame, &stack->frames)
        *LIST_PUSH(arena, &order) = frame;
    LIST_SORT(&order, compare_anchors);
    stack->frames = (typeof(stack->frames)){0};
    FOR_EACH (frame, &order)
        *LIST_PUSH(arena, &stack->frames) = **frame;
}

struct pystack python_read_stack(struct interpreter *interpreter, remote_addr thread_pointer,
                                 bool with_locals)
{
    static bool (*const walks[])(struct chain *, const struct thread_state *) = {
        [FRAMES_ARE_OBJECTS] = walk_objects,
        [FRAMES_HAVE_ENTRY_FLAG] = walk_cframes,
        [FRAMES_HAVE_ENTRY_FRAME] = walk_entries,
    };
    struct chain chain = {
        .interpreter = interpreter,
        .with_locals = with_locals,
        .stack = {.anchored = true,
                  .several_interpreters = interpreter->interps.count > 1,
                  .fingerprint = python_fingerprint(interpreter, thread_pointer)},
    };
    size_t count;
    const struct thread_state *states = thread_states_of(interpreter, thread_pointer, &count);
    if (!count && interpreter->states_cut)
        chain.stack.truncated = "the interpreter's list of threads is corrupt";
    for (size_t i = 0; i < count; i++) {
        /* After a fork, 2.7 keeps the states of the threads that are gone, and a new thread can get
         * the ID of one. The newest state is the live one. */
        if (i && states[i].interp == states[i - 1].interp &&
            interpreter->layout.frames == FRAMES_ARE_OBJECTS)
            continue;
        chain.stack.subinterpreter_frames = chain.stack.frames.count;
        if (!walks[interpreter->layout.frames](&chain, &states[i]))
            break;
    }
    if (chain.stack.subinterpreter_frames && chain.stack.anchored && !chain.stack.truncated)
        interleave(&chain.stack, interpreter->look_arena);
    return chain.stack;
}

bool python_stacks_agree(const struct pystack *a, const struct pystack *b, bool first_may_advance)
{
    if (a->truncated || b->truncated || a->frames.count != b->frames.count)
        return false;
    for (size_t i = 0; i < a->frames.count; i++) {
        const struct pyframe *left = &a->frames.items[i], *right = &b->frames.items[i];
        if (left->code->address != right->code->address ||
            ((i || !first_may_advance) && left->position != right->position))
            return false;
    }
    return true;
}
