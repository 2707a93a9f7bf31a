/* One process of a dump. It stays open after its stacks were taken, for the looks that follow. */
#ifndef LWPSTACK_DUMP_PROCESS_DUMP_H
#define LWPSTACK_DUMP_PROCESS_DUMP_H

#include "lwpstack/dump.h"

struct process_dump {
    struct arena arena;
    struct inferior inferior;
    struct capture capture; /* its takes are those of `waits`, in the same order */
    struct process process;
    struct process_waits *waits; /* the job's; once it has an error, the dump may only be closed */
    struct checked_thread *checked; /* by thread; it belongs to progress_check.c */
};

/* Takes the stacks. `*dump` must be closed even after an error. */
struct error *process_dump_take(pid_t pid, const struct capture_options *options,
                                struct debug_info_cache *debug_info, struct process_dump **dump);
struct error *process_dump_take_postmortem(const struct postmortem_source *postmortem,
                                           const struct capture_options *options,
                                           struct debug_info_cache *debug_info,
                                           struct process_dump **dump);
void process_dump_close(struct process_dump *dump);
void process_dump_warn(struct process_dump *dump, const char *text);

/* crash.c: for work that runs in a tracer, once the stacks are unwound. */

void process_dump_read_crash(struct process_dump *dump);

/* asyncio_tasks.c: for work that runs in a tracer. */

void process_dump_read_tasks(struct process_dump *dump, struct tracer *tracer);

/* progress_check.c */

/* Checks once more whether all threads, or only the main one, make progress, and sets their
 * `progress` and `varies`. The first call only notes where they are. */
struct error *process_dump_check_progress(struct process_dump *dump, bool all_threads);

#endif
