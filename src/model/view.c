/* Decides which frames, names and paths a view shows. */
#include "lwpstack/model.h"

bool view_shows(const struct view *view, const struct frame *frame)
{
    switch (view->frames) {
    case FRAMES_MIXED:
        return !frame->plumbing;
    case FRAMES_PYTHON:
        return frame->kind == FRAME_PYTHON;
    case FRAMES_NATIVE:
        return frame->kind != FRAME_PYTHON;
    case FRAMES_ALL:
        break;
    }
    return true;
}

frame_refs view_frames(const struct view *view, const struct thread *thread, struct arena *arena)
{
    frame_refs shown = {0};
    FOR_EACH (frame, &thread->frames) {
        if (view_shows(view, frame))
            *LIST_PUSH(arena, &shown) = frame;
    }
    return shown;
}

const char *view_function(const struct view *view, const struct frame *frame)
{
    return view->full_names && frame->full_function ? frame->full_function : frame->function;
}

static bool variables_equal(const struct variable_list *a, const struct variable_list *b)
{
    if (!a || !b || a->count != b->count)
        return a == b;
    for (size_t i = 0; i < a->count; i++) {
        if (!text_equal(a->items[i].name, b->items[i].name) ||
            !text_equal(a->items[i].value, b->items[i].value))
            return false;
    }
    return true;
}

bool view_frames_equal(const struct view *view, const struct frame *a, const struct frame *b)
{
    if (a->kind != b->kind || a->line != b->line || a->inlined != b->inlined ||
        a->guessed != b->guessed || !variables_equal(a->locals, b->locals))
        return false;
    if (!text_equal(view_function(view, a), view_function(view, b)) ||
        !text_equal(a->qualname, b->qualname) || !text_equal(a->file, b->file) ||
        !text_equal(a->module, b->module))
        return false;
    return a->function || a->offset == b->offset;
}

const char *view_native_truncated(const struct view *view, const struct thread *thread)
{
    return view->frames == FRAMES_PYTHON ? NULL : thread->native_truncated;
}

const char *view_python_truncated(const struct view *view, const struct thread *thread)
{
    return view->frames == FRAMES_NATIVE ? NULL : thread->python_truncated;
}

bool view_is_approximate(const struct view *view, const struct thread *thread)
{
    return thread->approximate && (view->frames == FRAMES_MIXED || view->frames == FRAMES_ALL);
}
