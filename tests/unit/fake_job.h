/* A made-up job, told to a ledger tick by tick. */
#ifndef UNIT_FAKE_JOB_H
#define UNIT_FAKE_JOB_H

#include "tui/sampling_thread.h"

#define JOB_THREADS 8
#define JOB_INTERVAL (10 * MILLISECOND)

struct job {
    struct live_profile *live_profile;
    struct arena arena;
    struct program program;
    struct thread_track tracks[JOB_THREADS];
    size_t births;
    struct tick tick;
};

void job_start(struct job *job, size_t limit);
void job_clear(struct job *job);
/* `stack` names frames from the outermost, as in "main;train:7;dot+4". One with a line is Python's,
 * and + gives a native one's offset. "eval" is plumbing. The thread is born if need be, with the
 * TID 100 + `index`. */
void job_put(struct job *job, int index, char state, const char *stack);
void job_end(struct job *job, int index);
/* Delivers the tick, and lets `duration` pass up to the next. */
void job_run(struct job *job, int64_t duration);
/* After a tick that changes nothing. */
struct picture *job_picture(struct job *job);

#endif
