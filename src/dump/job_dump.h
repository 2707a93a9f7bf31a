/* A dump of a whole job, with its processes still open. */
#ifndef LWPSTACK_DUMP_JOB_DUMP_H
#define LWPSTACK_DUMP_JOB_DUMP_H

#include "process_dump.h"

struct job {
    const struct sampler_plan *plan;
    struct snapshot *snapshot;
    struct source_pool *pool;
    struct arena arena;
    /* In the order of the snapshot's processes, then of its neighbours. */
    LIST(struct dump *) dumps;
    tid_list tried;
    struct atlas *atlas;
};

/* As sampler_dump. The job must be closed before the snapshot is cleared. */
void job_take(struct job *job, const wanted_list *wanted, const struct sampler_plan *plan,
              struct snapshot *snapshot);
/* A zeroed one may be closed too. */
void job_close(struct job *job);

#endif
