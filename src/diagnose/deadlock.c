/* The wait-for graph. A thread is stuck if all that could end its wait are stuck, and a process if
 * all its threads are. Everything starts as stuck, and what can move frees those that wait for it.
 * Of the rest, what is on no cycle is peeled off. */
#include "diagnosis.h"

/* A process, or a thread that waits for an owner. */
struct node {
    struct thread_ref member; /* a process has no thread */
    LIST(struct node *) waits_for, waited_by;
    size_t outgoing, incoming; /* among those that are left */
    enum {
        STUCK,
        FREE,
        PEELED,
    } fate;
    struct node *leader; /* of its knot */
    size_t knot;         /* in a leader: its index, from 1 */
};

typedef LIST(struct node *) node_list;

struct graph {
    struct inquiry *inquiry;
    struct arena *arena;
    /* By the process's index: its own node, and then one for each of its threads. */
    struct node ***nodes;
    node_list all, queue;
};

bool wait_is_firm(const struct inquiry *inquiry, const struct process *process,
                  const struct wait *wait)
{
    return wait && wait->timeout == TIMEOUT_NONE &&
           (wait->confirmed || inquiry->suspecting || process_is_postmortem(process));
}

static size_t index_of(const struct snapshot *snapshot, const struct process *process)
{
    size_t offset = (uintptr_t)process - (uintptr_t)snapshot->processes.items;
    return offset < snapshot->processes.count * sizeof(*process)
               ? offset / sizeof(*process)
               : snapshot->processes.count + (size_t)(process - snapshot->neighbours.items);
}

static struct node *node_of(struct graph *graph, const struct process *process,
                            const struct thread *thread)
{
    struct node ***row = &graph->nodes[index_of(graph->inquiry->snapshot, process)];
    if (!*row)
        *row = arena_alloc(graph->arena, (process->threads.count + 1) * sizeof(struct node *));
    struct node **node = &(*row)[thread ? thread - process->threads.items + 1 : 0];
    if (!*node) {
        *node = *LIST_PUSH(graph->arena, &graph->all) = arena_alloc(graph->arena, sizeof(**node));
        **node = (struct node){.member = {process, thread}, .leader = *node};
    }
    return *node;
}

static void link_nodes(struct graph *graph, struct node *from, struct node *to)
{
    *LIST_PUSH(graph->arena, &from->waits_for) = to;
    *LIST_PUSH(graph->arena, &to->waited_by) = from;
}

static void set_fate(struct graph *graph, struct node *node, unsigned fate)
{
    if (node->fate != STUCK)
        return;
    node->fate = fate;
    *LIST_PUSH(graph->arena, &graph->queue) = node;
}

static void link_owners(struct graph *graph, struct node *node)
{
    const struct inquiry *inquiry = graph->inquiry;
    const struct process *own = node->member.process;
    const struct wait *wait = node->member.thread->wait;
    if (!wait_is_firm(inquiry, own, wait) || wait->orphaned)
        set_fate(graph, node, FREE);
    FOR_EACH (owner, &wait->owners) {
        const struct process *process =
            owner->pid == own->pid && text_equal(owner->host, own->host)
                ? own
                : directory_process(inquiry, own->source, owner->host, owner->pid);
        const struct thread *thread =
            process && owner->tid ? directory_thread(inquiry, process, owner->tid) : NULL;
        if (!process || (owner->tid && !thread))
            set_fate(graph, node, FREE);
        else
            link_nodes(graph, node, node_of(graph, process, thread));
    }
}

static void add_process(struct graph *graph, const struct process *process)
{
    bool can_move = !process->threads.count;
    FOR_EACH (thread, &process->threads) {
        const struct wait *wait = thread->wait;
        if (wait && wait->owners.count) {
            link_nodes(graph, node_of(graph, process, NULL), node_of(graph, process, thread));
            link_owners(graph, node_of(graph, process, thread));
        } else {
            /* An idle pool moves only if another thread of the process does. */
            can_move |= !wait_is_firm(graph->inquiry, process, wait) || wait->kind < WAIT_FUTEX ||
                        wait->shared;
        }
    }
    if (can_move)
        set_fate(graph, node_of(graph, process, NULL), FREE);
}

static void free_those_that_can_move(struct graph *graph)
{
    for (size_t i = 0; i < graph->queue.count; i++) {
        FOR_EACH (waiter, &graph->queue.items[i]->waited_by)
            set_fate(graph, *waiter, FREE);
    }
    graph->queue.count = 0;
}

/* Leaves the peeled ones in the queue, those furthest from a cycle first. */
static void peel(struct graph *graph)
{
    FOR_EACH (node, &graph->all) {
        FOR_EACH (owner, &(*node)->waits_for) {
            (*node)->outgoing += (*node)->fate == STUCK;
            (*owner)->incoming += (*node)->fate == STUCK;
        }
    }
    FOR_EACH (node, &graph->all) {
        if (!(*node)->incoming || !(*node)->outgoing)
            set_fate(graph, *node, PEELED);
    }
    for (size_t i = 0; i < graph->queue.count; i++) {
        const struct node *node = graph->queue.items[i];
        FOR_EACH (owner, &node->waits_for) {
            if (!--(*owner)->incoming)
                set_fate(graph, *owner, PEELED);
        }
        FOR_EACH (waiter, &node->waited_by) {
            if (!--(*waiter)->outgoing)
                set_fate(graph, *waiter, PEELED);
        }
    }
}

static struct node *leader_of(struct node *node)
{
    while (node->leader != node)
        node = node->leader = node->leader->leader;
    return node;
}

static knot_list collect(struct graph *graph)
{
    knot_list knots = {0};
    FOR_EACH (node, &graph->all) {
        FOR_EACH (owner, &(*node)->waits_for) {
            if ((*node)->fate == STUCK && (*owner)->fate == STUCK)
                leader_of(*owner)->leader = leader_of(*node);
        }
    }
    FOR_EACH (node, &graph->all) {
        struct node *leader = leader_of(*node);
        if ((*node)->fate != STUCK || !(*node)->member.thread)
            continue;
        if (!leader->knot) {
            LIST_PUSH(graph->arena, &knots);
            leader->knot = knots.count;
        }
        *LIST_PUSH(graph->arena, &knots.items[leader->knot - 1].members) = (*node)->member;
    }
    for (size_t i = graph->queue.count; i-- > 0;) {
        struct node *node = graph->queue.items[i];
        node->leader = node->waits_for.count ? leader_of(node->waits_for.items[0]) : node;
        if (node->leader->knot && node->member.thread)
            knots.items[node->leader->knot - 1].victims++;
    }
    return knots;
}

knot_list graph_find_knots(struct inquiry *inquiry)
{
    const struct snapshot *snapshot = inquiry->snapshot;
    struct graph graph = {.inquiry = inquiry, .arena = &inquiry->scratch};
    graph.nodes =
        arena_alloc(graph.arena, (snapshot->processes.count + snapshot->neighbours.count) *
                                     sizeof(struct node **));
    FOR_EACH (process, &snapshot->processes)
        add_process(&graph, process);
    FOR_EACH (process, &snapshot->neighbours)
        add_process(&graph, process);
    free_those_that_can_move(&graph);
    peel(&graph);
    return collect(&graph);
}
