/* Interning of frames, which snapshots and stack tables both need. Private to src/model. */
#ifndef LWPSTACK_MODEL_FRAME_H
#define LWPSTACK_MODEL_FRAME_H

#include "lwpstack/model_ticks.h"

/* Copies `frame`, without its locals, into `*copy`. The strings are interned and the padding is
 * zeroed, so that equal frames have equal bytes. */
void frame_intern(struct frame *copy, const struct frame *frame, struct intern_table *interned,
                  struct arena *arena);

#endif
