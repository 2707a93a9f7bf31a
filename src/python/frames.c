/* Walking a thread's chain of Python frames. */
#include <inttypes.h>

#include "interpreter.h"

#define MAX_FRAMES 1000000
/* A frame that has not begun stands one instruction before its code. */
#define BEFORE_START (-2)

struct chain {
    struct interpreter *interpreter;
    struct pystack stack;
    size_t steps;
    /* A loop is found by meeting again the frame seen at the last power of two. */
    remote_addr landmark;
};

static bool cut_at(struct chain *chain, const char *reason, remote_addr address)
{
    chain->stack.cut =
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
    struct interpreter *interpreter = chain->interpreter;
    const struct layout *layout = interpreter->layout;
    if (!may_visit(chain, object->address))
        return false;
    if (!layout->has_cframe)
        object_expect(object, interpreter->frame_type);
    struct pyframe frame = {
        .code = pycode_read(interpreter, object_pointer(object, layout->frame_code)),
        .anchor = anchor,
    };
    bool complete = true;
    if (frame.code && layout->has_cframe) {
        frame.position = (int64_t)(object_pointer(object, layout->frame_position) -
                                   frame.code->address - layout->code_bytecode);
        object->failed |= frame.position < BEFORE_START || frame.position >= frame.code->size;
        /* The interpreter itself shows no frame that is still being set up. */
        complete = frame.position >= frame.code->first_traceable ||
                   (int)object_field(object, layout->frame_owner, 1) == layout->owned_by_generator;
    } else {
        frame.position = object_int(object, layout->frame_position);
    }
    if (!frame.code || object->failed)
        return cut_at(chain, "corrupt chain: no sound frame at", object->address);
    if (complete)
        *LIST_PUSH(interpreter->look_arena, &chain->stack.frames) = frame;
    return true;
}

static bool walk_frames(struct chain *chain, remote_addr top)
{
    for (remote_addr at = top; at;) {
        struct object frame = object_at(chain->interpreter, at);
        if (!add_frame(chain, &frame, 0))
            return false;
        at = object_pointer(&frame, chain->interpreter->layout->frame_back);
    }
    return true;
}

/* Each cframe runs the frames from its current one through the next entry frame, which must lead
 * to the current frame of the cframe before it. An evaluator that is just being entered fails that
 * check, as it links its cframe before it fills it in. */
static bool walk_cframes(struct chain *chain, const struct thread_state *state)
{
    const struct layout *layout = chain->interpreter->layout;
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
                          cframe.address != state->address + layout->thread_root_cframe))
        return cut_at(chain, "corrupt chain: no frame for the evaluator at", cframe.address);
    return true;
}

struct pystack python_read_stack(struct interpreter *interpreter, remote_addr thread_pointer)
{
    struct chain chain = {
        .interpreter = interpreter,
        .stack.fingerprint = python_fingerprint(interpreter, thread_pointer),
    };
    size_t count;
    const struct thread_state *states = thread_states_of(interpreter, thread_pointer, &count);
    if (!count && interpreter->states_cut)
        chain.stack.cut = "the interpreter's list of threads is corrupt";
    for (size_t i = 0; i < count; i++) {
        /* After a fork, 2.7 keeps the states of the threads that are gone, and a new thread can get
         * the ID of one. The newest state is the live one. */
        if (i && states[i].interp == states[i - 1].interp)
            continue;
        if (interpreter->layout->has_cframe ? !walk_cframes(&chain, &states[i])
                                            : !walk_frames(&chain, states[i].top))
            break;
    }
    return chain.stack;
}

bool python_stacks_agree(const struct pystack *a, const struct pystack *b)
{
    if (a->cut || b->cut || a->frames.count != b->frames.count)
        return false;
    for (size_t i = 0; i < a->frames.count; i++) {
        const struct pyframe *left = &a->frames.items[i], *right = &b->frames.items[i];
        if (left->code->address != right->code->address || (i && left->position != right->position))
            return false;
    }
    return true;
}

struct frame python_describe(const struct interpreter *interpreter, const struct pyframe *frame)
{
    const struct pycode *code = frame->code;
    return (struct frame){
        .kind = FRAME_PYTHON,
        .function = code->name,
        .full_function = code->name,
        .qualname = code->qualname,
        .file = code->file,
        .line = lines_find(interpreter->layout->line_format, code->lines, code->first_line,
                           frame->position),
    };
}

bool python_has_anchors(const struct interpreter *interpreter)
{
    return interpreter->layout->has_cframe;
}
