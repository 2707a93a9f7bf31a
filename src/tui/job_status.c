/* Decides where a thread is, when it last moved, and whether the job works. See job_status.h. */
#include "job_status.h"

#define RECENT_WINDOW (2 * SECOND)
/* Wakeups are ignored for this long, and the job is not called busy or still. The first ticks read
 * every thread, and may stop a sleeping thread to avoid guessing its stack. */
#define WARM_UP_TIME SECOND
/* Shares of one CPU core. A thread counts as running from BUSY_THREAD_CPU on. Many threads can keep
 * a job busy with a small share each, so MIN_THREAD_CPU is enough once the job uses
 * BUSY_JOB_CPU. */
#define BUSY_THREAD_CPU 0.05
#define BUSY_JOB_CPU 0.3
#define MIN_THREAD_CPU 0.001

const struct stack *job_status_where_frame(const struct stack *stack, const struct view *view)
{
    const struct stack *best = NULL;
    for (enum origin best_origin = ORIGIN_KINDS; stack && best_origin != OWN_PYTHON;
         stack = stack->caller) {
        enum origin origin =
            view_shows(view, stack->frame) ? frame_origin(stack->frame) : ORIGIN_KINDS;
        if (origin < best_origin) {
            best_origin = origin;
            best = stack;
        }
    }
    return best;
}

int64_t job_status_last_move(const struct thread_stats *thread, const struct view *view)
{
    const struct stack *innermost = thread->track.sample.stack, *decisive = innermost;
    while (decisive &&
           !(decisive->frame->kind == FRAME_PYTHON && view_shows(view, decisive->frame)))
        decisive = decisive->caller;
    decisive = decisive ?: job_status_where_frame(innermost, view) ?: innermost;
    int64_t since = thread_stats_unchanged_since(thread, decisive ? decisive->depth : 1);
    /* A loop in native code, such as uvloop's, calls Python code while its own caller stays put. */
    return since > thread->python_returned ? since : thread->python_returned;
}

static bool is_running(const struct thread_stats *thread, bool job_is_busy)
{
    if (thread->cpu < 0)
        return thread->track.sample.state == 'R';
    return thread->cpu >= (job_is_busy ? MIN_THREAD_CPU : BUSY_THREAD_CPU);
}

struct job_status job_status_of(const struct thread_table *table)
{
    struct job_status status = {0};
    double cpu = 0;
    FOR_EACH (thread, &table->threads) {
        if (thread->cpu > 0)
            cpu += thread->cpu;
    }
    bool job_is_busy = cpu >= BUSY_JOB_CPU;
    FOR_EACH (thread, &table->threads) {
        int64_t since = job_status_last_move(thread, &(struct view){0});
        int64_t woke = thread->track.last_ran;
        if (since > status.since)
            status.since = since;
        if (since > table->first && table->time - since < RECENT_WINDOW)
            status.moved++;
        if (woke > table->first + WARM_UP_TIME && table->time - woke < RECENT_WINDOW)
            status.woke++;
        if (is_running(thread, job_is_busy))
            status.running++;
    }
    if (status.moved)
        status.kind = JOB_WORKING;
    else if (table->time - table->first < WARM_UP_TIME)
        status.kind = JOB_UNKNOWN;
    else if (status.running)
        status.kind = JOB_BUSY;
    else
        status.kind = JOB_STILL;
    return status;
}
