/* Follows one process from tick to tick, while its threads start and exit and an exec replaces its
 * program. It captures the threads that are due, and adds what changed to the current tick. When
 * ticks happen, and in which tracer, is left to sampler.c.
 *
 * The sampler owns the context and the sampled processes. Each sampled process borrows the context
 * and owns its exec image. */
#ifndef LWPSTACK_SAMPLER_SAMPLED_PROCESS_H
#define LWPSTACK_SAMPLER_SAMPLED_PROCESS_H

#include "lwpstack/sampler.h"

/* The state that all sampled processes of one sampler share. */
struct sampler_context {
    struct capture_options options;
    struct stack_table *stacks; /* borrowed from the sampler's caller */
    struct module_cache *module_cache;
    const char *host;
    int64_t interval;                      /* between ticks */
    size_t last_program_id, last_track_id; /* the last IDs given out */
    struct arena arena;
    struct tick tick; /* the tick that is being built */
    LIST(const char *) warnings;
    /* The time spent in this tick on one-off work, such as opening debug information. */
    int64_t setup_time;
    int64_t pause;            /* the longest pause of any one process in this tick */
    source_file_list sources; /* all that have been read */
    size_t source_bytes;      /* how much of their text is kept */
    int64_t burst_wait;       /* how long this tick has waited for bursty threads */
    int64_t bursty_until;     /* until when some thread counts as bursty */
    bool keeps_source_text;
    bool has_new_own_code; /* a file of own code is to be read before its process can exit */
    bool tracks_progress;  /* waits have been asked for, so main threads' progress is recorded */
    bool saw_exec;         /* a process called exec, so this tick has no sample of that process */
};

struct sampled_process;
struct exec_image;

struct sampled_process *sampled_process_new(struct sampler_context *context,
                                            const struct proc_info *process);
/* The context's tick must not refer to any of the process's tracks. */
void sampled_process_free(struct sampled_process *sampled);
pid_t sampled_process_pid(const struct sampled_process *sampled);
/* Whether a tick has found that the process has exited. */
bool sampled_process_is_done(const struct sampled_process *sampled);
/* Whether its last failure was for lack of permission. */
bool sampled_process_was_refused(const struct sampled_process *sampled);
/* Asks the kernel whether the process is still alive. This can be called between ticks. */
bool sampled_process_is_alive(const struct sampled_process *sampled);
/* Opens the program that the process now runs, as a new exec image. */
struct error *sampled_process_open(struct sampled_process *sampled);

/* Step 1 of a tick's three: captures the threads that are due. It must run in a tracer, and returns
 * false if that tracer must then exit. Any error is kept for step 2. */
bool sampled_process_capture(struct sampled_process *sampled, struct tracer *tracer);
/* Step 2: unwinds, symbolizes and merges the stacks, and adds what changed to the context's tick.
 * `error` is the error of a tracer that was killed during step 1, or NULL. This function frees
 * it. */
void sampled_process_symbolize(struct sampled_process *sampled, struct error *error);
/* Step 3, once the tick has been handled: frees the threads and the exec image that ended in it. */
void sampled_process_end_tick(struct sampled_process *sampled);

/* Adds the usage that has not been reported yet to the context's tick, which is the last. */
void sampled_process_report_last_usage(struct sampled_process *sampled);
void sampled_process_list_tracks(const struct sampled_process *sampled, track_list *tracks,
                                 struct arena *arena);
/* Adds the process's resident memory, and its CPU time since the last call, to `usage`. With
 * `with_children`, it also adds the time of the children that the process has reaped, which covers
 * children that started and exited between two calls. */
void sampled_process_measure(struct sampled_process *sampled, bool with_children,
                             struct resource_usage *usage);
/* Call this when `child` has exited. If `other` is its parent, the child's CPU time that was
 * already counted will not be counted again when the parent reaps it. */
void sampled_process_credit_child_cpu(const struct sampled_process *child,
                                      struct sampled_process *other);
/* Returns the current exec image, or NULL until a tick has sampled it. */
struct exec_image *sampled_process_image(const struct sampled_process *sampled);
/* Moves the process's stacks and interned strings to the copier's table. See root_visitor. */
void sampled_process_copy_stacks(struct sampled_process *sampled, struct stack_copier *copier);
/* Adds a copy of the warning, unless it is a duplicate or there are too many already. */
void sampler_context_warn(struct sampler_context *context, const char *text);

#endif
