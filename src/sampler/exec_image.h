/* One program in a sampled process, from one exec to the next, with its threads. */
#ifndef LWPSTACK_SAMPLER_EXEC_IMAGE_H
#define LWPSTACK_SAMPLER_EXEC_IMAGE_H

#include "run_detector.h"

/* A program, and what is known of it. It outlives its end by the rest of the tick. */
struct exec_image {
    struct arena arena;
    struct inferior inferior;
    struct program program;
    sampled_thread_list threads; /* by `order`, so the main thread is first */
    sampled_thread_list ended;
    struct run_detector run_detector;
    size_t listed_count; /* the kernel's count of threads when they were last listed */
    int64_t reread_maps_at;
    bool described;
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
