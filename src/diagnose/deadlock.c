/* Finds deadlocks in the wait-for graph.
 *
 * A thread is stuck if every owner that could end its wait is stuck. A process is stuck if all its
 * threads are, bystanders aside. A task is also stuck if the thread of its event loop is. The
 * search has three steps, each of which takes linear time:
 *
 * 1. Every node starts as stuck. A node that can move is freed, and frees the nodes that wait for
 * it.
 * 2. Stuck nodes that only lead into a cycle, or only out of one, are trimmed off.
 * 3. Each connected component of what remains is one deadlock. */
#include "diagnosis.h"

/* A process, a task, or a thread that waits for an owner. */
struct wait_node {
    struct thread_ref ref; /* `ref.thread` is NULL for a process */
    LIST(struct wait_node *) waits_for, waited_by;
    size_t outgoing, incoming; /* edges to and from stuck nodes that are not trimmed yet */
    enum {
        NODE_STUCK,
        NODE_FREE,
        NODE_TRIMMED,
    } state;
    /* For a task whose loop is blocked: that thread, and whether only it keeps the task stuck. */
    struct wait_node *loop;
    bool needs_only_loop;
    LIST(struct wait_node *) tasks; /* for that thread */
    struct wait_node *root;         /* union-find parent; the nodes of a deadlock share a root */
    size_t deadlock_number;         /* in a root: its deadlock's index plus 1, or 0 for none */
};

typedef LIST(struct wait_node *) wait_node_list;

struct wait_graph {
    struct diagnosis *diagnosis;
    struct arena *arena;
    bool with_internal; /* a wait that only its own process can end has that process as its owner */
    /* nodes[process_number][0] is the node of a process, and [1 + i] the node of its member i. Both
     * the arrays and the nodes are made on first use. */
    struct wait_node ***nodes;
    wait_node_list all;
    wait_node_list queue; /* nodes that have left NODE_STUCK, in that order */
};

bool deadlock_wait_has_lasted(const struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    /* A frozen thread does not run even if its wait is over. */
    return wait && !ref->process->restraints.frozen &&
           !(ref->thread->task && ref->thread->progress == PROGRESS_ADVANCING) &&
           (wait->confirmed || diagnosis->assume_confirmed || process_is_postmortem(ref->process));
}

/* A socket can have a timeout that lwpstack cannot see, but Python does not set one: it polls. */
bool deadlock_wait_is_indefinite(const struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    if (ref->thread->task)
        return deadlock_wait_has_lasted(diagnosis, ref) && wait->timeout == TIMEOUT_NONE &&
               ref->thread->loop_tid && !wait->unlisted_owners;
    return deadlock_wait_has_lasted(diagnosis, ref) &&
           (wait->timeout == TIMEOUT_NONE ||
            (wait->timeout == TIMEOUT_UNKNOWN && wait->socket && ref->process->python_version));
}

/* Returns the node of `thread`, or of `process` if `thread` is NULL. Makes the node if need be. */
static struct wait_node *get_node(struct wait_graph *graph, const struct process *process,
                                  const struct thread *thread)
{
    struct wait_node ***process_nodes =
        &graph->nodes[process_index_number(graph->diagnosis, process)];
    if (!*process_nodes)
        *process_nodes = arena_alloc(graph->arena, (process_member_count(process) + 1) *
                                                       sizeof(struct wait_node *));
    struct wait_node **node =
        &(*process_nodes)[thread ? process_member_index(process, thread) + 1 : 0];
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
    if (state == NODE_FREE && node->loop && node->loop->state == NODE_STUCK) {
        node->needs_only_loop = true;
        return;
    }
    node->state = state;
    *LIST_PUSH(graph->arena, &graph->queue) = node;
}

/* An idle thread that polls watches over its owners, and can do without them. */
static bool waits_for_owners(const struct wait_graph *graph, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    if (ref->thread->task)
        return wait;
    if (!wait || (wait_is_multiplexed(wait) &&
                  thread_facts_of(graph->diagnosis, ref)->own_activity == ACTIVITY_IDLE))
        return false;
    return wait->owners.count || (graph->with_internal && wait->internal);
}

static void add_owner_edges(struct wait_graph *graph, struct wait_node *node)
{
    const struct wait *wait = node->ref.thread->wait;
    if (!deadlock_wait_is_indefinite(graph->diagnosis, &node->ref) || wait->orphaned)
        set_state(graph, node, NODE_FREE);
    if (!wait->owners.count)
        add_edge(graph, node, get_node(graph, node->ref.process, NULL));
    FOR_EACH (id, &wait->owners) {
        struct thread_ref owner = process_index_find_owner(graph->diagnosis, node->ref.process, id);
        /* An owner that was not read, or a thread that itself waits for no owner, may still move.
         */
        if (!owner.process || (owner.thread && !waits_for_owners(graph, &owner)))
            set_state(graph, node, NODE_FREE);
        else
            add_edge(graph, node, get_node(graph, owner.process, owner.thread));
    }
}

/* Whether a thread that waits for no owner could set its process going. The main thread can also
 * run a signal handler, or end the process. Another thread that waits indefinitely on a private
 * futex, like an idle worker of a pool, can be woken only from within its process. */
static bool can_wake_process(const struct wait_graph *graph, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    bool is_main = ref->thread->tid == ref->process->pid;
    if (ref->thread->bystander && !is_main)
        return false;
    return !wait || graph->with_internal || !deadlock_wait_is_indefinite(graph->diagnosis, ref) ||
           !wait_is_on_futex(wait) || wait->shared || (is_main && !wait->internal);
}

static void add_task(struct wait_graph *graph, const struct thread_ref *ref)
{
    struct wait_node *node = get_node(graph, ref->process, ref->thread);
    const struct thread_facts *loop = thread_facts_of(graph->diagnosis, ref)->blocked_loop;
    if (loop && waits_for_owners(graph, &loop->ref) &&
        deadlock_wait_has_lasted(graph->diagnosis, ref)) {
        node->loop = get_node(graph, ref->process, loop->ref.thread);
        *LIST_PUSH(graph->arena, &node->loop->tasks) = node;
    }
    if (ref->thread->wait->owners.count)
        add_owner_edges(graph, node);
    else
        set_state(graph, node, NODE_FREE);
}

static void add_process(struct wait_graph *graph, const struct process *process)
{
    bool can_move = !process->threads.count;
    FOR_EACH (thread, &process->threads) {
        struct thread_ref ref = {process, thread};
        if (waits_for_owners(graph, &ref)) {
            add_edge(graph, get_node(graph, process, NULL), get_node(graph, process, thread));
            add_owner_edges(graph, get_node(graph, process, thread));
        } else {
            can_move |= can_wake_process(graph, &ref);
        }
    }
    FOR_EACH (task, &process->tasks) {
        if (task->wait)
            add_task(graph, &(struct thread_ref){process, task});
    }
    if (can_move)
        set_state(graph, get_node(graph, process, NULL), NODE_FREE);
}

static void propagate_free(struct wait_graph *graph)
{
    for (size_t i = 0; i < graph->queue.count; i++) {
        FOR_EACH (waiter, &graph->queue.items[i]->waited_by)
            set_state(graph, *waiter, NODE_FREE);
        FOR_EACH (task, &graph->queue.items[i]->tasks) {
            if ((*task)->needs_only_loop)
                set_state(graph, *task, NODE_FREE);
        }
    }
    graph->queue.count = 0;
}

/* A task that is stuck only for want of its loop gets that as its one owner. */
static void redirect_to_loops(struct wait_graph *graph)
{
    FOR_EACH (node, &graph->all) {
        (*node)->waited_by.count = 0;
        if ((*node)->state == NODE_STUCK && (*node)->needs_only_loop) {
            (*node)->waits_for.count = 0;
            *LIST_PUSH(graph->arena, &(*node)->waits_for) = (*node)->loop;
        }
    }
    FOR_EACH (node, &graph->all) {
        FOR_EACH (owner, &(*node)->waits_for)
            *LIST_PUSH(graph->arena, &(*owner)->waited_by) = *node;
    }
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
            member_count_add(&deadlocks.items[node->root->deadlock_number - 1].stuck_behind,
                             node->ref.thread);
    }
    return deadlocks;
}

static void find_stuck_nodes(struct wait_graph *graph)
{
    const process_refs *processes = &graph->diagnosis->processes;
    graph->nodes = arena_alloc(graph->arena, processes->count * sizeof(struct wait_node **));
    FOR_EACH (process, processes)
        add_process(graph, *process);
    propagate_free(graph);
}

deadlock_list deadlock_find_all(struct diagnosis *diagnosis)
{
    struct wait_graph graph = {.diagnosis = diagnosis, .arena = &diagnosis->scratch};
    find_stuck_nodes(&graph);
    redirect_to_loops(&graph);
    trim(&graph);
    return collect_deadlocks(&graph);
}

thread_ref_list deadlock_find_unwakeable(struct diagnosis *diagnosis)
{
    SCOPED_ARENA(arena);
    struct wait_graph graph = {.diagnosis = diagnosis, .arena = &arena, .with_internal = true};
    find_stuck_nodes(&graph);
    thread_ref_list stuck = {0};
    for (size_t i = 0; i < diagnosis->processes.count; i++) {
        for (size_t k = 1; graph.nodes[i] && k <= diagnosis->processes.items[i]->threads.count;
             k++) {
            if (graph.nodes[i][k] && graph.nodes[i][k]->state == NODE_STUCK)
                *LIST_PUSH(&diagnosis->scratch, &stuck) = graph.nodes[i][k]->ref;
        }
    }
    return stuck;
}
