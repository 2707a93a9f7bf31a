/* A synthetic job, whose ticks are added to a live profile. */
#ifndef UNIT_FAKE_JOB_H
#define UNIT_FAKE_JOB_H

#include "tui/sampling_thread.h"

#define FAKE_JOB_THREADS 8
#define FAKE_JOB_INTERVAL (10 * MILLISECOND)

struct fake_job {
    struct live_profile *live_profile;
    struct arena arena;
    struct program program;
    struct thread_track tracks[FAKE_JOB_THREADS];
    size_t last_track_id;
    struct tick tick;
};

void fake_job_start(struct fake_job *job, size_t limit);
void fake_job_clear(struct fake_job *job);
/* `stack` names frames from the outermost, as in "main;train:7;dot+4". One with a line is Python's,
 * and + gives a native one's offset. "eval" is plumbing. The thread is born if need be, with the
 * TID 100 + `index`. */
void fake_job_set_thread(struct fake_job *job, int index, char state, const char *stack);
void fake_job_end_thread(struct fake_job *job, int index);
/* Delivers the tick, and lets `duration` pass up to the next. */
void fake_job_run(struct fake_job *job, int64_t duration);
/* After a tick that changes nothing. */
struct ui_snapshot *fake_job_snapshot(struct fake_job *job);

#endif
