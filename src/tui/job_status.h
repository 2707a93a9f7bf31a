/* What to say first of a thread, and of a job. */
#ifndef LWPSTACK_TUI_JOB_STATUS_H
#define LWPSTACK_TUI_JOB_STATUS_H

#include "lwpstack/present.h"
#include "lwpstack/profile.h"

/* The frame that says most: the innermost of the job's own Python code, else of any Python code,
 * else of native code outside the system's libraries. NULL if the view shows none. */
const struct stack *job_status_where_frame(const struct stack *stack, const struct view *view);
/* Since when the thread has been on its innermost Python line or, with none in the view, in its
 * most telling frame. */
int64_t job_status_last_move(const struct thread_stats *thread, const struct view *view);

struct job_status {
    enum {
        JOB_UNKNOWN, /* it is too early to say */
        JOB_WORKING,
        JOB_BUSY, /* threads run, but none moves */
        JOB_STILL,
    } kind;
    size_t moved, running, woke; /* threads, lately */
    int64_t since;               /* of the last move */
};

struct job_status job_status_of(const struct thread_table *table);

#endif
