/* A dump of a whole job, with its processes still open. */
#ifndef LWPSTACK_DUMP_JOB_DUMP_H
#define LWPSTACK_DUMP_JOB_DUMP_H

#include "process_dump.h"

struct job_dump {
    const struct job_options *options;
    struct snapshot *snapshot;
    struct debug_info_cache *debug_info;
    struct arena arena;
    /* In the order of the snapshot's processes, then of its neighbours. */
    LIST(struct process_dump *) dumps;
    id_list tried;
    struct wait_passes wait_passes;
};

/* As dump_job. The job must be closed before the snapshot is cleared. */
void job_dump_take(struct job_dump *job, const target_pid_list *pids,
                   const struct job_options *options, struct snapshot *snapshot);
/* A zeroed one may be closed too. */
void job_dump_close(struct job_dump *job);

#endif
