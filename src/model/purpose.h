/* On whose behalf a thread waits, as far as its frames show. Dumps and profiles both rest their
 * notion of an idle thread on this. */
#ifndef LWPSTACK_MODEL_PURPOSE_H
#define LWPSTACK_MODEL_PURPOSE_H

#include "lwpstack/model_code.h"

enum purpose {
    PURPOSE_LOOP,      /* a known loop that waits for work */
    PURPOSE_LIBRARY,   /* a library or the runtime, with no own code and no task on the stack */
    PURPOSE_TOP_LEVEL, /* the function that the thread or the script began with */
    PURPOSE_TASK,      /* a request, a task, or any deeper call of own code */
};

enum purpose purpose_of(const struct thread *thread);
bool frame_is_in_queue_module(const struct frame *frame);
/* Whether the thread is in a queue's `put` or `join`, which nobody calls for lack of work. */
bool thread_is_held_by_queue(const struct thread *thread);

#endif
