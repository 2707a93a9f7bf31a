/* Follows one thread from tick to tick. It decides whether the thread is due to be captured, turns
 * a capture into a sample, and keeps the thread's name up to date. The capture itself is run by
 * sampled_process.c.
 *
 * An exec image owns its sampled threads. Each thread owns its track, its schedstat descriptor and
 * its saved frames. The stack of its sample belongs to the sampler's stack table. */
#ifndef LWPSTACK_SAMPLER_SAMPLED_THREAD_H
#define LWPSTACK_SAMPLER_SAMPLED_THREAD_H

#include "sampled_process.h"

#define MAX_THREAD_NAME 128
#define FIRST_NAME_CHECK_DELAY (100 * MILLISECOND)

struct sampled_thread {
    struct thread_track track;
    struct thread_capture captured; /* the latest capture; its pointers last for one tick */
    int schedstat_fd;      /* the thread's schedstat file in /proc, or negative if it is not open */
    uint32_t order;        /* the sort key: TID minus PID, unsigned because TIDs wrap around */
    bool due;              /* the thread is to be captured in this tick */
    bool read_asleep;      /* the thread was read asleep, so its sample holds until it runs */
    bool cpu_time_current; /* the thread has not run since its CPU time was read */
    /* The scheduler's totals at the last reading and at the last report, and when the next report
     * may be made. */
    struct cpu_usage usage, reported_usage;
    int64_t usage_due;
    int64_t bursty_until; /* see short_bursts.c */
    int64_t first_seen, name_check_due;
    char kernel_name[sizeof((struct lwp){0}.name)];
    char python_name[MAX_THREAD_NAME], name[MAX_THREAD_NAME];

    struct progress_state progress; /* for a main thread only, and with `tracks_progress` */
    int return_breakpoint;          /* the same; from return_watch_open, or -1 */

    /* The native stack from the last time that the thread was stopped in its sleep. While the
     * thread sleeps in the same place, this copy makes another stop unnecessary. */
    struct native_frame *stopped_frames;
    size_t stopped_frame_count;
    const char *stopped_truncated;
    uint64_t stopped_stack_hash, stopped_generation; /* from hash_stack and modules_generation */
};

typedef LIST(struct sampled_thread *) sampled_thread_list;

struct sampled_thread *sampled_thread_new(const struct program *program, pid_t tid);
void sampled_thread_free(struct sampled_thread *thread);
/* Sets `due` if the thread may have run since its last capture, or if `always` is set. For a thread
 * that is due, it also prepares `captured` for a new capture. */
void sampled_thread_mark_due(struct sampled_thread *thread, const struct inferior *inferior,
                             bool always);
/* Call this after a capture, which finds the thread by its TID. If the thread has exited by now,
 * the capture may be of a new thread with the same TID, so this discards it. */
void sampled_thread_check_identity(struct sampled_thread *thread);
/* Call this between unwinding and recapturing. If unwinding a sleeping thread needed a register
 * that /proc does not show, and the thread is where an earlier stop found it, this replaces its
 * native stack with the one from that stop. */
void sampled_thread_reuse_stopped_stack(struct sampled_thread *thread,
                                        const struct modules *modules);
/* Returns the sample for the thread's newly merged stack, interned in `stacks`. It also updates the
 * track's `syscall` and `wait`, but leaves storing the sample in the track to the caller. */
struct sample sampled_thread_sample(struct sampled_thread *thread, const struct thread *merged,
                                    const struct inferior *inferior, struct stack_table *stacks,
                                    struct arena *scratch);
/* Adds the track to the tick's `measured` if its usage has grown, and either the last report was
 * long enough ago or this is the `last`. */
void sampled_thread_report_usage(struct sampled_thread *thread, struct sampler_context *context,
                                 bool last);
/* Updates the track's `cpu_time`. */
void sampled_thread_measure(struct sampled_thread *thread, struct target *target);
/* Moves the thread's stack and interned strings to the copier's table. See root_visitor. */
void sampled_thread_copy_stacks(struct sampled_thread *thread, struct stack_copier *copier);

/* sampled_names.c: the threads' names. */

/* Sets the thread's name to its Python name, or to `kernel_name` if it has none. If the thread is
 * new or the name has changed, its track is added to the tick's `named`. A new track gets its ID
 * here. */
void sampled_thread_update_name(struct sampled_thread *thread, struct sampler_context *context,
                                const char *kernel_name);
/* Reads the Python names of the threads that are new. */
void sampled_threads_name_new(const sampled_thread_list *threads, const struct inferior *inferior,
                              struct arena *scratch);
/* Rereads the Python and kernel names of a few threads whose check is due. */
void sampled_threads_recheck_names(const sampled_thread_list *threads,
                                   const struct inferior *inferior, struct sampler_context *context,
                                   struct arena *scratch);

#endif
