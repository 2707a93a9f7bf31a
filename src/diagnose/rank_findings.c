/* Makes the findings about the collectives of a job: a rank that holds up the others, a rank that
 * is missing, and ranks that wait for each other in different calls.
 *
 * Every rank starts as held up. One that may yet go on is free, and frees the ranks that wait in
 * any group with it, since they may be waiting for it alone. */
#include <stdlib.h>

#include "rank_graph.h"

#define MAX_SIDES_NAMED 4
#define MAX_CHAIN_LINES 4
#define MAX_OTHER_THREADS 2

/* Ranks that are in the same place. */
struct rank_side {
    uint64_t key;
    rank_node_list nodes;
};

typedef LIST(struct rank_side) rank_side_list;

static void set_free(struct diagnosis *diagnosis, struct rank_node *node, struct rank_group *group)
{
    rank_node_list queue = {0};
    if (node)
        *LIST_PUSH(&diagnosis->scratch, &queue) = node;
    LIST(struct rank_group *) groups = {0};
    if (group)
        *LIST_PUSH(&diagnosis->scratch, &groups) = group;
    while (queue.count || groups.count) {
        if (groups.count) {
            group = groups.items[--groups.count];
            for (size_t i = 0; !group->is_free && i < group->waiters.count; i++)
                *LIST_PUSH(&diagnosis->scratch, &queue) = group->waiters.items[i];
            group->is_free = true;
            continue;
        }
        node = queue.items[--queue.count];
        for (size_t i = 0; !node->is_free && i < node->member_of.count; i++)
            *LIST_PUSH(&diagnosis->scratch, &groups) = node->member_of.items[i];
        node->is_free = true;
    }
}

static rank_node_list held_up(struct diagnosis *diagnosis, const struct rank_job *job,
                              enum rank_state state)
{
    rank_node_list found = {0};
    FOR_EACH (node, &job->nodes) {
        bool matters = state == RANK_WAITS;
        FOR_EACH (group, &(*node)->member_of)
            matters |= !(*group)->is_free && (*group)->waiters.count;
        if ((*node)->state == state && !(*node)->is_free && matters)
            *LIST_PUSH(&diagnosis->scratch, &found) = *node;
    }
    return found;
}

/* No collective of these ranks has ended since the first of them began to wait. */
static int64_t time_waited(const rank_node_list *waiters)
{
    int64_t longest = 0;
    FOR_EACH (node, waiters)
        longest = max_i64(longest, rank_time_unmoved((*node)->waiter->ref.thread));
    return longest;
}

static uint64_t key_by_call(const struct rank_node *node)
{
    return text_hash(0, node->call.kind == CALL_GPU ? NULL : node->call.name);
}

static uint64_t key_by_site(const struct rank_node *node)
{
    struct location location = location_of(node->principal->ref.thread);
    return location_hash(&location, true) + key_by_call(node);
}

/* The line that a running thread is caught on is a matter of chance. */
static uint64_t key_by_root(const struct rank_node *node)
{
    const struct thread *root = rank_root_of(node->principal)->ref.thread;
    struct location location = location_of(root);
    return location_hash(&location, root->state != 'R') + (root->state == 'T');
}

static int compare_keys(const void *left, const void *right)
{
    const struct rank_side *a = left, *b = right;
    return compare_u64(a->key, b->key)
               ?: compare_u64((uintptr_t)a->nodes.items, (uintptr_t)b->nodes.items);
}

static int compare_sides(const void *left, const void *right)
{
    const struct rank_side *a = left, *b = right;
    return compare_u64(b->nodes.count, a->nodes.count)
               ?: compare_u64((uint64_t)a->nodes.items[0]->rank, (uint64_t)b->nodes.items[0]->rank);
}

/* Returns one side for each key, the largest first. */
static rank_side_list split(struct diagnosis *diagnosis, const rank_node_list *nodes,
                            uint64_t (*key_of)(const struct rank_node *))
{
    rank_side_list singles = {0}, sides = {0};
    FOR_EACH (node, nodes)
        *LIST_PUSH(&diagnosis->scratch, &singles) = (struct rank_side){key_of(*node), {node, 1, 1}};
    LIST_SORT(&singles, compare_keys);
    struct rank_side *side = NULL;
    FOR_EACH (single, &singles) {
        if (!side || side->key != single->key)
            side = LIST_PUSH(&diagnosis->scratch, &sides);
        side->key = single->key;
        *LIST_PUSH(&diagnosis->scratch, &side->nodes) = single->nodes.items[0];
    }
    LIST_SORT(&sides, compare_sides);
    return sides;
}

/* Each of the next three says where a side is, in words that follow "is" or "are". */

static const char *call_text(struct diagnosis *diagnosis, const struct rank_node *node)
{
    if (node->call.kind == CALL_GPU)
        return "waiting for the GPU";
    return arena_printf(&diagnosis->scratch, "in %s", node->call.name);
}

static const char *site_text(struct diagnosis *diagnosis, const struct rank_node *node)
{
    const struct frame *frame = location_of(node->principal->ref.thread).frame;
    if (!frame || frame == node->call.frame)
        return call_text(diagnosis, node);
    return arena_printf(&diagnosis->scratch, "%s %s %s", call_text(diagnosis, node),
                        node->call.kind == CALL_GPU ? "in" : "from",
                        frame_text(frame, &diagnosis->scratch));
}

static const char *root_text(struct diagnosis *diagnosis, const struct rank_node *node)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct thread_facts *root = rank_root_of(node->principal);
    const struct frame *frame = location_of(root->ref.thread).frame;
    const char *place = frame ? frame_text(frame, scratch) : "code that could not be read";
    const char *state = "";
    if (root->ref.thread->state == 'T')
        state = "stopped ";
    else if (root->call.kind == CALL_GPU)
        state = "waiting for the GPU ";
    if (root->ref.process == node->principal->ref.process)
        return arena_printf(scratch, "%sin %s", state, place);
    const char *who = root->ref.process->has_rank ? process_role_text(root->ref.process, scratch)
                                                  : "another process";
    return arena_printf(scratch, "waiting for %s, which is %sin %s",
                        root->ref.process->worker == WORKER_LOADER ? "a loader worker" : who, state,
                        place);
}

/* Writes the sides as in "ranks 0-1 are in barrier; ranks 2-3 in all_reduce". */
static const char *sides_text(struct diagnosis *diagnosis, const rank_side_list *sides,
                              const char *(*where)(struct diagnosis *, const struct rank_node *))
{
    const char *text = "";
    for (size_t i = 0; i < min_u64(sides->count, MAX_SIDES_NAMED); i++) {
        const rank_node_list *nodes = &sides->items[i].nodes;
        const char *verb = nodes->count == 1 ? " is" : " are";
        text = arena_printf(&diagnosis->scratch, "%s%s%s%s %s", text, i ? "; " : "",
                            rank_nodes_text(diagnosis, nodes), i ? "" : verb,
                            where(diagnosis, nodes->items[0]));
    }
    if (sides->count > MAX_SIDES_NAMED)
        text = arena_printf(&diagnosis->scratch, "%s; others in %zu more places", text,
                            sides->count - MAX_SIDES_NAMED);
    return text;
}

/* Describes one thread of a chain. `rank` is the first of the chain. */
static const char *link_text(struct diagnosis *diagnosis, const struct thread_facts *facts,
                             const struct thread_facts *rank, bool with_place)
{
    struct arena *scratch = &diagnosis->scratch;
    const struct process *process = facts->ref.process;
    const struct thread *thread = facts->ref.thread;
    process_refs one = {&process, 1, 1};
    const char *who = processes_text(&one, true, diagnosis->spans_hosts, scratch);
    if (process->has_rank)
        who = arena_printf(scratch, "%s, %s", who,
                           processes_text(&one, false, diagnosis->spans_hosts, scratch));
    if (thread->tid != process->pid)
        who = finding_thread_text(diagnosis, &facts->ref,
                                  facts == rank || process != rank->ref.process);
    const char *progress = facts->next ? NULL : progress_text(thread->progress);
    const char *age = facts->next ? NULL : wait_age_text(rank_time_unmoved(thread), scratch);
    const char *text = arena_printf(scratch, "%s%s%s: %s", who, with_place ? "," : "",
                                    with_place ? finding_place_text(diagnosis, thread) : "",
                                    thread_wait_text(process, thread, false, scratch));
    if (progress)
        text = arena_printf(scratch, "%s; %s", text, progress);
    if (age)
        text = arena_printf(scratch, "%s%s %s", text, progress ? "" : ";", age);
    return text;
}

static void add_chain_lines(struct diagnosis *diagnosis, struct finding *finding,
                            const struct thread_facts *rank)
{
    const struct thread_facts *root = rank_root_of(rank), *link = rank;
    for (int i = 1; link != root && link->next && i < MAX_CHAIN_LINES; i++, link = link->next)
        finding_add_line(diagnosis, finding, link_text(diagnosis, link, rank, true));
    finding_add_line(diagnosis, finding, link_text(diagnosis, root, rank, root != rank));
    const char *idle_owner =
        root->ref.thread->wait ? summary_idle_owner_text(diagnosis, &root->ref) : NULL;
    if (idle_owner)
        finding_add_line(diagnosis, finding, idle_owner);
    /* The thread that should end a wait with no owner is likely to be one of these. */
    const struct wait *wait = root->ref.thread->wait;
    size_t others = wait && wait_is_on_futex(wait) && !wait->owners.count ? MAX_OTHER_THREADS : 0;
    FOR_EACH (thread, &root->ref.process->threads) {
        const struct thread_facts *other =
            thread_facts_of(diagnosis, &(struct thread_ref){root->ref.process, thread});
        if (!others || other == root || other->next || thread->activity == ACTIVITY_IDLE ||
            !thread_has_own_code(thread))
            continue;
        finding_add_line(diagnosis, finding, link_text(diagnosis, other, rank, true));
        others--;
    }
}

/* Adds the last lines: for how long the ranks have waited, their steps, and who is not shown. */
static void add_extent(struct diagnosis *diagnosis, struct finding *finding, struct rank_job *job,
                       const rank_node_list *waiters, const char *waiters_text)
{
    struct arena *scratch = &diagnosis->scratch;
    const char *age = wait_age_text(time_waited(waiters), scratch);
    if (waiters_text)
        finding_add_line(diagnosis, finding,
                         arena_printf(scratch, "%s%s%s", waiters_text, age ? ", " : "", age ?: ""));
    else if (age)
        finding_add_line(diagnosis, finding, arena_printf(scratch, "it has been so %s", age));
    const char *steps = rank_steps_text(diagnosis, &job->nodes);
    if (steps)
        finding_add_line(diagnosis, finding, steps);
    text_list undumped = rank_undumped_lines(diagnosis, job->groups.items[0]);
    FOR_EACH (line, &undumped)
        finding_add_line(diagnosis, finding, *line);
    FOR_EACH (node, waiters)
        finding->inferred |=
            (*node)->call.kind == CALL_GPU || (!(*node)->waiter->ref.thread->progress &&
                                               !rank_time_unmoved((*node)->waiter->ref.thread));
    job->has_finding = true;
}

static const char *advice_for_stuck_rank(const struct rank_node *node)
{
    const struct thread_facts *root = rank_root_of(node->principal);
    if (root->ref.thread->state == 'T' || root->accused)
        return "The other finding says why it cannot go on.";
    FOR_EACH (frame, &root->ref.thread->frames) {
        if (frame_is(frame, "pdb.py", NULL))
            return "The rank is at a breakpoint. Answer its debugger, or remove the breakpoint.";
    }
    if (root->call.kind == CALL_GPU)
        return "A kernel or a collective on that rank's GPU does not end. Look in dmesg for an Xid "
               "error, and run with NCCL_DEBUG=INFO.";
    if (root->ref.process->worker == WORKER_LOADER)
        return "Check the data source that the worker waits for. Give the DataLoader a timeout, so "
               "that the job fails and can be restarted.";
    return "Read the stack of the rank that is apart. If its step may just be slow, check with "
           "--samples 10 -i 5s.";
}

static void add_stuck_ranks(struct diagnosis *diagnosis, struct rank_job *job,
                            const rank_node_list *waiters, const rank_node_list *stuck)
{
    rank_side_list calls = split(diagnosis, waiters, key_by_call);
    rank_side_list sites = split(diagnosis, waiters, key_by_site);
    rank_side_list roots = split(diagnosis, stuck, key_by_root);
    const char *headline =
        arena_printf(&diagnosis->scratch, "%s; %s", sides_text(diagnosis, &calls, call_text),
                     sides_text(diagnosis, &roots, root_text));
    struct finding *finding = finding_add(diagnosis, FINDING_ODD_ONE_OUT, headline,
                                          advice_for_stuck_rank(stuck->items[0]));
    int64_t waited = time_waited(waiters);
    FOR_EACH (node, stuck)
        finding->inferred |= rank_is_stuck(diagnosis, (*node)->principal, waited) != EVIDENCE_FIRM;
    for (size_t i = 0; i < min_u64(roots.count, MAX_SIDES_NAMED / 2); i++)
        add_chain_lines(diagnosis, finding, roots.items[i].nodes.items[0]->principal);
    FOR_EACH (node, stuck)
        finding_add_thread(diagnosis, finding, &(*node)->principal->ref);
    add_extent(diagnosis, finding, job, waiters, sides_text(diagnosis, &sites, site_text));
}

static void add_absent_ranks(struct diagnosis *diagnosis, struct rank_job *job,
                             const rank_node_list *waiters, const rank_node_list *absent)
{
    struct arena *scratch = &diagnosis->scratch;
    rank_side_list sites = split(diagnosis, waiters, key_by_site);
    const struct process *witness = absent->items[0]->witness;
    const char *headline =
        arena_printf(scratch, "%s of %d %s; %s", rank_nodes_text(diagnosis, absent), job->size,
                     rank_absence_text(job, absent), sides_text(diagnosis, &sites, site_text));
    struct finding *finding = finding_add(
        diagnosis, FINDING_MISSING_RANK, headline,
        "Look in that rank's log, and in dmesg for an out-of-memory kill. Check that the "
        "world's size is the number of ranks that are started.");
    finding->inferred = witness->world.local_inferred;
    finding_add_line(diagnosis, finding,
                     arena_printf(scratch,
                                  "rank %d belongs on %s, and no process there has that rank",
                                  absent->items[0]->rank, witness->host ?: "this host"));
    FOR_EACH (node, waiters)
        finding_add_thread(diagnosis, finding, &(*node)->waiter->ref);
    add_extent(diagnosis, finding, job, waiters, NULL);
}

/* Ranks that are all in one call at one step show no fault of the job's: the network may be slow.
 */
static bool disagrees(struct diagnosis *diagnosis, const struct rank_group *group)
{
    if (group->is_free || !group->waiters.count)
        return false;
    uint64_t site = key_by_site(group->waiters.items[0]);
    FOR_EACH (node, &group->members) {
        if ((*node)->awaits != group || (*node)->call.kind == CALL_MESSAGE ||
            (key_by_site(*node) != site && (*node)->call.kind != CALL_RENDEZVOUS))
            return true;
    }
    return rank_steps_text(diagnosis, &group->members);
}

static void add_mismatch(struct diagnosis *diagnosis, struct rank_job *job,
                         const rank_node_list *waiters)
{
    rank_side_list sites = split(diagnosis, waiters, key_by_site);
    bool has_majority = sites.count > 1 && 2 * sites.items[0].nodes.count > waiters->count;
    const char *advice =
        "Every rank of a group must make the same collectives in the same order. "
        "Look for a branch on the rank, a skipped batch, or inputs of uneven length.";
    if (waiters->items[0]->call.kind == CALL_MESSAGE)
        advice = "Each send needs a receive that matches it. Let one side receive first, and check "
                 "the peers and the tags.";
    struct finding *finding =
        finding_add(diagnosis, has_majority ? FINDING_ODD_ONE_OUT : FINDING_COLLECTIVE_MISMATCH,
                    sides_text(diagnosis, &sites, site_text), advice);
    for (size_t i = has_majority; i < sites.count; i++) {
        FOR_EACH (node, &sites.items[i].nodes)
            finding_add_thread(diagnosis, finding, &(*node)->waiter->ref);
    }
    finding_add_line(diagnosis, finding,
                     "each of them waits for the others, and no data is under way");
    add_extent(diagnosis, finding, job, waiters, NULL);
}

static void free_ranks_at_work(struct diagnosis *diagnosis, const struct rank_job *job)
{
    rank_node_list waiters = rank_nodes_in_state(diagnosis, &job->nodes, RANK_WAITS);
    int64_t waited = time_waited(&waiters);
    bool all_take_work = true, all_may_repeat = waiters.count;
    FOR_EACH (node, &waiters) {
        const struct thread *thread = (*node)->waiter->ref.thread;
        all_take_work &= (*node)->call.takes_work;
        all_may_repeat &= thread->may_repeat;
        if (rank_has_moved(thread) ||
            ((*node)->call.kind == CALL_GPU && !rank_has_lasted(diagnosis, thread, SHORT_TIMEOUT)))
            set_free(diagnosis, *node, NULL);
    }
    FOR_EACH (node, &job->nodes) {
        const struct thread_facts *principal = (*node)->principal;
        if ((*node)->state != RANK_APART)
            continue;
        /* A rank that keeps waking may be joining the others each time, too briefly to be seen. */
        bool may_join = all_may_repeat && principal->ref.thread->progress > PROGRESS_NEVER_WOKE;
        if (may_join || !rank_is_stuck(diagnosis, principal, waited) ||
            (all_take_work && rank_may_await_work(principal)))
            set_free(diagnosis, *node, NULL);
    }
}

/* To wait for each other, ranks must all be in the snapshot, and must all have waited for long. */
static void free_unproven_ranks(struct diagnosis *diagnosis, const struct rank_job *job)
{
    FOR_EACH (node, &job->nodes) {
        const struct thread_ref *ref = (*node)->state == RANK_WAITS ? &(*node)->waiter->ref : NULL;
        if (!ref || ref->process->world.sending || (*node)->call.kind == CALL_GPU ||
            !rank_has_lasted(diagnosis, ref->thread, SHORT_TIMEOUT))
            set_free(diagnosis, *node, NULL);
    }
    FOR_EACH (group, &job->groups) {
        if ((*group)->has_unseen)
            set_free(diagnosis, NULL, *group);
    }
}

static bool any_has_lasted(const struct diagnosis *diagnosis, const rank_node_list *waiters)
{
    FOR_EACH (node, waiters) {
        if (rank_has_lasted(diagnosis, (*node)->waiter->ref.thread, SHORT_TIMEOUT))
            return true;
    }
    return false;
}

static void check_job(struct diagnosis *diagnosis, struct rank_job *job)
{
    free_ranks_at_work(diagnosis, job);
    rank_node_list waiters = held_up(diagnosis, job, RANK_WAITS);
    rank_node_list stuck = held_up(diagnosis, job, RANK_APART);
    rank_node_list absent = held_up(diagnosis, job, RANK_ABSENT);
    if (waiters.count && absent.count && any_has_lasted(diagnosis, &waiters))
        add_absent_ranks(diagnosis, job, &waiters, &absent);
    if (waiters.count && stuck.count)
        add_stuck_ranks(diagnosis, job, &waiters, &stuck);
    free_unproven_ranks(diagnosis, job);
    waiters = held_up(diagnosis, job, RANK_WAITS);
    for (size_t i = 0; waiters.count && i < job->groups.count; i++) {
        if (disagrees(diagnosis, job->groups.items[i])) {
            add_mismatch(diagnosis, job, &waiters);
            return;
        }
    }
}

void rank_findings_find(struct diagnosis *diagnosis)
{
    FOR_EACH (job, &diagnosis->jobs)
        check_job(diagnosis, *job);
}

/* Whether the rank could be part of a finding, and only time can tell. */
static bool is_undecided(struct diagnosis *diagnosis, const struct rank_node *node)
{
    bool before_and_after[2];
    for (int assume = 0; assume < 2; assume++) {
        diagnosis->assume_lasted = assume;
        before_and_after[assume] =
            node->state == RANK_WAITS
                ? rank_has_lasted(diagnosis, node->waiter->ref.thread, SHORT_TIMEOUT)
                : rank_is_stuck(diagnosis, node->principal, SHORT_TIMEOUT) != EVIDENCE_NONE;
    }
    diagnosis->assume_lasted = false;
    return !before_and_after[0] && before_and_after[1];
}

bool rank_findings_await_other_dumps(struct diagnosis *diagnosis)
{
    FOR_EACH (job, &diagnosis->jobs) {
        size_t present = 0;
        FOR_EACH (node, &(*job)->nodes)
            present += (*node)->state != RANK_NOT_DUMPED;
        for (size_t i = 0; present < (size_t)(*job)->size && i < (*job)->nodes.count; i++) {
            const struct rank_node *node = (*job)->nodes.items[i];
            if (node->principal && node->principal->ref.process->world.size &&
                is_undecided(diagnosis, node))
                return true;
        }
    }
    return false;
}
