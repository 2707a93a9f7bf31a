/* Groups threads, and puts waits and processes into English. */
#ifndef LWPSTACK_PRESENT_H
#define LWPSTACK_PRESENT_H

#include "lwpstack/model.h"

/* Groups: threads that look the same. */

struct thread_ref {
    const struct process *process;
    const struct thread *thread;
};

typedef LIST(struct thread_ref) thread_ref_list;

struct thread_group {
    thread_ref_list members;
    frame_refs frames; /* the first one's */
    /* They run inside this call of the first one's, and are the same only from there outwards. */
    const struct frame *shared_call;
};

typedef LIST(struct thread_group) thread_group_list;

/* `process` may be NULL. */
void thread_refs_add(thread_ref_list *refs, const struct process *process,
                     const thread_list *threads, struct arena *arena);
/* A thread that crashed comes first, then the GIL's holders, then the groups by size. Without
 * `merge`, each thread is a group and the order is the list's. */
thread_group_list group_threads(const thread_ref_list *refs, const struct view *view, bool merge,
                                struct arena *arena);

/* Recursion: `period` frames that occur `times` times in a row. */
struct recursion {
    size_t period, times;
};

/* The repeat that starts at `from` and is worth folding; `times` is 0 if there is none. */
struct recursion recursion_find(const struct view *view, const frame_refs *frames, size_t from);

/* Words: what both findings and formats say. The results may hold any bytes of the target's. */

const char *wait_kind_name(enum wait_kind kind);
/* As in: waits for mutex cache_mu, held by saver (7732). `plural` is for several threads. */
const char *wait_text(const struct wait *wait, bool plural, struct arena *arena);
/* A few columns' worth: mutex cache_mu. */
const char *wait_text_brief(const struct wait *wait, struct arena *arena);
/* As in: saver (7732), or process 7721 (python serve.py). */
const char *thread_id_text(const struct thread_id *id, struct arena *arena);
const char *finding_kind_name(enum finding_kind kind);
/* As in: Deadlock. */
const char *finding_title(enum finding_kind kind);
/* These two give NULL if it is unknown. */
const char *progress_name(enum thread_progress progress);
const char *progress_text(enum thread_progress progress);
/* As in: sleeping. */
const char *state_text(char state, struct arena *arena);

typedef LIST(const struct process *) process_refs;
typedef LIST(int) number_list;

/* It also drops those that repeat. */
void numbers_sort(number_list *numbers);
/* As in: 0-1,3. It sorts the numbers, and counts what comes after `max_ranges` ranges. */
const char *ranges_text(number_list *numbers, size_t max_ranges, struct arena *arena);
/* As in: ranks 0-1,3, or rank 2, or processes 7720-7722 on gpu1. One may be listed repeatedly. */
const char *processes_text(const process_refs *processes, bool with_ranks, bool with_hosts,
                           struct arena *arena);
bool snapshot_spans_hosts(const struct snapshot *snapshot);

#endif
