/* Reads the threads' waits while sampling goes on, for the live view. It works from the threads as
 * the last tick left them, and stops none. The wait passes, the neighbours and the verdict are
 * those of a dump (see capture.h, dump.h and diagnose.h).
 *
 * The waits belong to the caller's snapshot. The tracks borrow them until the next
 * live_waits_read. */
#ifndef LWPSTACK_SAMPLER_LIVE_WAITS_H
#define LWPSTACK_SAMPLER_LIVE_WAITS_H

#include "exec_image.h"

/* Adds the processes to the empty snapshot, with their waits and their main threads' progress,
 * diagnoses it, and points each track at its wait there. If a process cannot be scanned, this adds
 * a warning and gives no waits to that process or to the later ones, since each could cost a whole
 * timeout. */
void live_waits_read(const exec_image_list *images, struct sampler_context *context,
                     struct snapshot *snapshot);
/* Call this for each new stack of a main thread, so that live_waits_read can tell whether the
 * thread is making progress. */
void live_waits_note_place(struct sampled_thread *main_thread, const struct thread *merged,
                           int64_t time);

#endif
