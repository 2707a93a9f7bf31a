/* Samples the stacks of live processes at a regular interval. Each round of sampling is a tick,
 * which the caller receives as a list of changes (see model_ticks.h). A tick captures only the
 * threads that have run since the previous tick, and the other threads keep their samples. Reading
 * the threads is left to capture.h, and adding the ticks up to profile.h.
 *
 * The caller owns the sampler and frees it with sampler_free. The sampler owns the tick, the tracks
 * and the programs. Their stacks are interned in a stack table that the caller owns. */
#ifndef LWPSTACK_SAMPLER_H
#define LWPSTACK_SAMPLER_H

#include "lwpstack/capture.h"
#include "lwpstack/profile.h"

struct sampler;

/* Receives each tick, which is valid only during the call. The handler may be called in the tracer
 * (see trace.h), and must not block. */
typedef void tick_handler(void *context, const struct tick *tick);

/* The sampler interns its stacks in `stacks`, which must outlive it. */
struct sampler *sampler_new(const struct job_options *job_options, struct stack_table *stacks);
void sampler_free(struct sampler *sampler);
/* Adds a process to be sampled, unless it has been added already. `pid` may be the TID of any of
 * its threads. */
struct error *sampler_add(struct sampler *sampler, pid_t pid);
/* Starts the sampler's clock. The times of the ticks, and of the functions below, count from this
 * call. The header's `host` belongs to the sampler. */
struct recording_header sampler_start(struct sampler *sampler);
/* Changes the interval. The next tick is due at once, and slots are numbered by the new
 * interval. */
void sampler_set_interval(struct sampler *sampler, int64_t interval);
int64_t sampler_now(const struct sampler *sampler);
/* Returns the time at which the next tick is due. */
int64_t sampler_next_tick(const struct sampler *sampler);
/* Runs the ticks that are due before `until`, sleeping between them, and passes each to `handler`.
 * Signals are not handled meanwhile, so `until` should be in the near future. */
struct error *sampler_run(struct sampler *sampler, int64_t until, tick_handler *handler,
                          void *context);
/* Returns the tick that marks the end of sampling. It has `last` set and no new samples. */
struct tick sampler_stop(struct sampler *sampler);
/* From now on, the ticks' source files have their text too. */
void sampler_keep_source_text(struct sampler *sampler);
/* Lists the source files of all ticks so far. They belong to the sampler. */
source_file_list sampler_sources(const struct sampler *sampler);
/* Whether any sampled process is still alive. This is also false once a tick has been cancelled
 * (base_watchdog.h), after which the sampler may only be stopped, asked for warnings and freed. */
bool sampler_has_work(struct sampler *sampler);
/* Whether no thread has been read yet, and permission has been refused for every process. */
bool sampler_is_refused(const struct sampler *sampler);
/* Whether the sampled processes have children that are left out because the `subprocesses` option
 * is off. This reads every process in /proc. */
bool sampler_misses_children(struct sampler *sampler);
/* Lists the tracks of all current threads and tasks. Only the list itself is in `arena`. */
track_list sampler_tracks(const struct sampler *sampler, struct arena *arena);
/* Reads the processes' CPU time and memory use from the kernel, and updates each track's
 * `cpu_time`. */
struct resource_usage sampler_measure(struct sampler *sampler);
/* Scans the threads' waits, sets each track's `wait`, and returns the diagnosed snapshot, which
 * lasts until the next call. To limit the cost, a call soon after a slow scan only returns that
 * scan's snapshot again. */
const struct snapshot *sampler_read_waits(struct sampler *sampler);
/* The root_visitor for the sampler's stack table. `context` is the sampler. */
void sampler_copy_stacks(void *context, struct stack_copier *copier);
/* Returns the next warning for the user, or NULL if there is no new one. Each warning is returned
 * once, and its text belongs to the sampler. */
const char *sampler_next_warning(struct sampler *sampler);

#endif
