/* Turns the threads of a target into merged Python and native stacks. Every command that reads a
 * process goes through these steps:
 *
 * 1. inferior_open opens the target with its modules, unwinder and interpreter.
 * 2. capture_run stops the threads, or reads them where they sleep. It copies their registers,
 *    stack memory and Python frames, and releases them.
 * 3. capture_finish unwinds the copies, recaptures the threads whose copy is not enough, and
 *    symbolizes the native frames.
 * 4. merge_stacks makes each thread's native and Python frames into one struct thread.
 *
 * The threads' Python names, variables and waits can be read too, once no thread is held. Which
 * processes to read, when, and what to do with the stacks is left to dump.h and sampler.h. */
#ifndef LWPSTACK_CAPTURE_H
#define LWPSTACK_CAPTURE_H

#include "lwpstack/model_progress.h"
#include "lwpstack/model_view.h"
#include "lwpstack/python_tasks.h"
#include "lwpstack/trace_perf.h"
#include "lwpstack/trace_stop.h"
#include "lwpstack/wait.h"

/* Options. */

/* Which threads may be stopped. */
enum stop_mode {
    STOP_SAFE, /* each thread that can be stopped without disturbing a system call */
    STOP_ALL,
    STOP_NONE,
};

/* Which native frames get their source lines, and the functions that are inlined into them. */
enum native_lines {
    LINES_NONE,
    LINES_SHOWN, /* as far as the default view for people shows them */
    LINES_ALL,
};

/* How each process is captured. */
struct capture_options {
    enum stop_mode stop;
    int64_t timeout; /* the longest wait for threads to stop */
    enum native_lines lines;
    bool tasks; /* --tasks: a dump lists all tasks, and a tick samples them */
    /* For a sampler only. */
    bool first_lines;       /* a Python frame has the line on which its function begins */
    bool only_python_names; /* a thread that Python has not named has an empty name */
    /* For a dump only. */
    bool locals, kernel, details;
    bool source;         /* read the text of the lines of own code */
    bool spare_sleepers; /* the first value of `spare_sleepers` in struct capture */
};

/* How a whole job is dumped or sampled. */
struct job_options {
    struct capture_options capture;
    int64_t interval;
    bool jitter; /* put each tick at a random point of its interval, to avoid aliasing */
    bool subprocesses;
    /* For a dump only. */
    int samples;
    /* The dump may be merged with other hosts', so ranks are always checked for progress. */
    bool for_merging;
    /* The caller has watched the job, and will say which threads move. So only the progress checks
     * that the other options ask for are made. */
    bool knows_progress;
    bool has_time_limit; /* the caller will not wait while a rank is watched for seconds */
    bool is_stalled;     /* it will say that no thread moves, so a merge needs no samples either */
};

/* inferior.c: a target with its modules, unwinder and interpreter opened. */

/* A process can load several copies of Python, such as a libpython for each of two plug-ins. */
#define MAX_INTERPRETER_COPIES 16

struct inferior {
    pid_t pid;
    struct module_cache *module_cache; /* borrowed; it must outlive the inferior */
    struct target *target;
    struct modules *modules;
    struct unwinder *unwinder;
    /* The copies of Python that have been found. Unused elements are NULL. */
    struct interpreter *copies[MAX_INTERPRETER_COPIES];
    /* The one of them that counts as the process's interpreter, readable or not, or NULL. */
    struct interpreter *any_python;
    struct interpreter *python; /* that interpreter if its frames can be read, else NULL */
    /* The other copies that are in use and readable, then NULL. Only their frames are read. */
    struct interpreter *other_pythons[MAX_INTERPRETER_COPIES];
    uint64_t searched_generation; /* modules_generation at the last search for an interpreter */
    bool searched_data;           /* that search has been through the executable's data */
    bool python_changed;          /* see inferior_follow_interpreter */
    struct stop_history *stop_history;
    struct membership membership; /* from inferior_read_membership */
};

/* Opens a live process, in a tracer of its own. `inferior` must be closed even after an error. */
struct error *inferior_open(struct inferior *inferior, pid_t pid, struct module_cache *module_cache,
                            int64_t timeout);
/* Like inferior_open, for a core file or a crash that the watcher holds. */
struct error *inferior_open_postmortem(struct inferior *inferior,
                                       const struct postmortem_source *postmortem,
                                       struct module_cache *module_cache, int64_t timeout);
void inferior_close(struct inferior *inferior);

/* Rereads the target's mappings and updates the modules. It must run in a tracer. */
struct error *inferior_refresh(struct inferior *inferior);
struct error *inferior_refresh_in_new_tracer(struct inferior *inferior, int64_t timeout);

/* Frees what is kept for a thread that has exited. */
void inferior_forget_thread(struct inferior *inferior, pid_t tid);

/* Fills in the fields of `process` that do not depend on its threads, such as its IDs, command
 * line, Python version and warnings. */
void inferior_describe(const struct inferior *inferior, struct process *process,
                       struct arena *arena);

/* Returns the warnings about what could not be read of the process so far. */
text_list inferior_warnings(const struct inferior *inferior, struct arena *arena);

/* interpreter_search.c: finding the process's interpreters. These functions must run in a tracer.
 */

/* Notices an interpreter that was loaded, started or unloaded, and returns whether `python` or
 * `other_pythons` has changed since the last call. */
bool inferior_follow_interpreter(struct inferior *inferior);
/* Looks for a further interpreter in the modules of a stack. Returns whether one is now read. */
bool inferior_search_stack(struct inferior *inferior, const struct native_stack *stack);

/* rank.c: the rank that a process has now, which need not be the one that it started with. */

/* Sets the inferior's `membership`, as opening it does. It must run in a tracer. */
void inferior_read_membership(struct inferior *inferior);
/* Copies that to the process. */
void inferior_describe_membership(const struct inferior *inferior, struct process *process);

/* capture.c: stopping threads, copying their state and releasing them. */

/* A thread's frames in one of the inferior's `other_pythons`. */
struct other_pystack {
    struct interpreter *python;
    struct pystack stack;
};

/* All that is read of one thread, before merge_stacks makes it a struct thread. */
struct thread_capture {
    struct lwp lwp;
    enum {
        CAPTURE_PENDING,  /* how to read the thread is yet to be decided */
        CAPTURE_STOPPING, /* an attempt to stop it is under way */
        CAPTURE_READY,    /* it has stopped, or is to be read without a stop */
        CAPTURE_COPIED,
    } stage;
    enum read_method read_method;
    uint32_t order; /* the sort key: TID minus PID, unsigned because TIDs wrap around */
    int attempts;   /* how often the thread woke or fell asleep while it was being captured */
    bool was_running;
    bool read_later; /* as in struct thread */
    bool released;   /* it was copied and released before the others, and is not read again */
    /* For READ_RUNNING: its Python code was seen to advance; its registers and stack are from a
     * perf sample; nothing proves that its Python frames are from the moment of that sample. */
    bool python_moves, perf_sampled, approximate;
    bool in_long_call; /* they are from the timer that samples it from tick to tick */
    bool holds_gil, awaits_gil;
    /* The caller sets this for a thread that is not to be stopped if it wakes while it is read. */
    bool is_bursty;
    bool first_lines;   /* as in struct capture_options; the caller sets it for merge_stacks */
    int64_t stopped_at; /* for READ_STOPPED */
    text_list kernel_stack;
    int64_t sleep_length; /* from wait_read_sleep_length, or 0 */
    int64_t slept;        /* in a dump, for how long it had slept when the capture began; else 0 */
    struct last_run last_run; /* of a sleeping thread, from before its stop */
    const char *python_name;  /* set by capture_name_threads */
    uint64_t variable_hash;   /* set by capture_hash_variables */
    struct region stack;      /* the copy of its stack memory */
    struct pystack python;
    LIST(struct other_pystack) other_python;
    struct native_stack native;
};

typedef LIST(struct thread_capture *) thread_capture_list;

/* One capture of some or all threads of a process. Zero it and set the first group of fields. */
struct capture {
    struct inferior *inferior;
    struct capture_options options;
    struct arena *arena; /* holds all that is copied */
    thread_capture_list threads;
    /* Capture the whole process: capture_run fills `threads` itself, main thread first. */
    bool all_threads;
    /* The capture is a sample for a profile, so it must be quick and favour no kind of code. */
    bool is_tick;
    /* For a tick of a sampler, the time between ticks; otherwise 0. */
    int64_t interval;
    /* With STOP_SAFE, read sleeping threads where they sleep even if a stop would be harmless.
     * capture_run sets this too, if a stop could disturb any sleeping thread. */
    bool spare_sleepers;
    /* This is a recapture for the sake of a register, so even the main thread may be woken. */
    bool needs_registers;
    bool skips_python; /* the threads' Python frames are known already */
    /* Unwind each thread before it is released, so that memory outside the copy can be read. */
    bool in_place;
    /* With `in_place`, reread the mappings before unwinding. */
    bool refresh_mappings;

    /* Set by capture_run and capture_finish. */
    struct module_check module_check;
    module_list replaced;         /* modules in whose place the check found something else */
    address_list gil_holders;     /* their thread pointers */
    address_list states_assigned; /* the interpreters that were checked for borrowed states */
    const char *repeat_failure;   /* why a second capture that was needed failed, or NULL */
    bool kernel_hidden;           /* the kernel did not show a kernel stack that was asked for */
    /* Threads started faster than they could be stopped, so some may be missing. */
    bool threads_missing;
    int64_t pause;           /* for how long any thread was held */
    int64_t recapture_pause; /* the sum of the pauses of all recaptures */
    int64_t symbolize_time;  /* what capture_finish spent on symbols and source lines */
    /* A thread could not be released. Only the tracer's exit frees it, which must come at once. */
    bool tracer_must_exit;
};

/* A thread that has slept for this long is read where it sleeps, so that the next dump still shows
 * the age of its wait. */
#define LONG_SLEEP (20 * SECOND)

static inline bool thread_capture_is_complete(const struct thread_capture *captured)
{
    return captured->stage == CAPTURE_COPIED && !captured->lwp.gone;
}

static inline bool thread_capture_has_registers(const struct thread_capture *captured)
{
    return captured->read_method != READ_RUNNING || captured->perf_sampled;
}

/* Whether the captured stack is that of the syscall in `captured->lwp`. */
static inline bool thread_capture_is_in_syscall(const struct thread_capture *captured)
{
    return captured->read_method == READ_ASLEEP ||
           (captured->read_method == READ_STOPPED && captured->lwp.stopped_asleep);
}

/* Whether the thread was running at first, and fell asleep before it could be stopped. */
static inline bool thread_capture_missed_burst(const struct thread_capture *captured)
{
    return captured->was_running && thread_capture_is_complete(captured) &&
           (captured->lwp.asleep || thread_capture_is_in_syscall(captured));
}

/* Whether the thread held the GIL during `capture`. The thread need not be part of that capture. */
bool capture_holds_gil(const struct capture *capture, const struct thread_capture *captured);

/* Captures the threads, and releases them even after an error. It must run in a tracer, and the
 * caller must then heed `tracer_must_exit`. */
struct error *capture_run(struct tracer *tracer, struct capture *capture);
struct error *capture_run_in_new_tracer(struct capture *capture);

/* Returns the warning for threads that were not stopped because their calls are hidden, or NULL. */
const char *capture_explain_hidden_calls(const struct capture *capture, struct arena *arena);

/* long_calls.c: for a thread that was last captured `in_long_call`, whether its timer has fired
 * since. */
bool inferior_has_new_sample(const struct inferior *inferior, pid_t tid);

/* harm_log.c: the system calls that stops have cut short, in this run of lwpstack. */

/* Returns the next warning that has not been returned yet, or NULL. Every command that captures a
 * live process must show these. */
const char *harm_log_next_warning(void);

/* finish.c, with recapture.c: from the copies to symbolized native frames. */

struct finish_options {
    /* Rereads the mappings even with no sign that they changed, and recaptures a thread several
     * times to get a complete stack. A dump can afford that, and a tick cannot. */
    bool thorough;
    /* The frames of an earlier capture are still in use, so no other interpreter may be chosen. */
    bool keeps_interpreter;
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

/* Reads again each thread that was asleep in a finished capture, and has since gone to sleep anew.
 * Symbolizing can take long enough for that, and a wait can be described only while it lasts. */
struct error *capture_renew_sleepers(struct capture *capture);

/* symbolize.c: starts to read the DWARF that nearly every stack needs, that of the interpreter and
 * of the C library, on an idle processor. Call it before the capture, outside any tracer, and pass
 * the result to helper_thread_end before the inferior is closed. */
struct helper_thread *capture_start_helper(struct capture *capture);

/* merge_stacks.c: one stack from the native frames and the Python frames. */

/* Returns the thread with its kernel, native and Python frames in one list, which is in `arena`.
 * The native frames must have been symbolized. `python` may be NULL. The thread's texts are
 * borrowed from `captured` and from the modules. */
struct thread merge_stacks(const struct thread_capture *captured, const struct interpreter *python,
                           struct arena *arena);

/* thread_names.c: the names that Python's threading module gives to threads. */

/* Sets each thread's `python_name` to a text in `arena`, or to NULL. No thread is stopped. */
void capture_name_threads(const struct inferior *inferior, const thread_capture_list *threads,
                          struct arena *arena);

/* task_capture.c: the tasks of asyncio and trio, and greenlets. No thread is stopped for them. */

enum task_purpose {
    TASKS_FOR_VERDICT, /* with their waits, up to a limit that keeps a dump quick */
    TASKS_FOR_LIST,    /* with their waits, all of them */
    TASKS_FOR_SAMPLE,  /* only their stacks; the caller must be in a tracer */
};

/* `threads` are the process's captures. After an error, `*tasks` is empty. */
struct error *capture_read_tasks(const struct inferior *inferior,
                                 const thread_capture_list *threads, enum task_purpose purpose,
                                 const struct capture_options *options, struct pytasks *tasks,
                                 struct arena *arena);
/* Returns a suspended task's name and frames, with no number and no wait. */
struct thread capture_task_stack(const struct inferior *inferior, const struct pytask *task,
                                 struct arena *arena);
/* Adds the suspended tasks to the process, and gives each of `tasks` its number there. A running
 * one is noted in its thread. `captures` has the capture of each thread, in the same order. */
void capture_add_tasks(const struct inferior *inferior, const thread_capture_list *captures,
                       struct pytasks *tasks, struct process *process, struct arena *arena);

/* variable_hash.c: a hash of Python variables, whose change is a sign of progress. */

/* Sets each thread's `variable_hash` to a hash of the variables in its frames of user code, or to 0
 * in a process without Python. No thread is stopped. With `reread_stacks`, the frames are those
 * that the thread has now, for a capture whose own Python stack has been freed. */
struct error *capture_hash_variables(const struct inferior *inferior,
                                     const thread_capture_list *threads, bool reread_stacks,
                                     int64_t timeout);

/* restraints.c: what a live process's cgroups deny it. */

/* What the last reading showed of the CPU quota. Zero it at first. */
struct throttle_history {
    int64_t period; /* of a quota that has throttled the process at some time, or 0 */
    uint64_t throttled_periods;
};

/* The result has a quota only if that has throttled the process since the last call. */
struct restraints restraints_read(pid_t pid, struct throttle_history *history, struct arena *arena);

/* wait_passes.c: runs the two passes of wait.h over the processes of a job.
 *
 * Every process is scanned before any is confirmed. So if no thread of a cycle has run between its
 * two passes, all of them were in the cycle at one time, even across processes. */

/* The waits of one process. */
struct process_waits {
    pid_t pid;
    struct thread
        *threads; /* the snapshot's; each pass sets their `wait` and what follows from it */
    struct wait_context context;
    /* Why the process takes no further part, or NULL. Its threads keep the waits that they have. */
    struct error *error;
};

/* Zero it and set the first group of fields. */
struct wait_passes {
    struct snapshot *snapshot;
    int64_t timeout;         /* as in struct capture_options */
    int64_t resleep_timeout; /* see struct wait_context */
    /* Each failure can cost a whole timeout, so `top` confirms no further process after one. */
    bool stop_at_failure;
    bool keeps_stacks;   /* the captures' Python frames last as long as the passes */
    bool is_alone;       /* as in struct wait_context */
    bool confirms_tasks; /* as in struct wait_context; it may be set until the confirmation */

    struct arena arena;
    LIST(struct process_waits *) processes;
    struct host_cache *host_cache;
    bool search_timed_out; /* the machine has too many open files, so owners may be missing */
};

/* Adds a process of the snapshot and scans its waits. `captures` has the capture of each of its
 * threads, in the same order, and `tasks` have been through capture_add_tasks. The result lasts
 * until wait_passes_close. */
struct process_waits *wait_passes_scan(struct wait_passes *passes, const struct inferior *inferior,
                                       struct process *process, const thread_capture_list *captures,
                                       struct pytasks *tasks);
/* Finds the holders of the locks that the processes share. Call it once all have been scanned. */
void wait_passes_link(struct wait_passes *passes);
/* Confirms the waits of every process that was added and has no error. */
void wait_passes_confirm(struct wait_passes *passes);
/* Leaves the process out of further passes, since a read of it has failed. It will free `error`. */
void wait_passes_exclude(struct wait_passes *passes, struct process_waits *waits,
                         struct error *error);
void wait_passes_close(struct wait_passes *passes);

#endif
