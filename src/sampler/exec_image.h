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

#endif
