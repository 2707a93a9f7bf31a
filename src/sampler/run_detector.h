/* Finds the threads of a process that have run since they were last captured, and so are due to be
 * captured again.
 *
 * A thread's run count is how often it has been scheduled. Reading the count of each sleeping
 * thread is most of what a tick costs. Where the kernel's taskstats interface gives the sum over
 * all threads, one query can show that no sleeping thread has woken. Otherwise each thread is
 * checked by sampled_thread_mark_due.
 *
 * An exec image owns its detector. The detector owns a socket, which run_detector_close closes. */
#ifndef LWPSTACK_SAMPLER_RUN_DETECTOR_H
#define LWPSTACK_SAMPLER_RUN_DETECTOR_H

#include "sampled_thread.h"

/* A zeroed detector is ready for use. */
struct run_detector {
    /* The part of the sum that comes from threads that have exited. It can only grow. */
    uint64_t exited_runs;
    int64_t full_check_due; /* when every thread must next be checked, whatever the sum shows */
    struct taskstats_socket taskstats;
};

/* Sets `due` on each thread that may have run, and clears it on the others. With `all`, every
 * thread is due. */
void run_detector_mark_due(struct run_detector *detector, const struct inferior *inferior,
                           const sampled_thread_list *threads, bool all);

void run_detector_close(struct run_detector *detector);

#endif
