/* Taking a process's stacks: holding its threads, copying, and weaving what was copied into
 * the model. It prints nothing. */
#ifndef LWPSTACK_SAMPLER_H
#define LWPSTACK_SAMPLER_H

#include "lwpstack/model.h"

enum stop_mode {
    STOP_SAFE, /* every thread but those that would notice, or cannot stop */
    STOP_ALL,
    STOP_NONE,
};

struct sampler_options {
    enum stop_mode stop;
    int64_t timeout; /* the longest wait for threads to stop */
    bool lines;      /* native source lines and inlined frames */
};

/* Adds the process to `snapshot`: to its processes or, with an error, to its failures. */
struct error *sampler_dump(pid_t pid, const struct sampler_options *options,
                           struct snapshot *snapshot);

#endif
