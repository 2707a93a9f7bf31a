/* What the files of `model` share about frames. */
#ifndef LWPSTACK_MODEL_FRAME_H
#define LWPSTACK_MODEL_FRAME_H

#include "lwpstack/model_ticks.h"

/* A copy without locals. Its texts are the pool's and its padding is zero, so that equal frames
 * have equal bytes. */
void frame_intern(struct frame *copy, const struct frame *frame, struct intern_table *interned,
                  struct arena *arena);

#endif
