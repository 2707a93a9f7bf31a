/* Decides which frames, names and paths a view shows. */
#include <string.h>

#include "lwpstack/model_code.h"
#include "lwpstack/model_view.h"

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

static bool is_lock_internal(const struct frame *frame)
{
    static const char *const prefixes[] = {
        "PyThread_acquire_lock", "acquire_timed", "_PyMutex_Lock", "_PyRecursiveMutex_Lock",
        "_PyParkingLot_",        "_PySemaphore_", "PyCOND_",       "PyEvent_Wait",
    };
    return text_starts_with_any(frame->function, prefixes, COUNT_OF(prefixes));
}

/* These are the names that a stripped interpreter's method tables give. */
static bool is_lock_method(const struct frame *frame)
{
    return text_equal(frame->function, "acquire") || text_equal(frame->function, "__enter__");
}

static bool is_start_up(const struct frame *frame, const struct frame *caller,
                        enum frame_noise caller_noise)
{
    static const char *const prefixes[] = {"_start",       "__libc_start", "start_thread",
                                           "clone",        "__clone",      "__GI___clone",
                                           "thread_start", "context_run"};
    if (caller && caller_noise != NOISE_START_UP)
        return false;
    /* This is context_run in a stripped interpreter. */
    if (caller && text_equal(frame->function, "run"))
        return caller->plumbing ? text_equal(frame->module, caller->module)
                                : frame_is(caller, "threading.py", "_bootstrap_inner");
    return frame->plumbing || frame_origin(frame) == SYSTEM_NAMELESS ||
           text_starts_with_any(frame->function, prefixes, COUNT_OF(prefixes));
}

static enum frame_noise native_noise(const struct frame *frame, const struct frame *caller,
                                     enum frame_noise caller_noise)
{
    bool begins_interpreter = frame->plumbing && caller && text_equal(caller->function, "main") &&
                              text_ends_with(frame->function ?: "", "Main");
    if (begins_interpreter || text_starts_with(frame->function ?: "", "__libc_start_main"))
        return NOISE_WITH_CALLERS;
    if (is_start_up(frame, caller, caller_noise))
        return NOISE_START_UP;
    if (is_lock_internal(frame) || text_starts_with(frame->function ?: "", "__Pyx_"))
        return NOISE_INTERNAL;
    if (!caller || caller->kind != FRAME_NATIVE || caller_noise == NOISE_START_UP ||
        text_equal(frame->function, "<signal handler called>"))
        return NOISE_NONE;
    bool same_module = text_equal(frame->module, caller->module);
    if (frame_origin(frame) >= SYSTEM_NATIVE)
        return caller_noise || (same_module && frame_origin(caller) >= SYSTEM_NATIVE &&
                                !text_starts_with(frame->function ?: "", "std::"))
                   ? NOISE_INTERNAL
                   : NOISE_NONE;
    /* What a lock's internals call in their own module has mostly been inlined into them. */
    bool in_lock = caller_noise || (!frame->function && is_lock_method(caller));
    return in_lock && same_module && (frame->inlined || !frame->function) ? NOISE_INTERNAL
                                                                          : NOISE_NONE;
}

enum frame_noise view_noise(const struct view *view, const struct frame *frame,
                            const struct frame *caller, enum frame_noise caller_noise)
{
    if (!view->for_people || view->frames == FRAMES_ALL)
        return NOISE_NONE;
    if (frame->kind == FRAME_NATIVE)
        return native_noise(frame, caller,
                            caller_noise == NOISE_WITH_CALLERS ? NOISE_START_UP : caller_noise);
    enum frame_role role = frame_role(frame);
    if (role == FRAME_FORKS && view->frames != FRAMES_NATIVE)
        return NOISE_WITH_CALLERS;
    return role == FRAME_STARTS ? NOISE_START_UP : NOISE_NONE;
}

/* One function of Cython is up to three in C, and Numba's has a wrapper too. The outermost takes
 * the arguments from Python, so a recursive call begins with that one again. */
bool view_replaces_caller(const struct view *view, const struct frame *frame,
                          const struct frame *caller)
{
    if (!view->for_people || view->frames == FRAMES_ALL || !caller || !frame->function ||
        frame->kind == FRAME_PYTHON || !text_equal(frame->function, caller->function))
        return false;
    const char *outer = caller->full_function ?: "";
    return text_starts_with(outer, "cpython::") || strstr(outer, "__pyx_pw_") ||
           (strstr(outer, "__pyx_pf_") && strstr(frame->full_function ?: "", "__pyx_f_"));
}

frame_refs view_frames(const struct view *view, const struct thread *thread, struct arena *arena)
{
    frame_refs shown = {0};
    const struct frame *caller = NULL;
    enum frame_noise noise = NOISE_NONE;
    for (size_t i = thread->frames.count; i-- > 0; caller = &thread->frames.items[i]) {
        const struct frame *frame = &thread->frames.items[i];
        noise = view_noise(view, frame, caller, noise);
        if (noise == NOISE_WITH_CALLERS)
            shown.count = 0;
        if (shown.count && shown.items[shown.count - 1] == caller &&
            view_replaces_caller(view, frame, caller))
            shown.count--;
        /* Where a thread has crashed inside the C library tells why. */
        if (view_shows(view, frame) && (!noise || (noise == NOISE_INTERNAL && thread->crashed)))
            *LIST_PUSH(arena, &shown) = frame;
    }
    /* If every frame is noise, the innermost one stands for them. */
    if (!shown.count && caller && view_shows(view, caller))
        *LIST_PUSH(arena, &shown) = caller;
    for (size_t i = 0; i < shown.count / 2; i++) {
        const struct frame *outer = shown.items[i];
        shown.items[i] = shown.items[shown.count - 1 - i];
        shown.items[shown.count - 1 - i] = outer;
    }
    return shown;
}

const char *view_function(const struct view *view, const struct frame *frame)
{
    return view->full_names && frame->full_function ? frame->full_function : frame->function;
}

bool view_shows_line(const struct view *view, const struct frame *frame)
{
    return !view->hides_libc_lines || !path_is_c_library(frame->module);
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
    if (view_shows_line(view, a) && (a->line != b->line || !text_equal(a->file, b->file)))
        return false;
    if (a->kind != b->kind || a->inlined != b->inlined || a->guessed != b->guessed ||
        !variables_equal(a->locals, b->locals))
        return false;
    if (!text_equal(view_function(view, a), view_function(view, b)) ||
        !text_equal(a->qualname, b->qualname) || !text_equal(a->module, b->module))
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
