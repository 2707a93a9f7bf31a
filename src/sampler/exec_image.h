/* The sampler's state for one program in a process, from one exec to the next: its inferior and its
 * list of threads. sampled_process.c opens the image and captures the threads.
 *
 * A sampled process owns its exec image, and the image owns its threads and its inferior. An image
 * or a thread that ends is kept until the tick has been handled, because the tick points into
 * it. */
#ifndef LWPSTACK_SAMPLER_EXEC_IMAGE_H
#define LWPSTACK_SAMPLER_EXEC_IMAGE_H

#include "run_detector.h"
#include "sampled_tasks.h"

struct exec_image {
    struct arena arena;
    struct inferior inferior;
    struct throttle_history throttling;
    struct program program;
    sampled_thread_list threads; /* sorted by `order`, so the main thread is first */
    sampled_thread_list ended;   /* the threads that were found to have exited in this tick */
    struct sampled_tasks tasks;
    struct run_detector run_detector;
    size_t listed_count; /* how many threads the kernel last listed, or 0 to force a new listing */
    int64_t reread_maps_at, check_warnings_at; /* when the mappings are next due to be reread */
    int64_t reread_rank_at, reread_quota_at;   /* the same for the rank and the CPU quota */
    int64_t described_at;                      /* when the first tick had it */
    struct throttle_history quota_history;
    int64_t
        stop_delay; /* how long after the start of its capture a bursty thread stops, on average */
    struct intern_table source_names; /* the source files that its frames have named */
    text_list unread_own_sources, unread_sources;
    bool sources_hang; /* reading one has timed out, so no more are read */
    bool described;    /* `program` is up to date and has been added to a tick */
};

typedef LIST(struct exec_image *) exec_image_list;

/* Frees `*slot`, which may be NULL, with its threads and its inferior, and sets it to NULL. */
void exec_image_free(struct exec_image **slot);
/* Adds the threads that have started since the last call, and marks them as due. To save time, it
 * lists the threads only if their count has changed or one of them has exited. */
struct error *exec_image_add_new_threads(struct exec_image *image, struct arena *scratch);
/* Moves the threads that were found to have exited from `threads` to `ended`. */
void exec_image_drop_gone_threads(struct exec_image *image);
/* Empties `ended`. Call it after the tick has been handled, since the tick points to the tracks. */
void exec_image_free_ended_threads(struct exec_image *image);

/* program_facts.c: the facts about a program that are read between ticks, and never in a tracer. A
 * program that changes is added to the next tick. */

/* Rereads the ranks that are due, and tells ranks from their launchers and workers. */
void program_facts_update_roles(const exec_image_list *images, struct sampler_context *context);
/* Looks for a CPU quota that throttles the program, if its threads wait for a processor. */
void program_facts_update_quota(struct exec_image *image, struct sampler_context *context);

/* short_bursts.c: sampling the threads that often sleep and wake. Both run in the tick's tracer. */

/* Call this before the capture. */
void short_bursts_prepare(struct exec_image *image, const struct sampler_context *context);
/* Call this after the capture, which began at `start`. It adds the threads that have woken since.
 */
struct error *short_bursts_look_again(struct exec_image *image, struct capture *capture,
                                      struct tracer *tracer, int64_t start,
                                      struct sampler_context *context);

/* sampled_sources.c: the source files that the samples refer to. */

/* Notes the files of the frames that the stack table has gained since it had `known_frames`. */
void sampled_sources_note(struct exec_image *image, struct sampler_context *context,
                          size_t known_frames);
/* Reads the files that were noted, and adds them to the next tick. Call it between ticks. */
void sampled_sources_read(struct exec_image *image, struct sampler_context *context);

#endif
