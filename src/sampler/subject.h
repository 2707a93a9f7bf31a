/* One program in one process, with all that has been opened to read it. An exec ends it. */
#ifndef LWPSTACK_SAMPLER_SUBJECT_H
#define LWPSTACK_SAMPLER_SUBJECT_H

#include "lwpstack/python.h"

/* What a tracer may take on top of --timeout before it is killed. */
#define HOLD_ALLOWANCE (2 * SECOND)

struct subject {
    pid_t pid;
    const struct remains *remains; /* or NULL */
    struct source_pool *pool;
    struct target *target;
    struct modules *modules;
    struct unwinder *unwinder;
    struct interpreter *found;  /* the interpreter, readable or not, or NULL */
    struct interpreter *python; /* the same if its frames can be read, else NULL */
    uint64_t searched;          /* the generation of `modules` that `found` is from */
};

/* These three start a tracer of their own. `subject` must be closed even after an error. */
struct error *subject_open(struct subject *subject, pid_t pid, struct source_pool *pool,
                           int64_t timeout);
struct error *subject_open_remains(struct subject *subject, const struct remains *remains,
                                   struct source_pool *pool, int64_t timeout);
struct error *subject_reread_mappings(struct subject *subject, int64_t timeout);
void subject_close(struct subject *subject);

/* These two are for work that runs in a tracer. */
struct error *subject_refresh(struct subject *subject);
/* Follows an interpreter that was loaded, started or unloaded since. True if `python` changed. */
bool subject_follow_interpreter(struct subject *subject);

/* Fills in what does not depend on the threads. */
void subject_describe(const struct subject *subject, struct process *process, struct arena *arena);

#endif
