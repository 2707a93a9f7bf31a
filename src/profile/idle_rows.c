/* Decides which waits are idle time. A sleep in a thread's own loop looks the same in a heartbeat
 * and in a worker that holds the job up, so it is judged by what the rest of the job does. */
#include "accounting.h"

/* The pauses of a thread that works for over one part in this many of its time are work too. */
#define WORKING_PART 10

/* The time of all threads of one recording. */
struct job_waits {
    int64_t work, handover, join;
    int64_t joinable; /* idle time of threads that a join may be waiting for */
};

static void add_row(struct job_waits *job, const struct profile_row *row)
{
    int64_t time = row->times[MODE_WALL];
    bool serves = row->kind == TIME_IO && row->thread->tid != row->thread->pid;
    if (row->motive == MOTIVE_WORK)
        job->work += time;
    else if (row->motive == MOTIVE_HANDOVER)
        job->handover += time;
    else if (row->motive == MOTIVE_JOIN)
        job->join += time;
    else if (row->motive == MOTIVE_IDLE && (row->own_frame || serves))
        job->joinable += time;
}

/* Whether threads wait for others for longer than those work, which leaves only their pauses. */
static bool waits_for_pauses(const struct job_waits *job)
{
    return job->handover > job->work || (job->join > job->work && job->joinable < job->join / 2);
}

void rows_mark_idle(struct profile *profile)
{
    SCOPED_ARENA(arena);
    struct job_waits *jobs = arena_alloc(&arena, profile->recording_count * sizeof(*jobs));
    int64_t *work = arena_alloc(&arena, profile->threads.count * sizeof(*work));
    FOR_EACH (item, &profile->all_rows) {
        const struct profile_row *row = *item;
        if (!row->thread->task_kind)
            add_row(&jobs[row->thread->recording], row);
        /* A heartbeat in a busy job can wait long for the GIL, or for a processor. */
        if (row->motive <= MOTIVE_HANDOVER && row->kind != TIME_GIL && row->kind != TIME_PROCESSOR)
            work[row->thread->index] += row->times[MODE_WALL];
    }
    FOR_EACH (item, &profile->all_rows) {
        struct profile_row *row = *item;
        const struct profile_thread *thread = row->thread;
        bool pauses_are_work = waits_for_pauses(&jobs[thread->recording]) ||
                               work[thread->index] > thread->times[MODE_WALL] / WORKING_PART;
        row->is_idle = row->motive == MOTIVE_PAUSE ? !pauses_are_work : row->motive > MOTIVE_PAUSE;
    }
}
