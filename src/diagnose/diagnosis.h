/* The state and the functions that the files of `diagnose` share. Other folders use
 * lwpstack/diagnose.h. */
#ifndef LWPSTACK_DIAGNOSE_DIAGNOSIS_H
#define LWPSTACK_DIAGNOSE_DIAGNOSIS_H

#include "lwpstack/diagnose.h"
#include "lwpstack/present.h"

/* A wait without a timeout has no end in sight once it has lasted this long. */
#define LONG_WAIT MINUTE
/* A wait whose timeout is no longer than this is taken to be part of healthy work. */
#define SHORT_TIMEOUT RANK_PATIENCE

/* A number of threads and of tasks. */
struct member_count {
    size_t threads, tasks;
};

static inline size_t member_total(struct member_count count)
{
    return count.threads + count.tasks;
}

static inline void member_count_add(struct member_count *count, const struct thread *member)
{
    *(member->task ? &count->tasks : &count->threads) += 1;
}

/* What a diagnosis works out about one thread or task. Here, "thread" mostly stands for both. */
struct thread_facts {
    struct thread_ref ref;
    /* Its activity when its owners are not considered. `ref.thread` has the final one. */
    enum activity own_activity;
    struct known_call call;
    const struct rank_group *group; /* the ranks that its call waits for, or NULL */
    struct thread_facts *next;      /* the thread that it waits for, if that is not idle; or NULL */
    struct member_count behind;     /* how many wait for it, directly or not */
    /* For a task: the thread of its event loop, if a call keeps that from the loop; or NULL. */
    struct thread_facts *blocked_loop;
    size_t loop_tasks; /* for a thread: how many suspended tasks its event loop has */
    bool loop_turns;   /* for a thread: one of those has run during the dump */
    bool outlives_run; /* for a task: asyncio.run is ending, and waits for it */
    /* For wait_chain.c: how many of its waiters have yet to be counted, or SIZE_MAX once it has
     * been counted itself; and whether it is among the threads of a count. */
    size_t uncounted;
    bool is_counted;
    bool accused; /* a finding says that it cannot go on */
};

struct process_facts {
    struct thread_facts *threads; /* one for each member */
    struct thread_facts
        *principal;        /* the thread that is least idle, and the main one if in doubt */
    size_t busy_threads;   /* how many are not idle */
    bool is_in_rank_graph; /* it is a rank of a job in which some rank waits for others */
    bool is_indexed;       /* for process_index.c */
};

/* A finding, and the other processes that have the same. */
struct finding_repeat {
    uint64_t signature;
    size_t finding; /* its index */
    const struct process *first;
    process_refs others;
};

/* One run of the detectors over a snapshot. */
struct diagnosis {
    struct snapshot *snapshot;
    bool assume_confirmed; /* treat every wait as confirmed, for diagnose_suspect */
    bool assume_lasted;    /* also assume that what has not moved yet will not for RANK_PATIENCE */
    bool spans_hosts;      /* the snapshot has several hosts, so texts must name the host */
    struct arena scratch;  /* cleared at the end of the run */
    struct process_index_entry *process_index;
    /* The snapshot's processes and then its neighbours, and their facts in the same order. */
    process_refs processes;
    struct process_facts *facts;
    LIST(struct rank_job *) jobs;
    LIST(struct finding_repeat) repeats;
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
/* Finds an owner of a wait in `process`, in the same saved dump unless it is on another host. The
 * result has no process if the owner was not read, and no thread if the owner is a whole process.
 */
struct thread_ref process_index_find_owner(struct diagnosis *diagnosis,
                                           const struct process *process,
                                           const struct thread_id *owner);
/* The index of the process in `processes` and in `facts`. */
size_t process_index_number(const struct diagnosis *diagnosis, const struct process *process);
/* Whether the process is one of the snapshot's own, and not a neighbour. */
bool process_index_is_asked_for(const struct diagnosis *diagnosis, const struct process *process);

/* remote_peers.c */

/* Gives each wait on a TCP connection the owners that the dumps of other hosts show. */
void remote_peers_join(struct diagnosis *diagnosis);
/* Whether the threads were all in their waits at one moment, though their hosts were dumped at
 * different ones, and no data that would end a wait was still on its way. */
bool remote_peers_waited_together(const thread_ref_list *threads);

/* rank_roles.c */

/* Takes the inherited rank from each launcher and worker, and marks the workers. */
void rank_roles_resolve(struct diagnosis *diagnosis);
/* Whether more than its environment shows that the process is a rank. */
bool rank_is_proven(const struct process *process);
/* Whether the process is a shell, or another program that only runs a command. */
bool process_is_wrapper(const struct process *process);

/* rank_graph.c, rank_findings.c and rank_text.c, which share rank_graph.h. */

/* Fills in `jobs`, and sets `next` and `group` for each thread that waits for other ranks. */
void rank_graph_build(struct diagnosis *diagnosis);
void rank_findings_find(struct diagnosis *diagnosis);
/* Whether a job has ranks outside the snapshot, and watching those in it for longer could decide a
 * finding once the dumps are merged. */
bool rank_findings_await_other_dumps(struct diagnosis *diagnosis);
/* The summary's lines for threads that are in one known call. */
text_list rank_wait_lines(struct diagnosis *diagnosis, const thread_ref_list *threads);

/* wait_chain.c */

/* Makes the facts of all threads, and sets each thread's activity. */
void wait_chain_build(struct diagnosis *diagnosis);
/* Whether the thread is in a call that keeps it from its event loop, not just on one turn. */
bool wait_chain_occupies_loop(const struct thread_facts *facts);
/* Sets each thread's `behind`, once all links are made. */
void wait_chain_count(struct diagnosis *diagnosis);
/* For a whole process, which `ref` names by having no thread, these are its principal thread's. */
struct thread_facts *thread_facts_of(const struct diagnosis *diagnosis,
                                     const struct thread_ref *ref);
/* The end of the chain of waits that begins at the thread. In a cycle, that is the last new thread.
 */
const struct thread_facts *wait_chain_root(const struct thread_facts *facts);
/* Whether this owner of the thread's wait is a child of its process. */
bool wait_chain_is_for_child(const struct thread_ref *ref, const struct thread_id *owner);
/* Whether the thread is stopped, or blocked with no end in sight: its timeout is very long, or it
 * has none and has waited for long. Any shorter wait may be one step of healthy work. */
bool wait_chain_has_no_end(const struct thread_facts *facts);
/* How many other threads wait for any of these, directly or not. */
struct member_count wait_chain_count_behind(const struct diagnosis *diagnosis,
                                            const thread_ref_list *threads);

/* finding_text.c: building a finding. The *_text functions return texts that last at least as long
 * as the scratch arena. */

/* Appends a finding. The pointer is valid until the next finding is added. */
struct finding *finding_add(struct diagnosis *diagnosis, enum finding_kind kind,
                            const char *headline, const char *advice);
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
/* Says where the thread is, as in " in load_batch (train.py:41)". It is empty if that is unknown.
 */
const char *finding_place_text(struct diagnosis *diagnosis, const struct thread *thread);
const char *finding_behind_text(struct diagnosis *diagnosis, const thread_ref_list *threads,
                                struct member_count behind);
/* Writes a count, as in "2 threads and 5 greenlets". `process` shows which word its tasks go by.
 * `adjective` precedes the first noun, and is empty or ends in a space. */
const char *finding_count_text(struct diagnosis *diagnosis, const struct process *process,
                               struct member_count count, const char *adjective);
/* If another process has a finding of this kind with the same locations and waits, adds the threads
 * to that and returns true. Otherwise the caller must add the finding next. */
bool finding_merge_repeat(struct diagnosis *diagnosis, enum finding_kind kind,
                          const thread_ref_list *threads);
/* Adds a line to each finding that other processes have too. */
void finding_add_repeats(struct diagnosis *diagnosis);
/* Adds the threads, which must all have a wait, to the finding. Each of the first few also gets a
 * line that says where it is and what it waits for. */
void finding_add_waits(struct diagnosis *diagnosis, struct finding *finding,
                       const thread_ref_list *threads);

/* deadlock.c */

struct deadlock {
    thread_ref_list threads;          /* the threads that wait for each other for ever */
    struct member_count stuck_behind; /* how many other threads wait for those, directly or not */
};

typedef LIST(struct deadlock) deadlock_list;

/* Finds the deadlocks among the snapshot's processes and neighbours. The list is in the scratch
 * arena. */
deadlock_list deadlock_find_all(struct diagnosis *diagnosis);
/* Lists the threads that can never move, by process, if a wait that only its own process can end
 * counts as a wait for that process. */
thread_ref_list deadlock_find_unwakeable(struct diagnosis *diagnosis);
/* Whether the thread has a wait that was confirmed, or that needs no confirmation. */
bool deadlock_wait_has_lasted(const struct diagnosis *diagnosis, const struct thread_ref *ref);
/* Whether it has such a wait, and that has no timeout. */
bool deadlock_wait_is_indefinite(const struct diagnosis *diagnosis, const struct thread_ref *ref);

/* wait_findings.c */

/* Adds the findings that follow from waits. */
void wait_findings_find(struct diagnosis *diagnosis);

/* advice.c */

/* What to do about a finding of this kind, whose threads all have a wait. */
const char *advice_for(enum finding_kind kind, const thread_ref_list *threads);

/* suspended.c */

/* Adds a finding for the processes that are stopped, and one for each cgroup that is frozen. */
void suspended_find(struct diagnosis *diagnosis);

/* summary.c */

/* Makes the snapshot's summary, and sets each thread's `entry`. */
void summary_build(struct diagnosis *diagnosis);

/* wait_diagram.c */

/* Makes the snapshot's wait diagram from its summary. */
void wait_diagram_build(struct diagnosis *diagnosis);

/* summary_text.c. `threads` are those of the entry. */

/* Says where the owner of the thread's wait is, if that is idle; or returns NULL. */
const char *summary_idle_owner_text(struct diagnosis *diagnosis, const struct thread_ref *ref);
const char *summary_entry_text(struct diagnosis *diagnosis, enum activity activity,
                               const thread_ref_list *threads, struct member_count behind);

/* crash_stall.c */

/* Adds a finding for each thread that crashed, and one for all the threads that stalled. */
void crash_stall_find(struct diagnosis *diagnosis);

/* odd_one_out.c */

/* Adds a finding for each set of peer processes in which a few stay apart while the rest wait. */
void odd_one_out_find(struct diagnosis *diagnosis);

#endif
