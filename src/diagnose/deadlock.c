/* Finds deadlocks in the wait-for graph.
 *
 * A thread is stuck if every owner that could end its wait is stuck. A process is stuck if all its
 * threads are. The search has three steps, each of which takes linear time:
 *
 * 1. Every node starts as stuck. A node that can move is freed, and frees the nodes that wait for
 * it.
 * 2. Stuck nodes that only lead into a cycle, or only out of one, are trimmed off.
 * 3. Each connected component of what remains is one deadlock. */
#include "diagnosis.h"

/* A process, or a thread that waits for an owner. */
struct wait_node {
    struct thread_ref ref; /* `ref.thread` is NULL for a process */
    LIST(struct wait_node *) waits_for, waited_by;
    size_t outgoing, incoming; /* edges to and from stuck nodes that are not trimmed yet */
    enum {
        NODE_STUCK,
        NODE_FREE,
        NODE_TRIMMED,
    } state;
    struct wait_node *root; /* union-find parent; the nodes of a deadlock share a root */
    size_t deadlock_number; /* in a root: its deadlock's index plus 1, or 0 for none */
};

typedef LIST(struct wait_node *) wait_node_list;

struct wait_graph {
    struct diagnosis *diagnosis;
    struct arena *arena;
    /* nodes[process_number][0] is the node of a process, and [1 + i] the node of its thread i. Both
     * the arrays and the nodes are made on first use. */
    struct wait_node ***nodes;
    wait_node_list all;
    wait_node_list queue; /* nodes that have left NODE_STUCK, in that order */
};

bool deadlock_wait_is_indefinite(const struct diagnosis *diagnosis, const struct process *process,
                                 const struct wait *wait)
{
    return wait && wait->timeout == TIMEOUT_NONE &&
           (wait->confirmed || diagnosis->assume_confirmed || process_is_postmortem(process));
}

/* Numbers the snapshot's processes from 0, and its neighbours after them. */
static size_t process_number(const struct snapshot *snapshot, const struct process *process)
{
    size_t offset = (uintptr_t)process - (uintptr_t)snapshot->processes.items;
    if (offset < snapshot->processes.count * sizeof(*process))
        return offset / sizeof(*process);
    return snapshot->processes.count + (size_t)(process - snapshot->neighbours.items);
}

/* Returns the node of `thread`, or of `process` if `thread` is NULL. Makes the node if need be. */
static struct wait_node *get_node(struct wait_graph *graph, const struct process *process,
                                  const struct thread *thread)
{
    struct wait_node ***process_nodes =
        &graph->nodes[process_number(graph->diagnosis->snapshot, process)];
    if (!*process_nodes)
        *process_nodes =
            arena_alloc(graph->arena, (process->threads.count + 1) * sizeof(struct wait_node *));
    struct wait_node **node = &(*process_nodes)[thread ? thread - process->threads.items + 1 : 0];
    if (!*node) {
        *node = arena_alloc(graph->arena, sizeof(**node));
        *LIST_PUSH(graph->arena, &graph->all) = *node;
        **node = (struct wait_node){.ref = {process, thread}, .root = *node};
    }
    return *node;
}

static void add_edge(struct wait_graph *graph, struct wait_node *from, struct wait_node *to)
{
    *LIST_PUSH(graph->arena, &from->waits_for) = to;
    *LIST_PUSH(graph->arena, &to->waited_by) = from;
}

/* Frees or trims a node and queues it. A node that is no longer stuck is left as it is. */
static void set_state(struct wait_graph *graph, struct wait_node *node, unsigned state)
{
    if (node->state != NODE_STUCK)
        return;
    node->state = state;
    *LIST_PUSH(graph->arena, &graph->queue) = node;
}

static void add_owner_edges(struct wait_graph *graph, struct wait_node *node)
{
    const struct diagnosis *diagnosis = graph->diagnosis;
    const struct process *own_process = node->ref.process;
    const struct wait *wait = node->ref.thread->wait;
    if (!deadlock_wait_is_indefinite(diagnosis, own_process, wait) || wait->orphaned)
        set_state(graph, node, NODE_FREE);
    FOR_EACH (owner, &wait->owners) {
        const struct process *process = own_process;
        if (owner->pid != own_process->pid || !text_equal(owner->host, own_process->host))
            process =
                process_index_find_process(diagnosis, own_process->source, owner->host, owner->pid);
        const struct thread *thread = NULL;
        if (process && owner->tid)
            thread = process_index_find_thread(diagnosis, process, owner->tid);
        /* An owner that was not read, or a thread that itself waits for no owner, may still move.
         */
        if (!process || (owner->tid && !thread))
            set_state(graph, node, NODE_FREE);
        else
            add_edge(graph, node, get_node(graph, process, thread));
    }
}

static void add_process(struct wait_graph *graph, const struct process *process)
{
    bool can_move = !process->threads.count;
    FOR_EACH (thread, &process->threads) {
        const struct wait *wait = thread->wait;
        if (wait && wait->owners.count) {
            add_edge(graph, get_node(graph, process, NULL), get_node(graph, process, thread));
            add_owner_edges(graph, get_node(graph, process, thread));
        } else {
            /* A thread that waits indefinitely on a private futex, like an idle worker of a pool,
             * can be woken only from within its process. Any other thread here may move. All kinds
             * from WAIT_FUTEX on are futex waits. */
            can_move |= !deadlock_wait_is_indefinite(graph->diagnosis, process, wait) ||
                        wait->kind < WAIT_FUTEX || wait->shared;
        }
    }
    if (can_move)
        set_state(graph, get_node(graph, process, NULL), NODE_FREE);
}

static void propagate_free(struct wait_graph *graph)
{
    for (size_t i = 0; i < graph->queue.count; i++) {
        FOR_EACH (waiter, &graph->queue.items[i]->waited_by)
            set_state(graph, *waiter, NODE_FREE);
    }
    graph->queue.count = 0;
}

/* Repeatedly removes stuck nodes with no incoming or no outgoing edge, which cannot be on a cycle.
 * The trimmed nodes stay in the queue, with those furthest from a cycle first. */
static void trim(struct wait_graph *graph)
{
    FOR_EACH (node, &graph->all) {
        if ((*node)->state != NODE_STUCK)
            continue;
        FOR_EACH (owner, &(*node)->waits_for) {
            (*node)->outgoing++;
            (*owner)->incoming++;
        }
    }
    FOR_EACH (node, &graph->all) {
        if (!(*node)->incoming || !(*node)->outgoing)
            set_state(graph, *node, NODE_TRIMMED);
    }
    for (size_t i = 0; i < graph->queue.count; i++) {
        const struct wait_node *node = graph->queue.items[i];
        FOR_EACH (owner, &node->waits_for) {
            if (!--(*owner)->incoming)
                set_state(graph, *owner, NODE_TRIMMED);
        }
        FOR_EACH (waiter, &node->waited_by) {
            if (!--(*waiter)->outgoing)
                set_state(graph, *waiter, NODE_TRIMMED);
        }
    }
}

/* The "find" of union-find, with path halving. */
static struct wait_node *find_root(struct wait_node *node)
{
    while (node->root != node) {
        node->root = node->root->root;
        node = node->root;
    }
    return node;
}

/* Makes one deadlock of each connected component of the nodes that are still stuck. */
static deadlock_list collect_deadlocks(struct wait_graph *graph)
{
    deadlock_list deadlocks = {0};
    FOR_EACH (node, &graph->all) {
        FOR_EACH (owner, &(*node)->waits_for) {
            if ((*node)->state == NODE_STUCK && (*owner)->state == NODE_STUCK)
                find_root(*owner)->root = find_root(*node);
        }
    }
    FOR_EACH (node, &graph->all) {
        struct wait_node *root = find_root(*node);
        if ((*node)->state != NODE_STUCK || !(*node)->ref.thread)
            continue;
        if (!root->deadlock_number) {
            LIST_PUSH(graph->arena, &deadlocks);
            root->deadlock_number = deadlocks.count;
        }
        *LIST_PUSH(graph->arena, &deadlocks.items[root->deadlock_number - 1].threads) =
            (*node)->ref;
    }
    /* A trimmed thread counts as stuck behind the deadlock that its first owner leads to. The queue
     * is walked backwards, so that nodes nearer to a cycle get their root first. */
    for (size_t i = graph->queue.count; i-- > 0;) {
        struct wait_node *node = graph->queue.items[i];
        node->root = node->waits_for.count ? find_root(node->waits_for.items[0]) : node;
        if (node->root->deadlock_number && node->ref.thread)
            deadlocks.items[node->root->deadlock_number - 1].stuck_behind++;
    }
    return deadlocks;
}

deadlock_list deadlock_find_all(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    struct wait_graph graph = {.diagnosis = diagnosis, .arena = &diagnosis->scratch};
    graph.nodes =
        arena_alloc(graph.arena, (snapshot->processes.count + snapshot->neighbours.count) *
                                     sizeof(struct wait_node **));
    FOR_EACH (process, &snapshot->processes)
        add_process(&graph, process);
    FOR_EACH (process, &snapshot->neighbours)
        add_process(&graph, process);
    propagate_free(&graph);
    trim(&graph);
    return collect_deadlocks(&graph);
}
