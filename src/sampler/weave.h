/* Merging a thread's native calls and Python frames into one stack, in the order of the calls. */
#ifndef LWPSTACK_SAMPLER_WEAVE_H
#define LWPSTACK_SAMPLER_WEAVE_H

#include "capture.h"

/* The names of its calls must have been resolved. `python` may be NULL. The thread's texts are
 * borrowed from the take and the modules. */
struct thread weave(const struct take *take, const struct interpreter *python, struct arena *arena);

#endif
