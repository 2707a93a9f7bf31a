/* One moment of a job, and comparing such moments. */
#ifndef LWPSTACK_DUMP_H
#define LWPSTACK_DUMP_H

#include "lwpstack/capture.h"

struct wanted_process {
    pid_t pid;
    bool found; /* by a search, so that it is no failure if it has exited since */
};

typedef LIST(struct wanted_process) wanted_list;

/* Fills the empty `snapshot`: each process goes to its processes or to its failures. */
void sampler_dump(const wanted_list *wanted, const struct sampler_plan *plan,
                  struct snapshot *snapshot);

/* The same for a core file, or a crash. */
void sampler_dump_remains(const struct remains *remains, const struct sampler_options *options,
                          struct snapshot *snapshot);

/* Stalls. lwpstack(1) has the rule. */

struct stall;

/* `plan` and `wanted` must outlive it. */
struct stall *stall_new(const struct sampler_plan *plan, const wanted_list *wanted, int64_t limit);
void stall_free(struct stall *stall);
/* When the next look is due, by clock_now. */
int64_t stall_next_look(const struct stall *stall);
/* True once for each stall, and the empty `snapshot` then has its dump. */
bool stall_look(struct stall *stall, struct snapshot *snapshot);

#endif
