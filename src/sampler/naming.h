/* Python's names for threads that have been read. */
#ifndef LWPSTACK_SAMPLER_NAMING_H
#define LWPSTACK_SAMPLER_NAMING_H

#include "capture.h"

/* Sets each take's `python_name`, which is in `arena`. Nothing is held. */
void name_takes(const struct subject *subject, const take_list *takes, struct arena *arena);

#endif
