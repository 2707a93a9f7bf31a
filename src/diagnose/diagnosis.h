/* What the files of `diagnose` share. */
#ifndef LWPSTACK_DIAGNOSE_DIAGNOSIS_H
#define LWPSTACK_DIAGNOSE_DIAGNOSIS_H

#include "lwpstack/diagnose.h"
#include "lwpstack/present.h"

struct inquiry {
    const struct snapshot *snapshot;
    bool suspecting; /* take every wait as confirmed */
    bool many_hosts;
    struct arena scratch;
    struct directory_entry *directory;
    finding_list findings;
    struct arena *arena; /* the findings' */
};

/* process_index.c: processes and threads by their IDs. */

void directory_fill(struct inquiry *inquiry);
void directory_clear(struct inquiry *inquiry);
/* The process that one from the dump `source` means by that host and PID, or NULL. */
const struct process *directory_process(const struct inquiry *inquiry, size_t source,
                                        const char *host, pid_t pid);
const struct thread *directory_thread(const struct inquiry *inquiry, const struct process *process,
                                      pid_t tid);

/* finding_text.c */

struct finding *finding_add(struct inquiry *inquiry, enum finding_kind kind, const char *headline);
void finding_add_line(struct inquiry *inquiry, struct finding *finding, const char *line);
void finding_add_thread(struct inquiry *inquiry, struct finding *finding,
                        const struct thread_ref *member);
/* As in: loader (7731), with its rank or its process where there are several. */
const char *member_words(struct inquiry *inquiry, const struct thread_ref *member,
                         bool with_process);
bool members_span_processes(const thread_ref_list *members);
/* As in: loader (7731) and saver (7732), or 5 threads, or processes 7720-7722. */
const char *members_words(struct inquiry *inquiry, const thread_ref_list *members);
/* As in: load_batch (train.py:41). */
const char *frame_words(struct inquiry *inquiry, const struct frame *frame);
/* A line for each of the first few: who it is, what it waits for, and where. */
void finding_add_waits(struct inquiry *inquiry, struct finding *finding,
                       const thread_ref_list *members);

/* deadlock.c */

/* Threads that wait for each other for ever, and those that are stuck behind them. */
struct knot {
    thread_ref_list members;
    size_t victims;
};

typedef LIST(struct knot) knot_list;

knot_list graph_find_knots(struct inquiry *inquiry);
/* Whether the wait has lasted, and will not end by itself. */
bool wait_is_firm(const struct inquiry *inquiry, const struct process *process,
                  const struct wait *wait);

/* crash_stall.c */

void alarms_find(struct inquiry *inquiry);

/* odd_one_out.c */

void odd_find(struct inquiry *inquiry);

#endif
