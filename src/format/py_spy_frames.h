/* Chooses and names frames as py-spy does, for its dumps and its profiles alike. */
#ifndef LWPSTACK_FORMAT_PY_SPY_FRAMES_H
#define LWPSTACK_FORMAT_PY_SPY_FRAMES_H

#include "lwpstack/format_py_spy.h"

/* py-spy's formats have no field for a stack's faults, so a frame with this name marks one. */
#define PY_SPY_INCOMPLETE "[incomplete stack]"

bool py_spy_shows_frame(const struct py_spy_style *style, const struct frame *frame);
/* Returns the frame with py-spy's texts. Its `module` is the whole path of its source file, or of
 * its library if it has no line, and its `file` is the form of that path that is displayed. */
struct frame py_spy_convert_frame(const struct py_spy_style *style, pid_t pid,
                                  const struct frame *frame, struct arena *arena);

#endif
