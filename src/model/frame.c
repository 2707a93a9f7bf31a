/* Interning and comparing frames. */
#include "frame.h"

#include <string.h>

void frame_intern(struct frame *copy, const struct frame *frame, struct intern_table *interned,
                  struct arena *arena)
{
    memset(copy, 0, sizeof(*copy));
    copy->kind = frame->kind;
    copy->line = frame->line;
    copy->function = intern_text(interned, arena, frame->function);
    copy->full_function = frame->full_function == frame->function
                              ? copy->function
                              : intern_text(interned, arena, frame->full_function);
    copy->qualname = intern_text(interned, arena, frame->qualname);
    copy->file = intern_text(interned, arena, frame->file);
    copy->module = intern_text(interned, arena, frame->module);
    copy->build_id = intern_text(interned, arena, frame->build_id);
    copy->source = intern_text(interned, arena, frame->source);
    copy->origin = frame->origin;
    copy->address = frame->address;
    copy->offset = frame->offset;
    copy->inlined = frame->inlined;
    copy->guessed = frame->guessed;
    copy->plumbing = frame->plumbing;
    copy->in_parent = frame->in_parent;
}

bool frame_equal(const struct frame *a, const struct frame *b)
{
    return a->kind == b->kind && a->line == b->line && a->address == b->address &&
           a->offset == b->offset && a->inlined == b->inlined && a->guessed == b->guessed &&
           a->plumbing == b->plumbing && a->in_parent == b->in_parent && a->origin == b->origin &&
           text_equal(a->function, b->function) && text_equal(a->full_function, b->full_function) &&
           text_equal(a->qualname, b->qualname) && text_equal(a->file, b->file) &&
           text_equal(a->module, b->module) && text_equal(a->build_id, b->build_id);
}
