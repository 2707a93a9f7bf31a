/* Finds the workers that owe a thread the result which it waits for. Each function fills in a
 * struct pywait from `frame`, the waiting frame of the pool's own module. */
#ifndef LWPSTACK_PYTHON_POOLS_H
#define LWPSTACK_PYTHON_POOLS_H

#include "interpreter.h"

/* Reads what the threads of all pools and executors are doing. */
struct pypools *pools_read(struct interpreter *interpreter);
/* For a wait on one or several futures of concurrent.futures. */
void pools_describe_future(struct pypools *pools, const struct pystack *stack,
                           const struct pyframe *frame, struct pywait *wait);
/* For a wait on a result of multiprocessing.Pool. */
void pools_describe_result(const struct pypools *pools, const struct pyframe *frame,
                           struct pywait *wait);

#endif
