/* What the files of `diagnose` share. */
#ifndef LWPSTACK_DIAGNOSE_DIAGNOSIS_H
#define LWPSTACK_DIAGNOSE_DIAGNOSIS_H

#include "lwpstack/diagnose.h"
#include "lwpstack/present.h"

struct diagnosis {
    const struct snapshot *snapshot;
    bool assume_confirmed; /* take every wait as confirmed */
    bool spans_hosts;
    struct arena scratch;
    struct process_index_entry *process_index;
    finding_list findings;
    struct arena *arena; /* the findings' */
};

/* process_index.c: processes and threads by their IDs. */

void process_index_fill(struct diagnosis *diagnosis);
void process_index_clear(struct diagnosis *diagnosis);
/* The process that one from the dump `source` means by that host and PID, or NULL. */
const struct process *process_index_find_process(const struct diagnosis *diagnosis, size_t source,
                                                 const char *host, pid_t pid);
const struct thread *process_index_find_thread(const struct diagnosis *diagnosis,
                                               const struct process *process, pid_t tid);

/* finding_text.c */

struct finding *finding_add(struct diagnosis *diagnosis, enum finding_kind kind,
                            const char *headline);
void finding_add_line(struct diagnosis *diagnosis, struct finding *finding, const char *line);
void finding_add_thread(struct diagnosis *diagnosis, struct finding *finding,
                        const struct thread_ref *ref);
/* As in: loader (7731), with its rank or its process where there are several. */
const char *finding_thread_text(struct diagnosis *diagnosis, const struct thread_ref *ref,
                                bool with_process);
bool finding_spans_processes(const thread_ref_list *threads);
/* As in: loader (7731) and saver (7732), or 5 threads, or processes 7720-7722. */
const char *finding_threads_text(struct diagnosis *diagnosis, const thread_ref_list *threads);
/* As in: load_batch (train.py:41). */
const char *finding_frame_text(struct diagnosis *diagnosis, const struct frame *frame);
/* A line for each of the first few: who it is, what it waits for, and where. */
void finding_add_waits(struct diagnosis *diagnosis, struct finding *finding,
                       const thread_ref_list *threads);

/* deadlock.c */

/* Threads that wait for each other for ever, and those that are stuck behind them. */
struct deadlock {
    thread_ref_list threads;
    size_t stuck_behind;
};

typedef LIST(struct deadlock) deadlock_list;

deadlock_list deadlock_find_all(struct diagnosis *diagnosis);
/* Whether the wait has lasted, and will not end by itself. */
bool deadlock_wait_is_indefinite(const struct diagnosis *diagnosis, const struct process *process,
                                 const struct wait *wait);

/* crash_stall.c */

void crash_stall_find(struct diagnosis *diagnosis);

/* odd_one_out.c */

void odd_one_out_find(struct diagnosis *diagnosis);

#endif
