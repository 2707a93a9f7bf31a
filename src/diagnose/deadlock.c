/* The wait-for graph. A thread is stuck if all that could end its wait are stuck, and a process if
 * all its threads are. Everything starts as stuck, and what can move frees those that wait for it.
 * Of the rest, what is on no cycle is peeled off. */
#include "diagnosis.h"

/* A process, or a thread that waits for an owner. */
struct wait_node {
    struct thread_ref ref; /* a process has no thread */
    LIST(struct wait_node *) waits_for, waited_by;
    size_t outgoing, incoming; /* among those that are left */
    enum {
        NODE_STUCK,
        NODE_FREE,
        NODE_TRIMMED,
    } state;
    struct wait_node *root; /* of its knot */
    size_t deadlock_number; /* in a leader: its index, from 1 */
};

typedef LIST(struct wait_node *) wait_node_list;

struct wait_graph {
    struct diagnosis *diagnosis;
    struct arena *arena;
    /* By the process's index: its own node, and then one for each of its threads. */
    struct wait_node ***nodes;
    wait_node_list all, queue;
};

bool deadlock_wait_is_indefinite(const struct diagnosis *diagnosis, const struct process *process,
                                 const struct wait *wait)
{
    return wait && wait->timeout == TIMEOUT_NONE &&
           (wait->confirmed || diagnosis->assume_confirmed || process_is_postmortem(process));
}

static size_t process_number(const struct snapshot *snapshot, const struct process *process)
{
    size_t offset = (uintptr_t)process - (uintptr_t)snapshot->processes.items;
    if (offset < snapshot->processes.count * sizeof(*process))
        return offset / sizeof(*process);
    return snapshot->processes.count + (size_t)(process - snapshot->neighbours.items);
}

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
            /* An idle pool moves only if another thread of the process does. */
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

/* Leaves the peeled ones in the queue, those furthest from a cycle first. */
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

static struct wait_node *find_root(struct wait_node *node)
{
    while (node->root != node) {
        node->root = node->root->root;
        node = node->root;
    }
    return node;
}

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
