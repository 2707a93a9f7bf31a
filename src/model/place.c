/* Finding a thread's place, and hashing that place so that it can be
 * compared between threads, processes and moments. */
#include <ctype.h>
#include <string.h>

#include "lwpstack/model_code.h"

/* For a thread with no Python frames, returns the innermost frame of generated code, or else the
 * innermost frame in the module where the thread started, system libraries aside. If all frames are
 * in system libraries, returns the innermost one. */
static const struct frame *find_native_user_frame(const struct thread *thread)
{
    const struct frame *entry_frame = NULL, *innermost = NULL;
    for (size_t i = thread->frames.count; i-- > 0;) {
        const struct frame *frame = &thread->frames.items[i];
        if (frame_origin(frame) != OWN_NATIVE)
            continue;
        if (!entry_frame || frame->kind == FRAME_JIT)
            entry_frame = frame;
        if (text_equal(frame->module, entry_frame->module))
            innermost = frame;
    }
    if (!innermost && thread->frames.count)
        return &thread->frames.items[0];
    return innermost;
}

static const struct frame *find_user_frame(const struct thread *thread)
{
    const struct frame *innermost_python = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind != FRAME_PYTHON)
            continue;
        if (frame_origin(frame) != STANDARD_PYTHON)
            return frame;
        if (!innermost_python)
            innermost_python = frame;
    }
    return innermost_python ?: find_native_user_frame(thread);
}

/* A native frame with no line is identified by its offset in its module. That does not work for
 * generated code, which is at a different address in each process. */
static uint64_t line_or_offset(const struct frame *frame)
{
    if (!frame->line && frame->kind == FRAME_NATIVE)
        return frame->offset;
    return (uint64_t)frame->line;
}

static uint64_t hash_function_and_file(uint64_t hash, const struct frame *frame)
{
    /* Ignore a JIT name's trailing digits: Julia appends a count of what it has compiled. */
    const char *name = frame->function ?: "";
    size_t length = strlen(name);
    while (frame->kind == FRAME_JIT && length && isdigit((unsigned char)name[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++)
        hash = text_hash(hash + (uint8_t)name[i], NULL);
    return text_hash(hash, frame->file ? text_basename(frame->file) : NULL);
}

/* Sets the place's two hashes, from the thread's outermost frame in to the place's frame. */
static void hash_user_frames(const struct thread *thread, struct place *place)
{
    uint64_t hash = 0;
    for (const struct frame *frame = thread->frames.items + thread->frames.count;
         frame-- > place->frame;) {
        /* The native frames between Python frames change when the interpreter specialises a call,
         * so they are left out. */
        if (frame->kind != FRAME_PYTHON && place->frame->kind == FRAME_PYTHON)
            continue;
        hash = hash_function_and_file(hash, frame);
        place->without_line = hash;
        hash += line_or_offset(frame);
        place->with_line = hash;
    }
}

struct place place_of(const struct thread *thread)
{
    struct place place = {.frame = find_user_frame(thread)};
    if (!place.frame)
        return place;
    hash_user_frames(thread, &place);
    /* Find the native code that the frame has called, from the outermost callee inwards. The
     * interpreter's module, known by its plumbing frames, does not count. */
    const char *interpreter_module = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->plumbing)
            interpreter_module = frame->module;
    }
    for (const struct frame *frame = place.frame; frame-- > thread->frames.items;) {
        if (frame_origin(frame) != OWN_NATIVE || text_equal(frame->module, interpreter_module))
            continue;
        place.mpi_function = frame_mpi_function(frame);
        if (place.mpi_function || !place.callee || (!place.callee->function && frame->function))
            place.callee = frame;
        if (place.mpi_function)
            break;
    }
    /* Without native frames, only the GIL tells whether the thread is in a native call. */
    bool may_be_in_call = thread->native_truncated && !thread->holds_gil &&
                          thread->read_method == READ_RUNNING && !interpreter_module;
    place.evaluating =
        !place.callee && !may_be_in_call && (thread->state == 'R' || thread->awaits_gil);
    return place;
}

uint64_t place_hash(const struct place *place)
{
    return place->evaluating ? place->without_line : place->with_line;
}
