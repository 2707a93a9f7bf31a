#include <ctype.h>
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

/* Generated code is at another address in each process. */
static uint64_t line_of(const struct frame *frame)
{
    return frame->line || frame->kind != FRAME_NATIVE ? (uint64_t)frame->line : frame->offset;
}

static uint64_t hash_name(uint64_t hash, const struct frame *frame)
{
    /* Julia ends a name with a count of what it has compiled so far. */
    const char *name = frame->function ?: "";
    size_t length = strlen(name);
    while (frame->kind == FRAME_JIT && length && isdigit((unsigned char)name[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++)
        hash = text_hash(hash + (uint8_t)name[i], NULL);
    return text_hash(hash, frame->file ? text_basename(frame->file) : NULL);
}

static void hash_frames(const struct thread *thread, struct user_location *place)
{
    uint64_t hash = 0;
    for (const struct frame *frame = thread->frames.items + thread->frames.count;
         frame-- > place->frame;) {
        /* The interpreter takes other ways once it has specialised a call. */
        if (frame->kind != FRAME_PYTHON && place->frame->kind == FRAME_PYTHON)
            continue;
        hash = hash_name(hash, frame);
        place->without_line = hash;
        place->with_line = hash += line_of(frame);
    }
}

struct user_location location_of(const struct thread *thread)
{
    struct user_location place = {.frame = find_anchor(thread)};
    if (!place.frame)
        return place;
    hash_frames(thread, &place);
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

uint64_t location_hash(const struct user_location *place)
{
    return place->evaluating ? place->without_line : place->with_line;
}

uint64_t location_hash_innermost(const struct thread *thread)
{
    FOR_EACH (frame, &thread->frames) {
        if (frame_origin(frame) == OWN_NATIVE)
            return hash_name(frame->function ? 0 : line_of(frame), frame);
    }
    return 0;
}
