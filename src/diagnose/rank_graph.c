/* Sorts the ranks of a snapshot into jobs and groups, and links each rank that waits to one that it
 * waits for. See rank_graph.h. Apart from sorting, the time is linear in the number of ranks. */
#include "rank_graph.h"

#include <stdlib.h>

/* A host with more ranks than this is taken for an error. */
#define MAX_LOCAL_RANKS 4096

rank_node_list rank_nodes_in_state(struct diagnosis *diagnosis, const rank_node_list *nodes,
                                   enum rank_state state)
{
    rank_node_list found = {0};
    FOR_EACH (node, nodes) {
        if ((*node)->state == state)
            *LIST_PUSH(&diagnosis->scratch, &found) = *node;
    }
    return found;
}

/* Ray Train, for one, runs the user's code beside a main thread that only serves requests. */
static struct thread_facts *find_principal(const struct process_facts *facts,
                                           const struct process *process)
{
    for (size_t i = 0; i < process->threads.count; i++) {
        const struct thread *thread = &process->threads.items[i];
        if (thread->activity != ACTIVITY_IDLE && thread_has_own_code(thread))
            return &facts->threads[i];
    }
    return facts->principal;
}

static bool is_rank_wait(const struct known_call *call)
{
    return known_call_awaits_ranks(call) || call->kind == CALL_GPU;
}

/* A collective counts only if it holds up the principal thread. That thread may wait for the one
 * that makes the call, as for the thread that runs a backward pass on the GPU. */
static void find_waiter(const struct diagnosis *diagnosis, struct rank_node *node)
{
    const struct process *process = node->principal->ref.process;
    struct thread_facts *end = node->principal;
    for (size_t steps = 0; steps < process->threads.count && !is_rank_wait(&end->call) &&
                           end->next && end->next->ref.process == process;
         steps++)
        end = end->next;
    const struct wait *wait = end->ref.thread->wait;
    bool any_thread = !end->call.kind && wait && wait_is_on_futex(wait) && !wait->owners.count;
    struct thread_facts *threads =
        diagnosis->facts[process_index_number(diagnosis, process)].threads;
    for (size_t i = 0; any_thread && !is_rank_wait(&end->call) && i < process->threads.count; i++)
        end = &threads[i];
    bool may_run = end->ref.thread->state != 'T' && !process->restraints.frozen;
    if (!is_rank_wait(&end->call) || !may_run)
        return;
    node->state = RANK_WAITS;
    node->waiter = end;
    node->call = end->call;
    if (thread_has_own_code(end->ref.thread))
        node->principal = end;
}

static struct rank_node *make_node(struct diagnosis *diagnosis, const struct process *process)
{
    struct rank_node *node = arena_alloc(&diagnosis->scratch, sizeof(*node));
    node->rank = process->has_rank ? process->rank : -1;
    node->state = RANK_APART;
    node->principal =
        find_principal(&diagnosis->facts[process_index_number(diagnosis, process)], process);
    find_waiter(diagnosis, node);
    return node;
}

static const struct process *process_of(const struct rank_node *node)
{
    return node->principal->ref.process;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank_node *a = *(struct rank_node *const *)left;
    const struct rank_node *b = *(struct rank_node *const *)right;
    return (a->rank > b->rank) - (a->rank < b->rank)
               ?: compare_u64((uintptr_t)a->principal, (uintptr_t)b->principal);
}

static int compare_worlds(const struct rank_node *a, const struct rank_node *b)
{
    const struct world *x = &process_of(a)->world, *y = &process_of(b)->world;
    return compare_u64(x->job, y->job) ?: compare_u64((uint64_t)x->size, (uint64_t)y->size);
}

static int compare_by_job(const void *left, const void *right)
{
    return compare_worlds(*(struct rank_node *const *)left, *(struct rank_node *const *)right)
               ?: compare_ranks(left, right);
}

/* In `python train.py | tee log`, both processes have the rank's variables. */
static int claim_to_rank(const struct rank_node *node)
{
    const struct process *process = process_of(node);
    return 4 * rank_is_proven(process) + 2 * (process->python_version != NULL) +
           (process->threads.count > 1);
}

/* Copies nodes that are sorted by rank, one for each rank. Returns false if they cannot be of one
 * job, as two have the same claim to a rank or their worlds differ in size. */
static bool take_distinct(struct diagnosis *diagnosis, struct rank_node *const *nodes, size_t count,
                          struct rank_job *job)
{
    *job = (struct rank_job){0};
    for (size_t first = 0, end; first < count; first = end) {
        struct rank_node *best = nodes[first];
        bool is_tied = false;
        for (end = first + 1; end < count && nodes[end]->rank == best->rank; end++) {
            int lead = claim_to_rank(nodes[end]) - claim_to_rank(best);
            is_tied = lead ? is_tied && lead < 0 : true;
            best = lead > 0 ? nodes[end] : best;
        }
        int size = process_of(best)->world.size;
        if (is_tied || (size && job->size && size != job->size))
            return false;
        job->size = size ?: job->size;
        *LIST_PUSH(&diagnosis->scratch, &job->nodes) = best;
    }
    int highest = nodes[count - 1]->rank;
    if (job->size <= highest)
        job->size = highest + (highest < INT32_MAX);
    return true;
}

static struct rank_node *find_node(const rank_node_list *nodes, int rank)
{
    size_t low = 0, high = nodes->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (nodes->items[middle]->rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low < nodes->count && nodes->items[low]->rank == rank ? nodes->items[low] : NULL;
}

/* Under torch.multiprocessing.spawn a process has no rank until it calls init_process_group. So the
 * busy processes that are beside or below a rank, and run the same program, may be missing ranks.
 */
static rank_node_list find_latecomers(struct diagnosis *diagnosis, const struct rank_job *job)
{
    rank_node_list found = {0};
    struct intern_table families = {0};
    FOR_EACH (node, &job->nodes) {
        const struct process *rank = process_of(*node);
        pid_t parents[] = {rank->ppid, rank->pid};
        for (size_t i = 0; rank->world.source >= RANK_SOURCE_FRAMEWORK && i < COUNT_OF(parents);
             i++) {
            uint64_t key = text_hash(text_hash((uint64_t)parents[i], rank->host), rank->executable);
            intern_bytes(&families, &diagnosis->scratch, &key, sizeof(key));
        }
    }
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        if (process->has_rank || process->worker || !process->threads.count ||
            !thread_has_own_code(process->threads.items))
            continue;
        uint64_t key =
            text_hash(text_hash((uint64_t)process->ppid, process->host), process->executable);
        if (intern_has(&families, &key, sizeof(key)))
            *LIST_PUSH(&diagnosis->scratch, &found) = make_node(diagnosis, process);
    }
    intern_clear(&families);
    return found;
}

static void add_missing_local_ranks(struct diagnosis *diagnosis, const struct rank_job *job,
                                    const struct process *witness, rank_node_list *missing)
{
    const struct world *world = &witness->world;
    for (int i = 0; i < world->local_count && i < job->size - world->first_local; i++) {
        if (find_node(&job->nodes, world->first_local + i))
            continue;
        struct rank_node *node = arena_alloc(&diagnosis->scratch, sizeof(*node));
        *node = (struct rank_node){.rank = world->first_local + i, .witness = witness};
        FOR_EACH (undumped, &world->undumped) {
            if (undumped->rank == node->rank)
                node->pid = undumped->pid;
        }
        node->state = world->searched && !node->pid ? RANK_ABSENT : RANK_NOT_DUMPED;
        *LIST_PUSH(&diagnosis->scratch, missing) = node;
    }
}

/* Adds a node for each rank that belongs on a host of the snapshot, and is not in it. */
static void add_missing(struct diagnosis *diagnosis, struct rank_job *job)
{
    if (job->nodes.count == (size_t)job->size)
        return;
    rank_node_list added = find_latecomers(diagnosis, job);
    bool has_latecomers = added.count;
    int64_t covered = 0;
    FOR_EACH (node, &job->nodes) {
        const struct world *world = &process_of(*node)->world;
        if (has_latecomers || world->first_local < covered || !world->local_count ||
            world->local_count > MAX_LOCAL_RANKS)
            continue;
        add_missing_local_ranks(diagnosis, job, process_of(*node), &added);
        covered = (int64_t)world->first_local + world->local_count;
    }
    FOR_EACH (node, &added)
        *LIST_PUSH(&diagnosis->scratch, &job->nodes) = *node;
    LIST_SORT(&job->nodes, compare_ranks);
}

/* A rank that could not be stopped may show only its Python frames, and so not its call of MPI. It
 * is taken to be in the same call as another rank at its line. */
static void fill_in_unread_calls(struct rank_job *job)
{
    const struct rank_node *waiter = NULL;
    for (size_t i = 0; !waiter && i < job->nodes.count; i++)
        waiter = job->nodes.items[i]->state == RANK_WAITS ? job->nodes.items[i] : NULL;
    FOR_EACH (node, &job->nodes) {
        const struct thread *thread =
            (*node)->state == RANK_APART ? (*node)->principal->ref.thread : NULL;
        if (!waiter || !thread || thread->read_method != READ_RUNNING ||
            !thread->native_truncated || thread->holds_gil ||
            place_of(thread).with_line != place_of(waiter->waiter->ref.thread).with_line)
            continue;
        (*node)->state = RANK_WAITS;
        (*node)->waiter = (*node)->principal;
        (*node)->call = (*node)->waiter->call = waiter->call;
    }
}

/* A collective on the GPU returns at once, and the rank then waits for the GPU. That is taken for a
 * wait for the ranks that are apart. If there are none, it is the others that wait for this rank.
 */
static void classify_gpu_waits(struct rank_job *job)
{
    bool any_apart = false, any_collective = false;
    FOR_EACH (node, &job->nodes) {
        any_apart |= (*node)->state == RANK_APART || (*node)->state == RANK_ABSENT;
        any_collective |= known_call_awaits_ranks(&(*node)->call);
    }
    FOR_EACH (node, &job->nodes) {
        if (!any_apart && any_collective && (*node)->call.kind == CALL_GPU) {
            (*node)->state = RANK_APART;
            (*node)->principal = (*node)->waiter;
        }
    }
}

static struct rank_group *add_group(struct diagnosis *diagnosis, struct rank_job *job,
                                    const number_list *ranks)
{
    struct arena *scratch = &diagnosis->scratch;
    struct rank_group *group = arena_alloc(scratch, sizeof(*group));
    *group = (struct rank_group){.job = job, .ranks = ranks};
    *LIST_PUSH(scratch, &job->groups) = group;
    size_t count = ranks ? ranks->count : job->nodes.count;
    for (size_t i = 0; i < count; i++) {
        struct rank_node *node =
            ranks ? find_node(&job->nodes, ranks->items[i]) : job->nodes.items[i];
        if (!node)
            continue;
        *LIST_PUSH(scratch, &group->members) = node;
        *LIST_PUSH(scratch, &node->member_of) = group;
    }
    group->has_unseen = group->members.count < (ranks ? ranks->count : (size_t)job->size);
    return group;
}

/* The snapshot has interned the groups, so equal ones have one address. */
static int compare_by_group(const void *left, const void *right)
{
    const struct rank_node *a = *(struct rank_node *const *)left;
    const struct rank_node *b = *(struct rank_node *const *)right;
    return compare_u64((uintptr_t)a->waiter->ref.thread->group,
                       (uintptr_t)b->waiter->ref.thread->group)
               ?: compare_ranks(left, right);
}

/* Of the ranks that are apart, the waiters are linked to the one least likely to be getting on. */
static void link_waiters(const struct rank_group *group)
{
    struct thread_facts *next = NULL;
    FOR_EACH (node, &group->members) {
        struct thread_facts *principal = (*node)->principal;
        if ((*node)->state == RANK_APART && principal->ref.thread->activity != ACTIVITY_IDLE &&
            (!next || wait_chain_root(principal)->ref.thread->activity <
                          wait_chain_root(next)->ref.thread->activity))
            next = principal;
    }
    FOR_EACH (node, &group->waiters) {
        (*node)->waiter->next = next;
        (*node)->waiter->group = group;
        if ((*node)->principal != (*node)->waiter)
            (*node)->principal->next = (*node)->waiter;
    }
}

static void add_job(struct diagnosis *diagnosis, const struct rank_job *found)
{
    struct rank_job *job = arena_reserve(&diagnosis->scratch, sizeof(*job));
    *job = *found;
    *LIST_PUSH(&diagnosis->scratch, &diagnosis->jobs) = job;
    add_missing(diagnosis, job);
    fill_in_unread_calls(job);
    classify_gpu_waits(job);
    struct rank_group *group = add_group(diagnosis, job, NULL);
    rank_node_list waiters = rank_nodes_in_state(diagnosis, &job->nodes, RANK_WAITS);
    LIST_SORT(&waiters, compare_by_group);
    FOR_EACH (node, &waiters) {
        const number_list *ranks = (*node)->waiter->ref.thread->group;
        if (ranks != group->ranks)
            group = add_group(diagnosis, job, ranks);
        (*node)->awaits = group;
        *LIST_PUSH(&diagnosis->scratch, &group->waiters) = *node;
    }
    FOR_EACH (each, &job->groups)
        link_waiters(*each);
    FOR_EACH (node, &job->nodes) {
        if (waiters.count && (*node)->principal)
            diagnosis->facts[process_index_number(diagnosis, process_of(*node))].is_in_rank_graph =
                true;
    }
}

void rank_graph_build(struct diagnosis *diagnosis)
{
    rank_node_list nodes = {0};
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        if (process_has_peers(process) && process->threads.count && !process->crash.number)
            *LIST_PUSH(&diagnosis->scratch, &nodes) = make_node(diagnosis, process);
    }
    if (!nodes.count)
        return;
    /* The ranks of one job need not agree on what identifies it, so that is used only if need be.
     */
    struct rank_job job;
    LIST_SORT(&nodes, compare_ranks);
    if (take_distinct(diagnosis, nodes.items, nodes.count, &job)) {
        add_job(diagnosis, &job);
        return;
    }
    LIST_SORT(&nodes, compare_by_job);
    for (size_t first = 0, end; first < nodes.count; first = end) {
        end = first + 1;
        while (end < nodes.count && !compare_worlds(nodes.items[first], nodes.items[end]))
            end++;
        if (take_distinct(diagnosis, &nodes.items[first], end - first, &job))
            add_job(diagnosis, &job);
    }
}
