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
    int64_t reread_rank_at;                    /* the same for the rank, in `top` */
    bool described; /* `program` is up to date and has been added to a tick */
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

#endif
