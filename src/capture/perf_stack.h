/* Gets the native stack of a running thread from a perf sample, without stopping the thread. */
#ifndef LWPSTACK_CAPTURE_PERF_STACK_H
#define LWPSTACK_CAPTURE_PERF_STACK_H

#include "lwpstack/capture.h"

/* Tries to sample each thread of the capture that has no registers, in a tracer of its own. A
 * thread for which that succeeds becomes `perf_sampled`, with its stack unwound. */
struct error *perf_stack_sample_threads(struct capture *capture);

#endif
