/* Finds a thread's location: its innermost own frame, the call that this made, and its callers. */
#include <string.h>

#include "lwpstack/model_code.h"

static bool is_part_of_exit(const struct frame *frame)
{
    static const char *const functions[] = {"Py_Finalize", "_Py_Finalize", "Py_Exit",
                                            "atexit_callfuncs"};
    if (frame->kind == FRAME_NATIVE)
        return text_starts_with_any(frame->function, functions, COUNT_OF(functions));
    return frame_role(frame) == FRAME_EXITS;
}

static bool only_passes_call_on(const struct frame *frame)
{
    static const char *const modules[] = {"libffi", "_ctypes"};
    return frame_is(frame, "contextlib.py", NULL) || text_equal(frame->function, "__aenter__") ||
           text_starts_with_any(text_basename(frame->module ?: ""), modules, COUNT_OF(modules));
}

/* Whether the frame is a library's decorator, whose name says nothing of the function called. */
static bool is_decorator(const struct frame *frame)
{
    const char *name = frame->function ?: "";
    return frame_origin(frame) == PACKAGE_PYTHON &&
           (text_ends_with(name, "wrapper") || text_starts_with(name, "decorate_") ||
            text_ends_with(name, "_call_impl"));
}

/* Returns the Python function that `caller` has called, or else the native one. The interpreter's
 * own function for a wait is left out, as the wait says the same more clearly. */
static const struct frame *find_call(const struct thread *thread, const struct frame *caller)
{
    const struct frame *native = NULL, *decorator = NULL;
    const char *interpreter = NULL;
    for (const struct frame *frame = thread->frames.items + thread->frames.count;
         frame-- > thread->frames.items;) {
        if (frame->plumbing)
            interpreter = frame->module;
        if (frame >= caller || only_passes_call_on(frame))
            continue;
        if (frame->kind == FRAME_PYTHON && !is_decorator(frame))
            return frame;
        if (frame->kind == FRAME_PYTHON)
            decorator = decorator ?: frame;
        if (native || frame->plumbing || !frame->function || frame_origin(frame) != OWN_NATIVE ||
            text_starts_with(frame->function, "__Pyx_"))
            continue;
        bool in_runtime =
            text_equal(frame->module, interpreter) || strstr(frame->module ?: "", "/lib-dynload/");
        if (!in_runtime || thread->keeps_gil || thread->progress == PROGRESS_SPINNING)
            native = frame;
    }
    return decorator ?: native;
}

/* In the standard library, the outermost function says what the thread is for. */
static const struct frame *find_foreign_frame(const struct thread *thread)
{
    const struct frame *found = place_of(thread).frame;
    if (!found || frame_origin(found) != STANDARD_PYTHON)
        return found;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind == FRAME_PYTHON && frame_role(frame) != FRAME_STARTS &&
            !text_equal(frame->function, "<module>"))
            found = frame;
    }
    return found;
}

struct location location_of(const struct thread *thread)
{
    struct location location = {0};
    struct thread uninherited = *thread;
    uninherited.frames.count = thread_uninherited_depth(thread) ?: thread->frames.count;
    size_t callers = 0;
    FOR_EACH (frame, &uninherited.frames) {
        location.exiting |= is_part_of_exit(frame);
        if (frame->kind != FRAME_PYTHON || frame_origin(frame) != OWN_PYTHON)
            continue;
        if (!location.frame)
            location.frame = frame;
        else if (callers < LOCATION_CALLERS && !text_equal(frame->function, "<module>"))
            location.callers[callers++] = frame;
    }
    if (!location.frame)
        location.frame = find_foreign_frame(&uninherited);
    if (location.frame)
        location.call = find_call(thread, location.frame);
    return location;
}

static uint64_t hash_frame(uint64_t hash, const struct frame *frame, bool with_line)
{
    if (!frame)
        return hash;
    hash = text_hash(text_hash(hash, frame->function), text_basename(frame->file ?: ""));
    return hash + (with_line ? (uint64_t)frame->line : 0);
}

uint64_t location_hash(const struct location *location, bool with_line)
{
    uint64_t hash = hash_frame(location->exiting, location->frame, with_line);
    if (with_line)
        hash = hash_frame(hash, location->call, false);
    for (size_t i = 0; i < LOCATION_CALLERS; i++)
        hash = hash_frame(hash, location->callers[i], true);
    return hash;
}
