/* Explains why a job hangs: makes the findings of a snapshot, such as deadlocks and the odd one
 * out, and its summary. It uses only the model and reads no process, so it works on saved dumps as
 * well as live ones. Finding out what each thread waits for is left to wait.h. */
#ifndef LWPSTACK_DIAGNOSE_H
#define LWPSTACK_DIAGNOSE_H

#include "lwpstack/model.h"

/* Replaces the snapshot's findings and summary with new ones, which are allocated in its arena, and
 * sets each thread's `activity` and `entry`. Time and memory are linear in the number of threads.
 */
void diagnose(struct snapshot *snapshot);
/* Like diagnose, but leaves the findings alone. */
void diagnose_summarize(struct snapshot *snapshot);

/* Only tells the ranks from their launchers and workers, which diagnose does first. */
void diagnose_roles(struct snapshot *snapshot);

/* A rank that others wait for is slow, and not stuck, until it has got nowhere for this long. */
#define RANK_PATIENCE (10 * SECOND)

/* Which further checks of a live job could lead to a finding. */
struct suspicion {
    bool of_waits;         /* the waits would give a finding if they lasted */
    bool of_tasks;         /* reading the tasks again would confirm one, or show which are stuck */
    bool of_progress;      /* sampling the threads' progress could show an odd one out */
    bool of_time;          /* the same, but only if that goes on for up to RANK_PATIENCE */
    bool with_other_dumps; /* like `of_time`, once the dump is merged with those of other hosts */
};

/* Says which kinds of finding the snapshot would have if all its waits were confirmed. */
struct suspicion diagnose_suspect(struct snapshot *snapshot);

#endif
