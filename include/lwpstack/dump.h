/* One moment of a job, and comparing such moments. */
#ifndef LWPSTACK_DUMP_H
#define LWPSTACK_DUMP_H

#include "lwpstack/capture.h"

struct target_pid {
    pid_t pid;
    bool found; /* by a search, so that it is no failure if it has exited since */
};

typedef LIST(struct target_pid) target_pid_list;

/* Fills the empty `snapshot`: each process goes to its processes or to its failures. */
void dump_job(const target_pid_list *pids, const struct job_options *options,
              struct snapshot *snapshot);

/* The same for a core file, or a crash. */
void dump_postmortem(const struct postmortem_source *postmortem,
                     const struct capture_options *options, struct snapshot *snapshot);

/* Stalls. lwpstack(1) has the rule. */

struct stall_detector;

/* `options` and `pids` must outlive it. */
struct stall_detector *stall_detector_new(const struct job_options *options,
                                          const target_pid_list *pids, int64_t stall_time);
void stall_detector_free(struct stall_detector *detector);
/* When the next look is due, by clock_now. */
int64_t stall_detector_next_check(const struct stall_detector *detector);
/* True once for each stall, and the empty `snapshot` then has its dump. */
bool stall_detector_check(struct stall_detector *detector, struct snapshot *snapshot);

#endif
