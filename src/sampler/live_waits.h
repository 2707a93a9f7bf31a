/* Reads waits while sampling goes on, for the live view. It takes the threads as the last tick left
 * them, and stops none. */
#ifndef LWPSTACK_SAMPLER_LIVE_WAITS_H
#define LWPSTACK_SAMPLER_LIVE_WAITS_H

#include "exec_image.h"

/* Adds the processes to the empty snapshot, with their waits and their main threads' progress, and
 * points each track at its wait there. If a process cannot be read, a warning is given, and neither
 * it nor the later ones get waits: each could cost a whole timeout. */
void live_waits_read(const exec_image_list *images, struct sampler_context *context,
                     struct snapshot *snapshot);
/* Call this for each new stack of a main thread, so that its progress is known. */
void live_waits_note_location(struct sampled_thread *main_thread, const struct thread *merged,
                              int64_t time);

#endif
