/* Prepares the model for people to read: groups similar threads, finds recursion, and describes
 * waits and processes in English. Findings, dumps and the live view share this wording. Nothing
 * here prints; layout and escaping are left to format.h and tui.h.
 *
 * A result is a constant, is allocated in the `arena` argument, or points into the other arguments.
 * It is valid for as long as all of those are. */
#ifndef LWPSTACK_PRESENT_H
#define LWPSTACK_PRESENT_H

#include "lwpstack/model_code.h"
#include "lwpstack/model_view.h"

/* Groups: threads that would be displayed alike, and so are displayed once. */

/* A thread and its process. Both are borrowed. */
struct thread_ref {
    const struct process *process;
    const struct thread *thread;
};

typedef LIST(struct thread_ref) thread_ref_list;

struct thread_group {
    thread_ref_list members;
    frame_refs frames; /* the first member's frames that the view shows */
    /* NULL if the members' whole stacks are equal. Otherwise the members are spinning at different
     * points inside one native function, and this is the first member's frame of that function. The
     * stacks are equal only from this frame outwards. */
    const struct frame *shared_call;
};

typedef LIST(struct thread_group) thread_group_list;

/* Appends a reference to each of `threads`. `process` may be NULL. */
void thread_refs_add(thread_ref_list *refs, const struct process *process,
                     const thread_list *threads, struct arena *arena);
/* Groups the threads whose state and stack are the same in `view`. A thread that crashed comes
 * first. The others follow in the order of the summary, and within one of its entries the holders
 * of a GIL first and then from the smallest group to the largest. If `merge` is false, each thread
 * is a group of its own, in the order of `refs`. */
thread_group_list thread_groups_build(const thread_ref_list *refs, const struct view *view,
                                      bool merge, struct arena *arena);

/* Recursion: `period` frames that occur `times` times in a row. */
struct recursion {
    size_t period, times;
};

/* Finds the longest recursion that starts at the index `from`. The result is all zero if there is
 * none, or if it is too short to be worth folding. */
struct recursion recursion_find(const struct view *view, const frame_refs *frames, size_t from);

/* Descriptions. A *_name function gives the keyword that JSON uses, and a *_text function gives
 * English. The English may contain any bytes from the target, so escape it before printing it. */

const char *wait_kind_name(enum wait_kind kind);
/* Returns NULL for ROLE_NONE. */
const char *wait_role_name(enum wait_role role);
/* Describes the socket's own end, its queues and its silence, or returns NULL if none is known. */
const char *socket_text(const struct socket_state *socket, struct arena *arena);
/* Describes a wait's age, as in "for at least 14 min", or returns NULL if that is too short. */
const char *wait_age_text(int64_t age, struct arena *arena);
/* Names a frame, as in "load_batch (train.py:41)". */
const char *frame_text(const struct frame *frame, struct arena *arena);
/* Names the package or the standard module of a Python frame with a file, or returns NULL. */
const char *frame_package_text(const struct frame *frame, struct arena *arena);
/* Names a location that has a frame, as in "fetch_price (app.py:7) › requests.get". With
 * `with_callers`, its callers and the interpreter's exit follow. */
const char *location_text(const struct location *location, bool with_callers, struct arena *arena);
/* Describes a wait, as in "waits for mutex cache_mu, held by saver (7732)". With `plural`, the verb
 * suits several threads: "wait". */
const char *wait_text(const struct wait *wait, bool plural, struct arena *arena);
/* Describes a wait briefly enough for a table column, as in "mutex cache_mu". */
const char *wait_text_brief(const struct wait *wait, struct arena *arena);
/* Returns NULL for CALL_NONE. */
const char *call_kind_name(enum call_kind kind);
/* Describes a known call as a wait, as in "waits in all_reduce". */
const char *known_call_text(const struct known_call *call, bool plural, struct arena *arena);
/* Like wait_text_brief, for a collective or the GPU. Returns NULL for any other call. */
const char *known_call_text_brief(const struct known_call *call);
/* Whether the call says all that the thread's wait would, as that names no peer and no owner. */
bool known_call_replaces_wait(const struct known_call *call, const struct thread *thread);
/* Describes the thread's known call, or else its wait, or else its state. */
const char *thread_wait_text(const struct process *process, const struct thread *thread,
                             bool plural, struct arena *arena);
/* Names a thread, a task or a process, as in "saver (7732)", "task Task-2" or "process 7721 (python
 * serve.py)". */
const char *thread_id_text(const struct thread_id *id, struct arena *arena);
/* Returns NULL for TASK_NONE. */
const char *task_kind_name(enum task_kind kind);
/* Returns "thread", "task" or "greenlet". */
const char *thread_noun(const struct thread *thread);
/* Returns "greenlet" if all the tasks of the process are greenlets, and otherwise "task". */
const char *process_task_noun(const struct process *process);
/* trio and anyio name a task after its function, as in "__main__.serve.<locals>.handle", so many
 * share one name. Such a task goes by its number too, and by the last part of that name. */
bool task_name_needs_number(const char *name);
const char *task_name_brief(const char *name);
/* Names the task that a thread runs, as in "task Task-2". Returns NULL if it runs none. */
const char *running_task_text(const struct thread *thread, struct arena *arena);
const char *finding_kind_name(enum finding_kind kind);
/* Returns the heading of a finding, as in "Deadlock". */
const char *finding_title(enum finding_kind kind);
/* progress_name and progress_text return NULL for PROGRESS_UNKNOWN. */
const char *progress_name(enum thread_progress progress);
const char *progress_text(enum thread_progress progress);
/* Returns NULL for ACTIVITY_UNKNOWN. The keyword is also the English. */
const char *activity_name(enum activity activity);
/* Describes the kernel's letter for a thread's state, as in "sleeping" for S. */
const char *state_text(char state, struct arena *arena);

typedef LIST(const struct process *) process_refs;

/* Sorts the numbers in ascending order, and removes duplicates. */
void numbers_sort_unique(number_list *numbers);
/* Lists numbers as ranges, as in "0-1,3". The numbers after the first `max_ranges` ranges are only
 * counted: "and 5 more". Calls numbers_sort_unique on `numbers`. */
const char *ranges_text(number_list *numbers, size_t max_ranges, struct arena *arena);
/* Names a set of processes, as in "ranks 0-1,3", "rank 2" or "processes 7720-7722 on gpu1". With
 * `with_ranks`, a process that has a rank is named by it and not by its PID, and a worker is named
 * as in "loader worker 7761 of rank 2". With `with_hosts`, PIDs are followed by their host.
 * `processes` may contain duplicates. */
const char *processes_text(const process_refs *processes, bool with_ranks, bool with_hosts,
                           struct arena *arena);
/* Says what the process is to its job, as in "rank 2" or "loader worker of rank 2"; or NULL. */
const char *process_role_text(const struct process *process, struct arena *arena);
/* Returns whether the processes, including those that could not be read, are on more than one host,
 * so that a PID alone is ambiguous. It is also true if there are only failures. */
bool snapshot_spans_hosts(const struct snapshot *snapshot);

#endif
