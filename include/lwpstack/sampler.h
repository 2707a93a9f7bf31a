/* Taking a process's stacks: holding its threads, copying, and weaving what was copied into
 * the model. It prints nothing. */
#ifndef LWPSTACK_SAMPLER_H
#define LWPSTACK_SAMPLER_H

#include "lwpstack/capture.h"
#include "lwpstack/profile.h"

/* Repeated sampling. Only the threads that have run since the last tick are read again. */

struct sampler;

/* It may be called in the tracer, and must not block. */
typedef void tick_handler(void *context, const struct tick *tick);

/* Stacks go into `stacks`, which must outlive the sampler. */
struct sampler *sampler_new(const struct job_options *job_options, struct stack_table *stacks);
void sampler_free(struct sampler *sampler);
struct error *sampler_add(struct sampler *sampler, pid_t pid);
/* Starts the clock. */
struct recording_header sampler_start(struct sampler *sampler);
/* The next tick is due at once, and slots are numbered by the new interval. */
void sampler_set_interval(struct sampler *sampler, int64_t interval);
/* Times are since the start. */
int64_t sampler_now(const struct sampler *sampler);
int64_t sampler_next_tick(const struct sampler *sampler);
/* Takes the ticks that are due before `until`. Signals wait meanwhile, so keep that near. */
struct error *sampler_run(struct sampler *sampler, int64_t until, tick_handler *handler,
                          void *context);
/* The tick that marks the end. */
struct tick sampler_stop(const struct sampler *sampler);
/* Whether any of its processes is left. */
bool sampler_has_work(struct sampler *sampler);
/* Whether its processes have children that it does not follow. It reads all of /proc. */
bool sampler_misses_children(struct sampler *sampler);
track_list sampler_tracks(const struct sampler *sampler, struct arena *arena);
/* Asks the kernel what the processes have used, and updates each track's `cpu_time`. */
struct resource_usage sampler_measure(struct sampler *sampler);
/* Gives the tracks their waits, and returns the findings, which last until the next call. Where
 * that is costly, it returns those of an earlier call. */
const finding_list *sampler_read_waits(struct sampler *sampler);
/* A root_visitor, whose context is the sampler. */
void sampler_copy_stacks(void *context, struct stack_copier *copier);
/* Each thing that the user should know, once; then NULL. */
const char *sampler_next_warning(struct sampler *sampler);

#endif
