/* One process over time: its threads come and go, and an exec replaces its program. */
#ifndef LWPSTACK_SAMPLER_SAMPLED_PROCESS_H
#define LWPSTACK_SAMPLER_SAMPLED_PROCESS_H

#include "lwpstack/sampler.h"

/* What the followers of one sampler share. */
struct sampler_context {
    struct capture_options options;
    struct stack_table *stacks;
    struct debug_info_cache *debug_info;
    const char *host;
    size_t last_program_id, last_track_id; /* the last IDs given out */
    struct arena arena;
    struct tick tick;
    LIST(const char *) warnings;
    /* Time spent in this tick on what happens only once, like opening debug information. */
    int64_t setup_time;
    int64_t pause; /* the longest of a process in this tick */
    bool tracks_progress;
    bool saw_exec; /* in this tick, which so has no sample of that process */
};

struct sampled_process;
struct exec_image;

struct sampled_process *sampled_process_new(struct sampler_context *context,
                                            const struct proc_info *process);
/* Its tracks must not be in the journal's tick. */
void sampled_process_free(struct sampled_process *sampled);
pid_t sampled_process_pid(const struct sampled_process *sampled);
/* Whether the process has exited, as far as the last tick or check showed. */
bool sampled_process_is_done(const struct sampled_process *sampled);
/* Looks whether it still exists, between ticks. */
bool sampled_process_is_alive(const struct sampled_process *sampled);
struct error *sampled_process_open(struct sampled_process *sampled);

/* A tick has three steps. The first runs in a tracer, and returns false if that must then exit. */
bool sampled_process_capture(struct sampled_process *sampled, struct tracer *tracer);
/* Adds what changed to the journal's tick. Takes `error` over: that of a tracer that was killed
 * during the first step, or NULL. */
void sampled_process_symbolize(struct sampled_process *sampled, struct error *error);
/* Once the tick has been handled, frees what ended in it. */
void sampled_process_end_tick(struct sampled_process *sampled);

void sampled_process_list_tracks(const struct sampled_process *sampled, track_list *tracks,
                                 struct arena *arena);
/* Adds its memory, and its CPU time since the last call. Children that came and went in between
 * show in their parent's count. */
void sampled_process_measure(struct sampled_process *sampled, bool with_children,
                             struct resource_usage *usage);
/* If `other` is the parent of this child that has ended, it will not count the same time again. */
void sampled_process_credit_child_cpu(const struct sampled_process *child,
                                      struct sampled_process *other);
/* The program that the process runs, or NULL until a tick has sampled it. */
struct exec_image *sampled_process_image(const struct sampled_process *sampled);
void sampled_process_copy_stacks(struct sampled_process *sampled, struct stack_copier *copier);
/* Adds a warning, unless it has been given. */
void sampler_context_warn(struct sampler_context *context, const char *text);

#endif
