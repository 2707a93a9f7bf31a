/* One thread over time: whether it needs reading, and what a reading changes. */
#ifndef LWPSTACK_SAMPLER_SAMPLED_THREAD_H
#define LWPSTACK_SAMPLER_SAMPLED_THREAD_H

#include "sampled_process.h"

#define MAX_THREAD_NAME 128
#define FIRST_NAME_CHECK_DELAY (100 * MILLISECOND)

struct sampled_thread {
    struct thread_track track;
    struct thread_capture captured; /* its pointers last for one tick */
    int schedstat_fd;
    uint32_t order;                /* TIDs wrap around, so this counts from the PID */
    bool due;                      /* it is read in this tick */
    bool read_asleep;              /* its sample holds for as long as it does not run */
    bool cpu_time_current;         /* it has not run since its CPU time was read */
    uint64_t partial_io_user_time; /* when it was last seen in a transfer */
    int64_t first_seen, name_check_due, partial_io_until;
    char kernel_name[sizeof((struct lwp){0}.name)];
    char python_name[MAX_THREAD_NAME], name[MAX_THREAD_NAME];

    struct progress_state progress; /* kept for a main thread, once waits have been asked for */

    /* Its calls at the last stop, which spare another while it sleeps in the same place. */
    struct native_frame *stopped_frames;
    size_t stopped_frame_count;
    const char *stopped_truncated;
    uint64_t stopped_stack_hash, stopped_generation;
};

typedef LIST(struct sampled_thread *) sampled_thread_list;

struct sampled_thread *sampled_thread_new(const struct program *program, pid_t tid);
void sampled_thread_free(struct sampled_thread *thread);
/* Sets `due`, and readies the take if so. */
void sampled_thread_mark_due(struct sampled_thread *thread, struct target *target, bool always);
/* Between unwinding and retakes: replaces a guess by what a stop has shown. */
void sampled_thread_reuse_stopped_stack(struct sampled_thread *thread,
                                        const struct modules *modules);
/* Makes the woven take the thread's sample. */
struct sample sampled_thread_sample(struct sampled_thread *thread, const struct thread *merged,
                                    const struct inferior *inferior, struct stack_table *stacks,
                                    struct arena *scratch);
/* Updates the track's `cpu_time`. */
void sampled_thread_measure(struct sampled_thread *thread, struct target *target);
void sampled_thread_copy_stacks(struct sampled_thread *thread, struct stack_copier *copier);

/* sampled_names.c */

/* Tells the journal if the thread is new, or has another name. Python's name comes first. */
void sampled_thread_update_name(struct sampled_thread *thread, struct sampler_context *context,
                                const char *kernel_name);
/* Asks Python about the threads that are new. */
void sampled_threads_name_new(const sampled_thread_list *threads, const struct inferior *inferior,
                              struct arena *scratch);
/* Looks again at the few names that are due. */
void sampled_threads_recheck_names(const sampled_thread_list *threads,
                                   const struct inferior *inferior, struct sampler_context *context,
                                   struct arena *scratch);

#endif
