/* One program in one process, with all that has been opened to read it. An exec ends it. */
#ifndef LWPSTACK_SAMPLER_SUBJECT_H
#define LWPSTACK_SAMPLER_SUBJECT_H

#include "lwpstack/python.h"

struct subject {
    struct target *target;
    struct modules *modules;
    struct unwinder *unwinder;
    struct interpreter *found;  /* the interpreter, readable or not, or NULL */
    struct interpreter *python; /* the same if its frames can be read, else NULL */
};

/* `subject` must be closed even after an error. */
struct error *subject_open(struct subject *subject, pid_t pid);
void subject_close(struct subject *subject);
/* Rereads the mappings. */
struct error *subject_refresh(struct subject *subject);

#endif
