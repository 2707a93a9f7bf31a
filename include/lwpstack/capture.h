/* Threads in, merged stacks out: what all commands share. */
#ifndef LWPSTACK_CAPTURE_H
#define LWPSTACK_CAPTURE_H

#include "lwpstack/model_progress.h"
#include "lwpstack/python.h"
#include "lwpstack/trace.h"
#include "lwpstack/wait.h"

enum stop_mode {
    STOP_SAFE, /* every thread but those that would notice, or cannot stop */
    STOP_ALL,
    STOP_NONE,
};

struct capture_options {
    enum stop_mode stop;
    int64_t timeout; /* the longest wait for threads to stop */
    bool lines;      /* native source lines and inlined frames */
    /* For a dump only. */
    bool locals, tasks, kernel, details;
    bool spare_sleepers; /* read them where they sleep, where that serves */
};

struct job_options {
    struct capture_options capture;
    int64_t interval;
    bool jitter; /* a tick comes at a random point of its slot, so that no period can match it */
    bool subprocesses;
    /* For a dump only. */
    int samples;
    bool for_merging; /* with the dumps of other hosts, so a rank's progress is always wanted */
};

struct inferior {
    pid_t pid;
    struct debug_info_cache *debug_info;
    struct target *target;
    struct modules *modules;
    struct unwinder *unwinder;
    struct interpreter *found;    /* the interpreter, readable or not, or NULL */
    struct interpreter *python;   /* the same if its frames can be read, else NULL */
    uint64_t searched_generation; /* the generation of `modules` that `found` is from */
};

/* These three start a tracer of their own. `inferior` must be closed even after an error. */
struct error *inferior_open(struct inferior *inferior, pid_t pid,
                            struct debug_info_cache *debug_info, int64_t timeout);
struct error *inferior_open_postmortem(struct inferior *inferior,
                                       const struct postmortem_source *postmortem,
                                       struct debug_info_cache *debug_info, int64_t timeout);
struct error *inferior_refresh_in_new_tracer(struct inferior *inferior, int64_t timeout);
void inferior_close(struct inferior *inferior);

/* These two are for work that runs in a tracer. */
struct error *inferior_refresh(struct inferior *inferior);
/* Follows an interpreter that was loaded, started or unloaded since. True if `python` changed. */
bool inferior_follow_interpreter(struct inferior *inferior);

/* Fills in what does not depend on the threads. */
void inferior_describe(const struct inferior *inferior, struct process *process,
                       struct arena *arena);

/* One thread, on its way from the target to the model. */
struct thread_capture {
    struct lwp lwp;
    enum {
        CAPTURE_PENDING,
        CAPTURE_READY, /* it stands still, or is to be read running */
        CAPTURE_COPIED,
    } stage;
    enum read_method read_method;
    uint32_t order; /* TIDs wrap around, so this counts from the PID */
    int attempts;
    bool was_running;
    bool in_partial_io; /* it was seen in a call that a stop cuts short, and may be in it still */
    bool holds_gil, awaits_gil;
    text_list kernel_stack;
    int64_t sleep_length;
    const char *python_name;
    uint64_t variables; /* set by capture_hash_variables */
    struct region stack;
    struct pystack python;
    struct native_stack native;
};

typedef LIST(struct thread_capture *) thread_capture_list;

struct capture {
    struct inferior *inferior;
    struct capture_options options;
    struct arena *arena;
    thread_capture_list threads;
    /* `threads` is the whole process: it is filled from the thread list, main thread first. */
    bool all_threads;
    /* Read even those sleepers asleep that would not notice a stop. */
    bool spare_sleepers;
    /* Unwind before letting go, for a stack that the copy does not serve. */
    bool in_place;
    /* Before that, reread the mappings. */
    bool refresh_mappings;

    struct module_check module_check;
    module_list replaced;
    address_list gil_holders; /* their thread pointers */
    bool kernel_hidden;
    /* Threads were born faster than they could be stopped, so one may be missing. */
    bool threads_missing;
    int64_t pause;
    int64_t recapture_pause; /* the sum of the pauses of its retakes */
    int64_t symbolize_time;  /* what capture_finish spent on symbols and source lines */
    /* A thread could not be released. The tracer must exit at once. */
    bool tracer_must_exit;
};

static inline bool thread_capture_is_complete(const struct thread_capture *captured)
{
    return captured->stage == CAPTURE_COPIED && !captured->lwp.gone;
}

/* Whether its stack is that of the call that it was seen asleep in. */
static inline bool thread_capture_is_in_syscall(const struct thread_capture *captured)
{
    return captured->read_method == READ_ASLEEP ||
           (captured->read_method == READ_STOPPED && captured->lwp.stopped_asleep);
}

bool capture_holds_gil(const struct capture *capture, const struct thread_capture *captured);

/* For work that runs in a tracer. */
struct error *capture_run(struct tracer *tracer, struct capture *capture);
/* The same in a tracer of its own. */
struct error *capture_run_in_new_tracer(struct capture *capture);

/* finish.c: what follows once the threads have been released. */

struct finish_options {
    /* Rereads the mappings even with no sign that they changed, and recaptures a thread several
     * times to get a whole stack. A dump can afford that, and a tick cannot. */
    bool thorough;
    /* Called between unwinding and recapturing, so it can replace a guessed stack. May be NULL. */
    void (*after_unwind)(void *context);
    /* Called once the native stacks are final. Symbolizing can take a tenth of a second, so
     * whatever else must be read from the running target is read here. May be NULL. */
    struct error *(*before_symbolize)(void *context);
    void *context;
};

/* Unwinds each thread's copied stack, recaptures the threads for which the copy is not enough, and
 * symbolizes the native frames. Each complete thread capture is then ready for merge_stacks. */
struct error *capture_finish(struct capture *capture, const struct finish_options *options);

/* thread_names.c */

/* Sets each take's `python_name`, which is in `arena`. Nothing is held. */
void capture_name_threads(const struct inferior *inferior, const thread_capture_list *threads,
                          struct arena *arena);

/* The names of its calls must have been resolved. `python` may be NULL. The thread's texts are
 * borrowed from the take and the modules. */
struct thread merge_stacks(const struct thread_capture *captured, const struct interpreter *python,
                           struct arena *arena);

/* variables.c */

/* Sets each thread's `variables` to a hash of the variables in its frames of user code, or to 0 in
 * a process without Python. No thread is stopped. With `reread_stacks`, the frames are those that
 * the thread has now, for a capture whose own Python stack has been freed. */
struct error *capture_hash_variables(const struct inferior *inferior,
                                     const thread_capture_list *threads, bool reread_stacks,
                                     int64_t timeout);

/* wait_passes.c: runs the two passes of wait.h over the processes of a job.
 *
 * Every process is scanned before any is confirmed. So if no thread of a cycle has run between its
 * two passes, all of them were in the cycle at one time, even across processes. */

/* The waits of one process. */
struct process_waits {
    pid_t pid;
    struct thread *threads; /* the snapshot's; each pass sets their `wait` and `awaits_gil` */
    struct wait_context context;
    /* Why the process takes no further part, or NULL. Its threads keep the waits that they have. */
    struct error *error;
};

/* Zero it and set the first three fields. */
struct wait_passes {
    struct snapshot *snapshot;
    int64_t timeout;        /* that of the capture options */
    int64_t settle_timeout; /* see struct wait_context */

    struct arena arena;
    LIST(struct process_waits *) processes;
    struct host_cache *host_cache;
    bool search_timed_out; /* the machine has too many open files, so owners may be missing */
};

/* Adds a process of the snapshot and makes its first pass. `captures` has the capture of each of
 * its threads, in the same order. The result lasts until wait_passes_close. */
struct process_waits *wait_passes_scan(struct wait_passes *passes, const struct inferior *inferior,
                                       const struct process *process,
                                       const thread_capture_list *captures);
/* Makes the second pass over every process that was added and has no error. */
void wait_passes_confirm(struct wait_passes *passes);
/* Leaves the process out of further passes, since a read of it has failed. Takes `error` over. */
void wait_passes_exclude(struct wait_passes *passes, struct process_waits *waits,
                         struct error *error);
void wait_passes_close(struct wait_passes *passes);

#endif
