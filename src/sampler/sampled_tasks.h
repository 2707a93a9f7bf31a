/* Samples the suspended tasks of one program. Tasks come and go by the thousand, so a track stands
 * for all the tasks of one event loop that have the same stack, and its sample counts them.
 *
 * An exec image owns its sampled tasks, and they own their tracks. */
#ifndef LWPSTACK_SAMPLER_SAMPLED_TASKS_H
#define LWPSTACK_SAMPLER_SAMPLED_TASKS_H

#include "sampled_thread.h"

/* Zeroed, it has no tracks. */
struct sampled_tasks {
    track_list tracks; /* in `arena`, like the tracks themselves */
    struct arena arena;
    bool is_current;  /* no thread has run since the last read */
    int64_t read_due; /* the earliest time, by clock_now, for the next read */
};

/* Reads the tasks if a thread has run and a read is due, and adds what changed to the context's
 * tick. It must run in a tracer. */
void sampled_tasks_update(struct sampled_tasks *tasks, const struct program *program,
                          const struct inferior *inferior, const sampled_thread_list *threads,
                          struct sampler_context *context, struct arena *scratch);
/* Moves the stacks and interned strings to the copier's table. See root_visitor. */
void sampled_tasks_copy_stacks(struct sampled_tasks *tasks, struct stack_copier *copier);

#endif
