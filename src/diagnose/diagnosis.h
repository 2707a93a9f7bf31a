/* The state and the functions that the files of `diagnose` share. Other folders use
 * lwpstack/diagnose.h. */
#ifndef LWPSTACK_DIAGNOSE_DIAGNOSIS_H
#define LWPSTACK_DIAGNOSE_DIAGNOSIS_H

#include "lwpstack/diagnose.h"
#include "lwpstack/present.h"

/* One run of the detectors over a snapshot. */
struct diagnosis {
    const struct snapshot *snapshot;
    bool assume_confirmed; /* treat every wait as confirmed, for diagnose_suspect */
    bool spans_hosts;      /* the snapshot has several hosts, so texts must name the host */
    struct arena scratch;  /* cleared at the end of the run */
    struct process_index_entry *process_index;
    finding_list findings;
    struct arena *arena; /* holds the findings, which outlive the run */
};

/* process_index.c: looking up processes and threads by their IDs. */

void process_index_fill(struct diagnosis *diagnosis);
void process_index_clear(struct diagnosis *diagnosis);
/* Returns the process with this host and PID in the saved dump number `source`. Returns NULL if
 * there is none, or more than one. */
const struct process *process_index_find_process(const struct diagnosis *diagnosis, size_t source,
                                                 const char *host, pid_t pid);
/* Returns the thread with this TID, or NULL. Only threads that wait for an owner are indexed. */
const struct thread *process_index_find_thread(const struct diagnosis *diagnosis,
                                               const struct process *process, pid_t tid);

/* finding_text.c: building a finding. The *_text functions return texts that last at least as long
 * as the scratch arena. */

/* Appends a finding. The pointer is valid until the next finding is added. */
struct finding *finding_add(struct diagnosis *diagnosis, enum finding_kind kind,
                            const char *headline);
void finding_add_line(struct diagnosis *diagnosis, struct finding *finding, const char *line);
/* Adds the thread to the finding's list of threads, without changing its text. */
void finding_add_thread(struct diagnosis *diagnosis, struct finding *finding,
                        const struct thread_ref *ref);
/* Names a thread, as in "loader (7731)". With `with_process`, its rank or process follows. */
const char *finding_thread_text(struct diagnosis *diagnosis, const struct thread_ref *ref,
                                bool with_process);
/* Whether the threads belong to more than one process. */
bool finding_spans_processes(const thread_ref_list *threads);
/* Names several threads, as in "loader (7731) and saver (7732)", "5 threads" or "processes
 * 7720-7722". */
const char *finding_threads_text(struct diagnosis *diagnosis, const thread_ref_list *threads);
/* Names a frame, as in "load_batch (train.py:41)". */
const char *finding_frame_text(struct diagnosis *diagnosis, const struct frame *frame);
/* Adds the threads, which must all have a wait, to the finding. Each of the first few also gets a
 * line that says where it is and what it waits for. */
void finding_add_waits(struct diagnosis *diagnosis, struct finding *finding,
                       const thread_ref_list *threads);

/* deadlock.c */

struct deadlock {
    thread_ref_list threads; /* the threads that wait for each other for ever */
    size_t stuck_behind;     /* how many other threads wait for those, directly or not */
};

typedef LIST(struct deadlock) deadlock_list;

/* Finds the deadlocks among the snapshot's processes and neighbours. The list is in the scratch
 * arena. */
deadlock_list deadlock_find_all(struct diagnosis *diagnosis);
/* Whether a wait, which may be NULL, has no timeout and is known to last. It is known to last if it
 * was confirmed, or if the process is postmortem. */
bool deadlock_wait_is_indefinite(const struct diagnosis *diagnosis, const struct process *process,
                                 const struct wait *wait);

/* crash_stall.c */

/* Adds a finding for each thread that crashed, and one for all the threads that stalled. */
void crash_stall_find(struct diagnosis *diagnosis);

/* odd_one_out.c */

/* Adds a finding for each set of peer processes in which a few stay apart while the rest wait. */
void odd_one_out_find(struct diagnosis *diagnosis);

#endif
