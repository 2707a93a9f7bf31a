/* Summarizes what a thread is doing, and whether a job is making progress, for the WHERE and FOR
 * columns and the status line. Finding the cause of a hang is left to diagnose.h.
 *
 * A thread "moves" when its stack changes at or outside its innermost Python line. For a thread
 * with no Python frame, the WHERE frame takes the place of that line.
 *
 * Nothing here allocates. A returned stack is part of the stack that was passed in. */
#ifndef LWPSTACK_TUI_JOB_STATUS_H
#define LWPSTACK_TUI_JOB_STATUS_H

#include "lwpstack/present.h"
#include "lwpstack/profile.h"

/* Returns the part of `stack` that ends in the WHERE frame, which best says what the thread is
 * doing. That is the innermost frame of the job's own Python code, else of other Python code, else
 * of native code outside the system's libraries, else of the system's code: the order is that of
 * enum origin. Returns NULL if `view` shows no such frame. */
const struct stack *job_status_where_frame(const struct stack *stack, const struct view *view);
/* Returns the time of the thread's last move. Only the frames that `view` shows are considered when
 * the Python line or the WHERE frame is chosen. */
int64_t job_status_last_move(const struct thread_stats *thread, const struct view *view);

struct job_status {
    enum {
        JOB_UNKNOWN, /* it is too early to say */
        JOB_WORKING, /* a thread has moved recently */
        JOB_BUSY,    /* threads use the CPU, but none has moved recently */
        JOB_STILL,   /* no thread is running or has moved recently */
    } kind;
    size_t moved, running, woke; /* how many threads did so recently */
    int64_t since;               /* the time of the latest move of any thread */
};

struct job_status job_status_of(const struct thread_table *table);

#endif
