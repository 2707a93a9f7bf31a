/* Views: which frames of a stack are shown, and under which names. */
#ifndef LWPSTACK_MODEL_VIEW_H
#define LWPSTACK_MODEL_VIEW_H

#include "lwpstack/model.h"

/* The values of --frames. */
enum frame_mode {
    FRAMES_MIXED,  /* all but plumbing */
    FRAMES_PYTHON, /* only Python frames */
    FRAMES_NATIVE, /* all but Python frames */
    FRAMES_ALL,
};

struct view {
    enum frame_mode frames;
    bool full_names; /* show `full_function` in place of `function` */
    /* Also leave out the frames that tell nothing, unless `frames` is FRAMES_ALL. */
    bool for_people;
    bool hides_libc_lines; /* leave out the files and lines of the C library's frames */
};

/* Why a view for people leaves out a frame. */
enum frame_noise {
    NOISE_NONE,
    NOISE_START_UP, /* it only starts the thread or the program */
    NOISE_INTERNAL, /* it is inside the C library, or inside one of the interpreter's locks */
    /* The program or a forked worker begins here, so the callers tell nothing either. */
    NOISE_WITH_CALLERS,
};

/* Whether the view's frame mode includes the frame. */
bool view_shows(const struct view *view, const struct frame *frame);
/* Classifies a frame, given its caller, which may be NULL, and the result for that caller. */
enum frame_noise view_noise(const struct view *view, const struct frame *frame,
                            const struct frame *caller, enum frame_noise caller_noise);
/* Whether the frame is shown in place of its caller, which is only its wrapper. */
bool view_replaces_caller(const struct view *view, const struct frame *frame,
                          const struct frame *caller);
/* Returns pointers to the thread's frames that the view shows, innermost first. */
frame_refs view_frames(const struct view *view, const struct thread *thread, struct arena *arena);
/* Returns the short or the full name of the frame's function, or NULL if it has no name. */
const char *view_function(const struct view *view, const struct frame *frame);
bool view_shows_line(const struct view *view, const struct frame *frame);
/* Whether two frames count as the same in this view. Addresses are ignored, except that frames with
 * no name must have the same offset. */
bool view_frames_equal(const struct view *view, const struct frame *a, const struct frame *b);
/* Return why the thread's native or Python stack is truncated, or NULL if that stack is complete or
 * the view hides it. */
const char *view_native_truncated(const struct view *view, const struct thread *thread);
const char *view_python_truncated(const struct view *view, const struct thread *thread);
/* Whether the view shows both Python and native frames, and their order is uncertain. */
bool view_is_approximate(const struct view *view, const struct thread *thread);

#endif
