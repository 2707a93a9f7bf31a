#include <string.h>

#include "lwpstack/model.h"

/* The innermost frame of the module that the thread's own function is in, or of generated code. */
static const struct frame *native_anchor(const struct thread *thread)
{
    const struct frame *home = NULL, *anchor = NULL;
    for (size_t i = thread->frames.count; i-- > 0;) {
        const struct frame *frame = &thread->frames.items[i];
        if (frame_origin(frame) != OWN_NATIVE)
            continue;
        home = !home || frame->kind == FRAME_JIT ? frame : home;
        anchor = text_equal(frame->module, home->module) ? frame : anchor;
    }
    return anchor || !thread->frames.count ? anchor : thread->frames.items;
}

static const struct frame *find_anchor(const struct thread *thread)
{
    const struct frame *standard = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON && frame_origin(frame) != STANDARD_PYTHON)
            return frame;
        standard = standard ?: frame->kind == FRAME_PYTHON ? frame : NULL;
    }
    return standard ?: native_anchor(thread);
}

static const char *collective_of(const struct frame *frame)
{
    const char *name = frame->function ?: "";
    name += *name == 'P';
    return frame->kind == FRAME_NATIVE && text_starts_with(name, "MPI_") ? name + strlen("MPI_")
                                                                         : NULL;
}

struct place place_of(const struct thread *thread)
{
    struct place place = {.frame = find_anchor(thread)};
    if (!place.frame)
        return place;
    place.depth = (size_t)(thread->frames.items + thread->frames.count - place.frame);
    const char *interpreter = NULL;
    FOR_EACH (frame, &thread->frames)
        interpreter = frame->plumbing ? frame->module : interpreter;
    for (const struct frame *frame = place.frame; frame-- > thread->frames.items;) {
        if (frame_origin(frame) != OWN_NATIVE || text_equal(frame->module, interpreter))
            continue;
        place.collective = collective_of(frame);
        if (place.collective || !place.call || (!place.call->function && frame->function))
            place.call = frame;
        if (place.collective)
            break;
    }
    place.evaluating = !place.call && (thread->state == 'R' || thread->awaits_gil);
    return place;
}

static uint64_t hash_frames(const struct place *place, bool with_first_line)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < place->depth; i++) {
        const struct frame *frame = &place->frame[i];
        /* The interpreter takes other ways once it has specialised a call. */
        if (frame->kind != FRAME_PYTHON && place->frame->kind == FRAME_PYTHON)
            continue;
        /* Generated code is elsewhere in each process. */
        if (i || with_first_line)
            hash +=
                frame->line || frame->kind != FRAME_NATIVE ? (uint64_t)frame->line : frame->offset;
        hash = text_hash(hash, frame->function);
        hash = text_hash(hash, frame->file ? text_basename(frame->file) : NULL);
    }
    return hash;
}

uint64_t place_hash(const struct place *place)
{
    return hash_frames(place, !place->evaluating);
}

bool place_stayed(const struct place *before, const struct place *after)
{
    bool with_line = !before->evaluating && !after->evaluating;
    return hash_frames(before, with_line) == hash_frames(after, with_line);
}
