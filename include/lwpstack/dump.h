/* Dumps a job: reads one moment of its processes into a snapshot, with their stacks, waits and
 * findings. The stall detector repeats such dumps to tell when a job has stopped making
 * progress. Reading one process is left to capture.h, deriving findings to diagnose.h, and
 * writing the snapshot to format.h.
 *
 * The caller owns each snapshot, and frees its contents with snapshot_clear. A dump leaves no
 * process open. A stall detector keeps the job's processes open from one check to the next,
 * until stall_detector_free. */
#ifndef LWPSTACK_DUMP_H
#define LWPSTACK_DUMP_H

#include "lwpstack/capture.h"

/* A process to be read. */
struct target_pid {
    pid_t pid;
    /* A search found the process, so it is not a failure if the process has exited since. */
    bool found;
};

typedef LIST(struct target_pid) target_pid_list;

/* Dumps the live processes `pids` into `snapshot`, which must be empty. A process that cannot be
 * read is recorded in the snapshot's `failures`, and the others are still dumped. */
void dump_job(const target_pid_list *pids, const struct job_options *options,
              struct snapshot *snapshot);

/* Like dump_job, for a core file or a crash that the watcher holds. */
void dump_postmortem(const struct postmortem_source *postmortem,
                     const struct capture_options *options, struct snapshot *snapshot);

/* neighbours.c: processes that were not asked for, but that the job waits for. */

/* The caller sets the first three fields, and zeroes the rest. */
struct neighbours {
    struct wait_passes *wait_passes;
    struct module_cache *module_cache;
    size_t max_count;
    struct arena arena;
    LIST(struct process_dump *) dumps;
    id_list tried; /* the job's processes, and each neighbour that a read was attempted of */
};

/* Adds the neighbours to the snapshot of the wait passes, and scans their waits. The job's own
 * processes must have been scanned. No neighbour is stopped. */
void neighbours_read(struct neighbours *neighbours);
/* Call this after the last wait pass. It accepts a struct that is zeroed. */
void neighbours_close(struct neighbours *neighbours);
/* Diagnoses the snapshot. It keeps all the neighbours if a finding rests on any of them or is
 * refuted by one, and otherwise none. The verdict is that of what is kept, so `report` makes the
 * same one of the saved dump. */
void neighbours_diagnose(struct snapshot *snapshot);

/* rank_search.c: sets the fields of each rank's `world` that tell which of its host's other ranks
 * are running. The snapshot must be of live processes. */
void rank_search_run(struct snapshot *snapshot);

/* return_watch.c: if the thread spins in a collective, returns a hardware breakpoint on the return
 * of that call, for the caller to close. Otherwise returns -1. It also sets `may_repeat`. */
int return_watch_open(const struct process *process, struct thread *thread, enum stop_mode stop);

/* The stall detector of `watch --stall`. lwpstack-watch(1) has its rule, under STALLS. */

struct stall_detector;

/* `stall_time` is how long the job must make no progress to count as stalled. `pids` is
 * borrowed, and must outlive the detector. */
struct stall_detector *stall_detector_new(const struct job_options *options,
                                          const target_pid_list *pids, int64_t stall_time);
/* Accepts NULL. */
void stall_detector_free(struct stall_detector *detector);
/* Returns the next warning that has not been returned yet, or NULL. These say that the detector
 * lacks a privilege, and come with its first check or with the process that they are about. */
const char *stall_detector_next_warning(struct stall_detector *detector);
/* Returns the time, by clock_now, at which stall_detector_check should next be called. */
int64_t stall_detector_next_check(const struct stall_detector *detector);
/* Checks the job for progress. Returns true once for each stall, and has then dumped the job
 * into `snapshot`, which must be empty. */
bool stall_detector_check(struct stall_detector *detector, struct snapshot *snapshot);

#endif
