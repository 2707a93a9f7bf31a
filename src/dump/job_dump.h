/* Dumps a whole job like dump_job, but leaves its processes open, so that the stall detector can
 * read more from them. Each single process is left to process_dump.h.
 *
 * A job dump owns its process dumps until job_dump_close. It borrows the options and the
 * snapshot. */
#ifndef LWPSTACK_DUMP_JOB_DUMP_H
#define LWPSTACK_DUMP_JOB_DUMP_H

#include "process_dump.h"

struct job_dump {
    const struct job_options *options;
    struct snapshot *snapshot;
    struct module_cache *module_cache;
    struct arena arena;
    LIST(struct process_dump *) dumps; /* one for each of the snapshot's processes, in order */
    struct neighbours neighbours;
    id_list tried; /* every PID for which a dump was attempted, with or without success */
    struct wait_passes wait_passes;
    int64_t checked_since; /* when the first progress check ended, or 0 */
};

/* Initializes `job`, and fills `snapshot` as dump_job does. `job` must be closed before the
 * snapshot is cleared. */
void job_dump_open(struct job_dump *job, const target_pid_list *pids,
                   const struct job_options *options, struct snapshot *snapshot);
/* Leaves `job` zeroed, and accepts a job that is zeroed already. */
void job_dump_close(struct job_dump *job);

#endif
