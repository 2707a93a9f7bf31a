/* Finding where in the user's own code a thread is, and hashing that location so that it can be
 * compared between threads, processes and moments. */
#include <ctype.h>
#include <string.h>

#include "lwpstack/model.h"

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

/* Returns "Allreduce" for MPI_Allreduce or its profiling alias PMPI_Allreduce, and NULL for a frame
 * that is not in an MPI function. */
static const char *mpi_function_name(const struct frame *frame)
{
    const char *name = frame->function ?: "";
    if (*name == 'P')
        name++;
    if (frame->kind != FRAME_NATIVE || !text_starts_with(name, "MPI_"))
        return NULL;
    return name + strlen("MPI_");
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

/* Sets the location's two hashes, from the thread's outermost frame in to the location's frame. */
static void hash_user_frames(const struct thread *thread, struct user_location *location)
{
    uint64_t hash = 0;
    for (const struct frame *frame = thread->frames.items + thread->frames.count;
         frame-- > location->frame;) {
        /* The native frames between Python frames change when the interpreter specialises a call,
         * so they are left out. */
        if (frame->kind != FRAME_PYTHON && location->frame->kind == FRAME_PYTHON)
            continue;
        hash = hash_function_and_file(hash, frame);
        location->without_line = hash;
        hash += line_or_offset(frame);
        location->with_line = hash;
    }
}

struct user_location location_of(const struct thread *thread)
{
    struct user_location location = {.frame = find_user_frame(thread)};
    if (!location.frame)
        return location;
    hash_user_frames(thread, &location);
    /* Find the native code that the frame has called, from the outermost callee inwards. The
     * interpreter's module, known by its plumbing frames, does not count. */
    const char *interpreter_module = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->plumbing)
            interpreter_module = frame->module;
    }
    for (const struct frame *frame = location.frame; frame-- > thread->frames.items;) {
        if (frame_origin(frame) != OWN_NATIVE || text_equal(frame->module, interpreter_module))
            continue;
        location.mpi_function = mpi_function_name(frame);
        if (location.mpi_function || !location.callee ||
            (!location.callee->function && frame->function))
            location.callee = frame;
        if (location.mpi_function)
            break;
    }
    /* Without native frames, only the GIL tells whether the thread is in a native call. */
    bool may_be_in_call = thread->native_truncated && !thread->holds_gil &&
                          thread->read_method == READ_RUNNING && !interpreter_module;
    location.evaluating =
        !location.callee && !may_be_in_call && (thread->state == 'R' || thread->awaits_gil);
    return location;
}

uint64_t location_hash(const struct user_location *location)
{
    return location->evaluating ? location->without_line : location->with_line;
}

uint64_t location_hash_innermost(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame_origin(frame) == OWN_NATIVE)
            return hash_function_and_file(frame->function ? 0 : line_or_offset(frame), frame);
    }
    return 0;
}
