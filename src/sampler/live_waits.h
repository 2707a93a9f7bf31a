/* Waits and findings while sampling goes on. It takes the threads as the last tick left them, and
 * stops none. */
#ifndef LWPSTACK_SAMPLER_LIVE_WAITS_H
#define LWPSTACK_SAMPLER_LIVE_WAITS_H

#include "sampled_thread.h"

/* One round of inspections. */
struct inspector {
    struct snapshot *snapshot;
    struct host_cache *host_caches[2]; /* for the first looks and the second */
};

/* Adds the process to the snapshot, and points its tracks at their waits there. */
struct error *inspect_process(const struct inferior *inferior, const struct program *program,
                              const sampled_thread_list *threads,
                              const struct sampler_context *shared,
                              const struct inspector *inspector);
/* For each new reading of a main thread. */
void inspection_note_place(struct sampled_thread *thread, const struct thread *merged,
                           int64_t time);

#endif
