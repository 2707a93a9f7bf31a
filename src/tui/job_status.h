/* What to say first of a thread, and of a job. */
#ifndef LWPSTACK_TUI_JOB_STATUS_H
#define LWPSTACK_TUI_JOB_STATUS_H

#include "lwpstack/present.h"
#include "lwpstack/profile.h"

/* The frame that says most: the innermost of the job's own Python code, else of any Python code,
 * else of native code outside the system's libraries. NULL if the view shows none. */
const struct stack *telling_frame(const struct stack *stack, const struct view *view);
/* Since when the thread has been on its innermost Python line or, with none in the view, in its
 * most telling frame. */
int64_t telling_since(const struct thread_stats *thread, const struct view *view);

struct pulse {
    enum {
        PULSE_UNKNOWN, /* it is too early to say */
        PULSE_WORKING,
        PULSE_BUSY, /* threads run, but none moves */
        PULSE_STILL,
    } kind;
    size_t moved, running, woke; /* threads, lately */
    int64_t since;               /* of the last move */
};

struct pulse pulse_of(const struct thread_table *thread_table);

#endif
