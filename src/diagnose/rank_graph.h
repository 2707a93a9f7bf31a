/* The ranks of the jobs in a snapshot, and who waits for whom among them. Unlike a wait for a lock,
 * which any one owner can end, a collective needs every rank of its group. All of this is in the
 * diagnosis's scratch arena. */
#ifndef LWPSTACK_DIAGNOSE_RANK_GRAPH_H
#define LWPSTACK_DIAGNOSE_RANK_GRAPH_H

#include "diagnosis.h"

/* A rank that sleeps for this long outlasts the default timeout of PyTorch's collectives on a GPU.
 */
#define COLLECTIVE_TIMEOUT (10 * MINUTE)

struct rank_node {
    int rank; /* -1 for a process that is on its way to becoming a rank */
    enum rank_state {
        RANK_WAITS,      /* it is in a collective, or passes a message */
        RANK_APART,      /* it is anywhere else */
        RANK_ABSENT,     /* its host was searched, and has no such process */
        RANK_NOT_DUMPED, /* its host is in the snapshot, but it is not */
    } state;
    /* The thread that runs the rank's own code and, if it waits, the one that is in the call. Both
     * are NULL for a rank that is not in the snapshot. */
    struct thread_facts *principal, *waiter;
    struct known_call call;
    const struct process *witness; /* for such a rank: a rank on its host */
    pid_t pid;                     /* for RANK_NOT_DUMPED, if its process was found */
    struct rank_group *awaits;
    LIST(struct rank_group *) member_of;
    bool is_free; /* it may yet go on; set by rank_findings.c */
};

typedef LIST(struct rank_node *) rank_node_list;

/* The ranks that a collective is with. */
struct rank_group {
    struct rank_job *job;
    const number_list *ranks; /* NULL for all ranks, which also stands for an unknown group */
    rank_node_list members, waiters;
    bool has_unseen; /* some of its ranks have no node, as their hosts are not in the snapshot */
    bool is_free;    /* set by rank_findings.c */
};

struct rank_job {
    int size;                         /* as the ranks give it, or else one more than the highest */
    rank_node_list nodes;             /* by rank, those without one first */
    LIST(struct rank_group *) groups; /* the first has all ranks */
    bool has_finding;
};

/* rank_evidence.c: whether a rank is stuck, or only slow. */

enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_INFERRED, /* a step of healthy work could look the same, though few do */
    EVIDENCE_FIRM,
};

/* Like wait_chain_root, but a chain that comes to a rank in a collective ends there. */
const struct thread_facts *rank_root_of(const struct thread_facts *facts);
/* For how long the thread is known to have got nowhere. */
int64_t rank_time_unmoved(const struct thread *thread);
/* Whether the thread was seen to get anywhere, or to wake from a wait that has no timeout. */
bool rank_has_moved(const struct thread *thread);
bool rank_has_lasted(const struct diagnosis *diagnosis, const struct thread *thread, int64_t time);
/* Judges the chain of waits that begins at a rank, for which others have waited for `waited`. */
enum evidence rank_is_stuck(const struct diagnosis *diagnosis, const struct thread_facts *rank,
                            int64_t waited);
/* Whether the chain ends in a wait that a server makes for its next request. */
bool rank_may_await_work(const struct thread_facts *rank);

/* rank_text.c */

/* Names the nodes, as in "ranks 0-1,3". */
const char *rank_nodes_text(struct diagnosis *diagnosis, const rank_node_list *nodes);
/* Says that the nodes are at different steps, or returns NULL if no loop counter shows that. */
const char *rank_steps_text(struct diagnosis *diagnosis, const rank_node_list *nodes);
/* Says why ranks that are RANK_ABSENT are so, as in "has exited". */
const char *rank_absence_text(const struct rank_job *job, const rank_node_list *absent);
/* Says which of the group's ranks are not in the snapshot, in up to two lines. */
text_list rank_undumped_lines(struct diagnosis *diagnosis, const struct rank_group *group);

/* rank_graph.c */

rank_node_list rank_nodes_in_state(struct diagnosis *diagnosis, const rank_node_list *nodes,
                                   enum rank_state state);

#endif
