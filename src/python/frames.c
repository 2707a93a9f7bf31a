/* Walks a thread's chain of Python frames, with one function for each way in which CPython links
 * them. Where it can, a walk gives each frame an anchor: the address of a cframe or an entry frame
 * on the native stack of the evaluator that runs it.
 *
 * A walk that cannot go on marks the stack as truncated and returns false. */
#include <inttypes.h>
#include <stdlib.h>

#include "interpreter.h"

#define MAX_FRAMES 1000000
/* An evaluator has both its entry frame and its cframe in its native frame, so they are less than
 * this far apart. */
#define EVALUATOR_FRAME_MAX_BYTES 4096

struct pyframe_walk {
    struct interpreter *interpreter;
    bool with_locals;
    bool running; /* the thread is not stopped, so its frames are read through `frame_pages` */
    bool live;    /* the thread is running, and all frames so far look live */
    enum pyframe_role role; /* of the next frame */
    struct pystack stack;
    size_t steps;
    /* For Brent's cycle detection: the frame that was seen when `steps` was last a power of two. */
    remote_addr checkpoint;
};

/* A handle for a frame, a cframe or a thread state. */
static struct object link_at(const struct pyframe_walk *walk, remote_addr address)
{
    struct object object = object_at(walk->interpreter, address);
    object.running = walk->running;
    return object;
}

static bool truncate_at(struct pyframe_walk *walk, const char *reason, remote_addr address)
{
    walk->stack.truncated =
        arena_printf(walk->interpreter->read_arena, "%s 0x%" PRIx64, reason, address);
    return false;
}

/* A loop may have been followed several times before it is detected. This removes the repeats, so
 * that each frame is left once. */
static void trim_loop(struct pyframe_walk *walk, size_t period)
{
    const struct pyframe *frames = walk->stack.frames.items;
    size_t count = walk->stack.frames.count;
    while (count > period && frames[count - 1].code == frames[count - 1 - period].code &&
           frames[count - 1].position == frames[count - 1 - period].position)
        count--;
    walk->stack.frames.count = count;
}

/* Counts one more frame. Fails if the chain loops or is too long. */
static bool count_step(struct pyframe_walk *walk, remote_addr address)
{
    if (address == walk->checkpoint) {
        size_t checkpoint_step = (size_t)1 << (63 - __builtin_clzll(walk->steps));
        trim_loop(walk, walk->steps + 1 - checkpoint_step);
        return truncate_at(walk, "corrupt chain: the frames loop at", address);
    }
    if (++walk->steps > MAX_FRAMES)
        return truncate_at(walk, "more than 1,000,000 frames; the last is at", address);
    if ((walk->steps & (walk->steps - 1)) == 0)
        walk->checkpoint = address;
    return true;
}

static bool add_frame(struct pyframe_walk *walk, struct object *object, remote_addr anchor)
{
    struct pyframe frame;
    bool complete;
    if (!count_step(walk, object->address))
        return false;
    if (!pyframe_read(object, &frame, &complete))
        return truncate_at(walk, "corrupt chain: no sound frame at", object->address);
    frame.anchor = anchor;
    walk->live = walk->live && pyframe_looks_live(object, walk->role);
    walk->role = PYFRAME_CALLS_INLINE;
    if (!complete)
        return true;
    frame.locals = walk->with_locals ? locals_read(*object, frame.code) : NULL;
    *LIST_PUSH(walk->interpreter->read_arena, &walk->stack.frames) = frame;
    return true;
}

/* Anchors the frames from `first` on. In 3.10 each frame has one cframe, except for a moment while
 * an evaluator is entered or left. Returns false if the two chains differ in length. */
static bool pair_with_cframes(struct pyframe_walk *walk, const struct pythread_state *state,
                              size_t first)
{
    const struct layout *layout = &walk->interpreter->layout;
    remote_addr root = state->address + (uint64_t)layout->thread_root_cframe;
    struct object cframe = link_at(walk, state->cframe);
    for (size_t i = first; i < walk->stack.frames.count; i++) {
        if (cframe.failed || cframe.address == root)
            return false;
        walk->stack.frames.items[i].anchor = cframe.address;
        cframe = object_follow(&cframe, layout->cframe_previous);
    }
    return cframe.address == root;
}

/* The walk for versions to 3.10, in which frames are objects that are linked by f_back. */
static bool walk_frame_objects(struct pyframe_walk *walk, const struct pythread_state *state)
{
    size_t first = walk->stack.frames.count;
    bool ok = true;
    for (remote_addr address = state->top; address && ok;) {
        struct object frame = link_at(walk, address);
        ok = add_frame(walk, &frame, 0);
        address = object_pointer(&frame, walk->interpreter->layout.frame_back);
    }
    if (!ok || !state->cframe || !pair_with_cframes(walk, state, first))
        walk->stack.anchored = false;
    return ok;
}

/* The walk for 3.11. Each cframe owns the frames from its current one through the next one that has
 * `is_entry` set. The caller of that frame must be the current frame of the previous cframe. An
 * evaluator that is just being entered fails this check, as it links its cframe in before it fills
 * it in. */
static bool walk_cframes(struct pyframe_walk *walk, const struct pythread_state *state)
{
    const struct layout *layout = &walk->interpreter->layout;
    struct object cframe = link_at(walk, state->top);
    remote_addr address = object_pointer(&cframe, layout->cframe_frame);
    while (address) {
        struct object frame = link_at(walk, address);
        if (!add_frame(walk, &frame, cframe.address))
            return false;
        address = object_pointer(&frame, layout->frame_back);
        if (!object_field(&frame, layout->frame_is_entry, 1)) {
            if (!address)
                return truncate_at(walk, "corrupt chain: no caller for the frame at",
                                   frame.address);
            continue;
        }
        walk->role = PYFRAME_CALLS_NATIVE;
        cframe = object_follow(&cframe, layout->cframe_previous);
        if (object_pointer(&cframe, layout->cframe_frame) != address)
            return truncate_at(walk, "corrupt chain: the wrong caller for the frame at",
                               frame.address);
    }
    if (cframe.failed || (!walk->steps && object_pointer(&cframe, layout->cframe_previous) &&
                          cframe.address != state->address + (uint64_t)layout->thread_root_cframe))
        return truncate_at(walk, "corrupt chain: no frame for the evaluator at", cframe.address);
    return true;
}

/* Whether the innermost entry frame belongs to the innermost cframe. Like 3.11, 3.12 links a cframe
 * in before it fills it in, and until then the cframe may name a frame of an earlier call. */
static bool entry_matches_cframe(struct pyframe_walk *walk, const struct pythread_state *state,
                                 struct object *entry)
{
    const struct layout *layout = &walk->interpreter->layout;
    struct object cframe = link_at(walk, state->cframe);
    struct object outer = object_follow(&cframe, layout->cframe_previous);
    return llabs((long long)(entry->address - cframe.address)) < EVALUATOR_FRAME_MAX_BYTES &&
           object_pointer(&outer, layout->cframe_frame) ==
               object_pointer(entry, layout->frame_back);
}

/* The walk for versions from 3.12. The frames of each evaluator are followed by its entry frame,
 * which is their anchor. 3.15 ends the chain with one more entry frame, which anchors nothing. */
static bool walk_entry_frames(struct pyframe_walk *walk, const struct pythread_state *state)
{
    const struct layout *layout = &walk->interpreter->layout;
    struct object frame = link_at(walk, state->top);
    size_t first_unanchored = walk->stack.frames.count;
    bool check_cframe = layout->has_cframe;
    if (layout->has_cframe)
        frame = object_follow(&frame, layout->cframe_frame);
    for (remote_addr callee = 0; frame.address || callee;
         frame = object_follow(&frame, layout->frame_back)) {
        if (!frame.address)
            return truncate_at(walk, "corrupt chain: no caller for the frame at", callee);
        if (!pyframe_is_entry(&frame)) {
            callee = frame.address;
            if (!add_frame(walk, &frame, 0))
                return false;
            continue;
        }
        callee = 0;
        walk->role = PYFRAME_CALLS_NATIVE;
        if (!count_step(walk, frame.address))
            return false;
        if (check_cframe && !entry_matches_cframe(walk, state, &frame))
            return truncate_at(walk, "corrupt chain: the wrong caller for the frame at",
                               frame.address);
        check_cframe = false;
        for (; first_unanchored < walk->stack.frames.count; first_unanchored++)
            walk->stack.frames.items[first_unanchored].anchor = frame.address;
    }
    return true;
}

static int compare_anchors(const void *left, const void *right)
{
    const struct pyframe *a = *(const struct pyframe *const *)left;
    const struct pyframe *b = *(const struct pyframe *const *)right;
    return compare_u64(a->anchor, b->anchor) ?: compare_u64((uintptr_t)a, (uintptr_t)b);
}

/* A thread has a chain of frames for each interpreter, and interpreters can call each other in any
 * order. The anchors give the true order, as the native stack grows downwards. */
static void sort_by_anchor(struct pystack *stack, struct arena *arena)
{
    LIST(const struct pyframe *) order = {0};
    FOR_EACH (frame, &stack->frames)
        *LIST_PUSH(arena, &order) = frame;
    LIST_SORT(&order, compare_anchors);
    stack->frames = (typeof(stack->frames)){0};
    FOR_EACH (frame, &order)
        *LIST_PUSH(arena, &stack->frames) = **frame;
}

/* Whether the state still has the innermost frame with which its walk began. If not, the callers
 * may have been read after they had moved on. */
static bool has_same_top(const struct pyframe_walk *walk, const struct pythread_state *state)
{
    struct object before =
        link_at(walk, pythread_state_top_pointer(&walk->interpreter->layout, state));
    remote_addr now;
    return target_read(walk->interpreter->target, before.address, &now, sizeof(now)) &&
           now == object_pointer(&before, 0);
}

/* Adds the chain of frames of one thread state. */
static bool walk_state(struct pyframe_walk *walk, const struct pythread_state *listed)
{
    static bool (*const walkers[])(struct pyframe_walk *, const struct pythread_state *) = {
        [FRAMES_ARE_OBJECTS] = walk_frame_objects,
        [FRAMES_HAVE_ENTRY_FLAG] = walk_cframes,
        [FRAMES_HAVE_ENTRY_FRAME] = walk_entry_frames,
    };
    const struct layout *layout = &walk->interpreter->layout;
    struct pythread_state state = *listed;
    if (walk->running) {
        struct object object = link_at(walk, listed->address);
        state = pythread_state_read(&object);
        if (state.interp != listed->interp)
            return truncate_at(walk, "corrupt chain: no thread state at", listed->address);
        if (!pythread_state_has_frames(layout, &state))
            return true;
    }
    walk->role = PYFRAME_INNERMOST;
    bool ok = walkers[layout->frames](walk, &state);
    walk->live = walk->live && ok && has_same_top(walk, &state);
    return ok;
}

static struct pystack walk_thread(struct pyframe_walk *walk, remote_addr thread_pointer)
{
    struct interpreter *interpreter = walk->interpreter;
    walk->stack = (struct pystack){.anchored = true,
                                   .fingerprint = python_fingerprint(interpreter, thread_pointer)};
    size_t count;
    const struct pythread_state *states = thread_states_of(interpreter, thread_pointer, &count);
    walk->stack.has_state =
        count ||
        (thread_pointer && address_list_has(&interpreter->frameless_threads, thread_pointer));
    if (!count && interpreter->states_truncated)
        walk->stack.truncated = "the interpreter's list of threads is corrupt";
    for (size_t i = 0; i < count; i++) {
        /* After a fork, 2.7 keeps the states of the threads that are gone, and a new thread can get
         * the thread pointer of one of them. The first state is the newest, so it is live. */
        if (i && states[i].interp == states[i - 1].interp && states[i].creator == thread_pointer &&
            states[i - 1].creator == thread_pointer &&
            interpreter->layout.frames == FRAMES_ARE_OBJECTS)
            continue;
        if (!walk_state(walk, &states[i]))
            break;
    }
    if (count > 1 && walk->stack.anchored && !walk->stack.truncated)
        sort_by_anchor(&walk->stack, interpreter->read_arena);
    return walk->stack;
}

struct pystack python_read_stack(struct interpreter *interpreter, remote_addr thread_pointer,
                                 bool with_locals)
{
    struct pyframe_walk walk = {.interpreter = interpreter, .with_locals = with_locals};
    return walk_thread(&walk, thread_pointer);
}

struct pystack frames_read_running(struct interpreter *interpreter, remote_addr thread_pointer,
                                   bool *live)
{
    struct pyframe_walk walk = {.interpreter = interpreter, .running = true, .live = true};
    page_cache_flush(interpreter->frame_pages);
    page_cache_prefetch(interpreter->frame_pages);
    struct pystack stack = walk_thread(&walk, thread_pointer);
    *live = walk.live;
    return stack;
}

struct pystack frames_read_suspended(struct object top, const struct saved_stack *saved,
                                     bool with_locals)
{
    const struct layout *layout = &top.interpreter->layout;
    struct pyframe_walk walk = {.interpreter = top.interpreter, .with_locals = with_locals};
    remote_addr address =
        layout->frame_object_data ? object_pointer(&top, layout->frame_object_data) : top.address;
    for (bool ok = true; address && ok;) {
        /* An entry frame is on the native stack, and has been copied away with it. */
        uint64_t offset = address - saved->start;
        struct object frame = link_at(&walk, offset < saved->size ? saved->copy + offset : address);
        if (layout->frames == FRAMES_HAVE_ENTRY_FRAME && pyframe_is_entry(&frame))
            ok = count_step(&walk, address);
        else
            ok = add_frame(&walk, &frame, 0);
        address = object_pointer(&frame, layout->frame_back);
    }
    return walk.stack;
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
