/* Finding the threads that have run since they were read.
 *
 * Asking each sleeper is most of what a tick costs. Where the kernel gives the sum of the threads'
 * run counts, that can show at once that no sleeper has woken. */
#ifndef LWPSTACK_SAMPLER_RUN_DETECTOR_H
#define LWPSTACK_SAMPLER_RUN_DETECTOR_H

#include "sampled_thread.h"

/* Zeroed, it knows nothing. */
struct run_detector {
    /* The part of the sum that is from threads that have exited. It can only grow. */
    uint64_t exited_runs;
    int64_t full_check_due;
    struct taskstats_socket taskstats;
};

/* Sets `due` on each thread; with `all`, on every one. */
void run_detector_mark_due(struct run_detector *detector, struct target *target,
                           const sampled_thread_list *threads, bool all);

void run_detector_close(struct run_detector *detector);

#endif
