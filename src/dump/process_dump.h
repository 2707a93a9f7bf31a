/* Dumps one process of a job: its merged stacks, and its crash, tasks and details where
 * those apply. Waits and findings can involve several processes, and are left to job_dump.h.
 *
 * The process stays open after its stacks are captured, for the wait passes and progress checks
 * that follow. A process dump owns its inferior and its arena until process_dump_close. It
 * borrows the module cache, which must outlive it. */
#ifndef LWPSTACK_DUMP_PROCESS_DUMP_H
#define LWPSTACK_DUMP_PROCESS_DUMP_H

#include "lwpstack/dump.h"

struct process_dump {
    struct arena arena;
    struct inferior inferior;
    /* Its threads are those of `process` and of `waits`, in the same order. */
    struct capture capture;
    struct process process;
    struct pytasks tasks;
    /* Owned by the job's wait passes. Once `waits->error` is set, the dump may only be closed. */
    struct process_waits *waits;
    struct throttle_history throttling;
    struct checked_thread *checked; /* one for each thread; private to progress_check.c */
    int64_t checked_since;
};

/* Opens a live process, captures all its threads and fills in `process` in a new `*dump`. It
 * starts again if the process calls exec meanwhile. `*dump` must be closed even after an error. */
struct error *process_dump_open(pid_t pid, const struct capture_options *options,
                                struct module_cache *module_cache, struct process_dump **dump);
/* Like process_dump_open, for a core file or a crash that the watcher holds. */
struct error *process_dump_open_postmortem(const struct postmortem_source *postmortem,
                                           const struct capture_options *options,
                                           struct module_cache *module_cache,
                                           struct process_dump **dump);
/* Copies the process to `list` in the snapshot of `passes`, and scans its waits. From here on
 * `dump->process` shares its threads with the snapshot, so a change to a thread shows in both. */
void process_dump_scan_waits(struct process_dump *dump, struct wait_passes *passes,
                             process_list *list);
void process_dump_close(struct process_dump *dump);
/* Adds a warning to the process. `text` is not copied, and must last as long as the dump. */
void process_dump_warn(struct process_dump *dump, const char *text);

/* crash_cause.c: the signal that killed the process. */

/* Fills in `process.crash` and moves the crashed thread to the front of the capture. That
 * thread's native stack may lose the frames of a signal handler. It must run in a tracer, after
 * the stacks are unwound and before they are merged. */
void process_dump_read_crash(struct process_dump *dump);

/* task_dump.c: tasks and greenlets. */

/* Fills in `tasks`, and adds a warning if they may be incomplete. It must run in a tracer. */
void process_dump_read_tasks(struct process_dump *dump);

/* source_lines.c: the text of own code. */

/* Sets the `source` of the frames, if the options ask for that. The frames must not be interned. */
void process_dump_read_source(struct process_dump *dump);

/* progress_check.c: whether the threads move after their capture. */

/* Which threads are checked besides the main one. */
enum progress_scope {
    PROGRESS_OF_MAIN_THREAD,
    PROGRESS_OF_BUSY_THREADS,
    PROGRESS_OF_ALL_THREADS,
};

/* Runs one progress check, and sets the threads' `progress`, `unmoved`, `varies` and `loops`. The
 * first call chooses the threads, and only records their places and variables. `waits` must be set.
 */
struct error *process_dump_check_progress(struct process_dump *dump, enum progress_scope scope);
/* Frees what the checks hold. */
void process_dump_end_checks(struct process_dump *dump);

/* connections.c: the TCP connections to other hosts. */

/* Fills in the `connections` of each of the snapshot's processes, which must be live. */
void connections_read(struct snapshot *snapshot);

#endif
