/* The words that several formats use for the same thing. */
#ifndef LWPSTACK_FORMAT_LABEL_H
#define LWPSTACK_FORMAT_LABEL_H

#include "lwpstack/model.h"

/* The frame's file, which it must have, as short as the view wants it. */
const char *label_file(const struct frame *frame, const struct view *view);
/* Its file and line, or else its module, or NULL. */
const char *label_place(const struct frame *frame, const struct view *view, struct arena *arena);
/* "function (place)" for each frame, by its ID, with nothing left to escape for a terminal. */
const char **label_frames(const struct outline *outline, const struct view *view,
                          struct arena *arena);
const char *label_mode(enum profile_mode mode);
/* What was recorded. */
const char *label_profile(const struct profile *profile, struct arena *arena);

#endif
