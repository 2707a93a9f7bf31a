/* Finds the odd one out: a rank or worker that stays in one location while its peers wait in
 * another.
 *
 * Peers are processes with the same role, and only their main threads are compared. The peers of
 * each role are grouped by place. Being outside the largest group is no evidence by itself: the
 * peer must also be stuck, and the largest group must be idle or waiting. lwpstack-dump(1) has the
 * full rule. Ranks that wait in a known collective need no majority, and are left to
 * rank_findings.c.
 */
#include <stdlib.h>
#include <string.h>

#include "rank_graph.h"

#define MAX_GROUPS_NAMED 4
/* The waiting group must be a majority, and two against one is the smallest majority. */
#define MIN_PEERS 3

/* The main thread of one process. */
struct job_peer {
    struct thread_ref ref;
    struct place place;
    const char *collective;
    uint64_t role;      /* a hash, equal for processes that are expected to do the same work */
    uint64_t group_key; /* a hash of the location; 0 stands for all idle workers */
};

/* The peers that have one group key. It is a slice of the sorted array of peers. */
struct peer_group {
    struct job_peer *items;
    size_t count;
    /* The collective that they are in, or NULL. Without ranks they are not in the rank graph. */
    const char *collective;
};

typedef LIST(struct peer_group) peer_group_list;

/* Returns the frame of the function that multiprocessing started this process with, or NULL. That
 * is the frame that Process._bootstrap calls, skipping the standard library's own run(). */
static const struct frame *find_worker_function(const struct thread *thread)
{
    const struct frame *callee = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind != FRAME_PYTHON)
            continue;
        if (text_equal(frame->function, "_bootstrap") &&
            text_has_components(frame->file ?: "", "multiprocessing/process.py"))
            return callee;
        if (!text_equal(frame->function, "run") || frame_origin(frame) != STANDARD_PYTHON)
            callee = frame;
    }
    return NULL;
}

static uint64_t hash_cmdline(uint64_t hash, const text_list *cmdline)
{
    FOR_EACH (word, cmdline)
        hash = text_hash(hash, *word);
    return hash;
}

/* Ranks have the same role if they run the same script, or the same program if there is no script.
 * Other processes have the same role if they have the same parent, and also the same
 * multiprocessing function or command line.
 */
static uint64_t role_hash(const struct thread_ref *ref)
{
    const struct process *process = ref->process;
    const struct frame *worker_function = find_worker_function(ref->thread);
    if (!process->has_rank) {
        uint64_t hash = text_hash((uint64_t)process->ppid, process->host);
        if (worker_function)
            return text_hash(text_hash(hash, worker_function->function), worker_function->file);
        return hash_cmdline(hash, &process->cmdline);
    }
    /* The script is the file of the outermost Python frame outside the standard library. */
    const struct frame *script = NULL;
    FOR_EACH (frame, &ref->thread->frames) {
        if (frame->kind == FRAME_PYTHON && frame_origin(frame) != STANDARD_PYTHON)
            script = frame;
    }
    const char *program = process->cmdline.count ? process->cmdline.items[0] : "";
    return text_hash(1, text_basename(script && script->file ? script->file : program));
}

static struct job_peer make_peer(const struct diagnosis *diagnosis, const struct process *process)
{
    struct job_peer peer = {.ref = {process, process->threads.items}};
    peer.place = place_of(peer.ref.thread);
    peer.role = role_hash(&peer.ref);
    const struct known_call *call = &thread_facts_of(diagnosis, &peer.ref)->call;
    peer.collective = known_call_awaits_ranks(call) ? call->name : NULL;
    /* The idle workers of a pool are at different lines of the standard library, because they take
     * turns to read its queue. They all get one key. */
    if (peer.ref.thread->activity != ACTIVITY_IDLE)
        peer.group_key = peer.collective ? text_hash(0, peer.collective) : place_hash(&peer.place);
    return peer;
}

static int compare_peers(const void *left, const void *right)
{
    const struct job_peer *a = left, *b = right;
    return compare_u64(a->role, b->role) ?: compare_u64(a->group_key, b->group_key)
               ?: compare_u64((uintptr_t)a->ref.process, (uintptr_t)b->ref.process);
}

/* Puts the largest group first. */
static int compare_groups(const void *left, const void *right)
{
    const struct peer_group *a = left, *b = right;
    return compare_u64(b->count, a->count)
               ?: compare_u64((uintptr_t)a->items->ref.process, (uintptr_t)b->items->ref.process);
}

/* Groups the peers, which are sorted by key, with the largest group first. */
static peer_group_list group_peers(struct diagnosis *diagnosis, struct job_peer *peers,
                                   size_t count)
{
    peer_group_list groups = {0};
    struct peer_group *group = NULL;
    for (struct job_peer *peer = peers; peer < peers + count; peer++) {
        if (!group || peer->group_key != group->items->group_key) {
            group = LIST_PUSH(&diagnosis->scratch, &groups);
            *group = (struct peer_group){.items = peer, .collective = peer->collective};
        }
        group->count++;
    }
    LIST_SORT(&groups, compare_groups);
    return groups;
}

/* Whether every peer in the group is blocked, or can be assumed to be busy-waiting. */
static bool is_waiting(const struct peer_group *group)
{
    FOR_EACH (peer, group) {
        const struct thread *thread = peer->ref.thread;
        /* A device driver's library busy-waits, as MPI does. When ranks are all running inside one
         * native call, that is likelier than that they are all working in lockstep. */
        bool spins = peer->place.callee && peer->ref.process->has_rank;
        bool blocked = thread->state != 'R' && !thread->awaits_gil;
        if (!blocked && !spins && !peer->collective)
            return false;
    }
    return true;
}

/* Whether each peer has a rank and no two have the same, so that ranks can name them. */
static bool have_distinct_ranks(struct diagnosis *diagnosis, const struct job_peer *peers,
                                size_t count)
{
    number_list ranks = {0};
    for (size_t i = 0; i < count; i++) {
        if (peers[i].ref.process->has_rank)
            *LIST_PUSH(&diagnosis->scratch, &ranks) = peers[i].ref.process->rank;
    }
    numbers_sort_unique(&ranks);
    return ranks.count == count;
}

static const char *group_processes_text(struct diagnosis *diagnosis, const struct peer_group *group,
                                        bool by_rank)
{
    process_refs processes = {0};
    FOR_EACH (peer, group)
        *LIST_PUSH(&diagnosis->scratch, &processes) = peer->ref.process;
    return processes_text(&processes, by_rank, diagnosis->spans_hosts, &diagnosis->scratch);
}

static const char *group_location_text(struct diagnosis *diagnosis, const struct peer_group *group)
{
    const struct frame *frame = location_of(group->items->ref.thread).frame;
    if (group->collective)
        return group->collective;
    return frame ? frame_text(frame, &diagnosis->scratch) : "code that could not be read";
}

/* Says what the group's first peer is doing, as in "waits to read FILE; never woke". */
static const char *group_state_text(struct diagnosis *diagnosis, const struct peer_group *group)
{
    const struct thread *thread = group->items->ref.thread;
    const char *progress = progress_text(thread->progress);
    return arena_printf(
        &diagnosis->scratch, "%s%s%s",
        thread_wait_text(group->items->ref.process, thread, false, &diagnosis->scratch),
        progress ? "; " : "", progress ?: "");
}

/* The first group is the one that waits. The peers of all the other groups are the odd ones. */
static void add_odd_one_out_finding(struct diagnosis *diagnosis, const peer_group_list *groups,
                                    bool by_rank)
{
    struct arena *scratch = &diagnosis->scratch;
    size_t named = min_u64(groups->count, MAX_GROUPS_NAMED);
    const char *headline = "";
    for (const struct peer_group *group = groups->items; group < groups->items + named; group++) {
        bool is_odd = group != groups->items;
        bool is_idle = !is_odd && group->items->ref.thread->activity == ACTIVITY_IDLE && !by_rank;
        headline = arena_printf(scratch, "%s%s%s %s %s%s", headline, is_odd ? "; " : "",
                                group_processes_text(diagnosis, group, by_rank),
                                group->count == 1 ? "is" : "are", is_idle ? "idle" : "in ",
                                is_idle ? "" : group_location_text(diagnosis, group));
    }
    if (named < groups->count)
        headline = arena_printf(scratch, "%s; others are in %zu more places", headline,
                                groups->count - named);
    struct finding *finding = finding_add(
        diagnosis, FINDING_ODD_ONE_OUT, headline,
        "Read the stack of the process that is apart. If its step may just be slow, check with "
        "--samples 10 -i 5s.");
    FOR_EACH (group, groups) {
        FOR_EACH (peer, group) {
            finding->inferred |= peer->ref.thread->progress == PROGRESS_UNKNOWN;
            if (group != groups->items)
                finding_add_thread(diagnosis, finding, &peer->ref);
        }
        const struct process *first = group->items->ref.process;
        if (group == groups->items || group >= groups->items + named)
            continue;
        const char *process =
            processes_text(&(process_refs){&first, 1, 1}, false, diagnosis->spans_hosts, scratch);
        if (by_rank)
            process = arena_printf(scratch, "rank %d, %s", first->rank, process);
        finding_add_line(
            diagnosis, finding,
            arena_printf(scratch, "%s: %s", process, group_state_text(diagnosis, group)));
    }
}

/* Whether a worker outside the largest group may just be busy with a step of healthy work. */
static bool may_be_healthy(const struct job_peer *odd, const struct peer_group *largest)
{
    const struct thread *thread = odd->ref.thread;
    const struct wait *wait = thread->wait;
    int64_t timeout = wait ? wait_timeout(wait) : 0;
    bool ends_soon = timeout && timeout <= SHORT_TIMEOUT && thread->progress == PROGRESS_NEVER_WOKE;
    bool pool_is_idle = !largest->items->group_key;
    bool waits_for_work = thread->activity == ACTIVITY_IDLE && thread_innermost_python(thread) &&
                          frame_origin(location_of(thread).frame) != OWN_PYTHON;
    /* A peer that waits in a collective is not the cause of a hang. It either hands out the others'
     * work, or is held up by them. */
    return ends_soon || waits_for_work || thread->varies ||
           (pool_is_idle && thread->state == 'R') || odd->collective;
}

/* Whether the workers wait on something that they share, and so perhaps for one of their own. Sets
 * `*age` to the shortest time that any of them has waited. */
static bool wait_for_a_peer(const struct peer_group *group, int64_t *age)
{
    *age = INT64_MAX;
    FOR_EACH (peer, group) {
        const struct wait *wait = peer->ref.thread->wait;
        bool shares = wait && !wait->orphaned && (wait->shared || wait->kind == WAIT_FILE_LOCK);
        if (!shares && !peer->collective)
            return false;
        *age = min_i64(*age, wait ? wait->age : 0);
    }
    return true;
}

/* Unlike ranks, workers have different tasks, so one long task proves nothing. */
static bool is_stuck_worker(const struct diagnosis *diagnosis, const struct job_peer *odd,
                            const struct peer_group *largest)
{
    const struct thread_facts *facts = thread_facts_of(diagnosis, &odd->ref);
    const struct thread_facts *root = wait_chain_root(facts);
    int64_t age = 0;
    bool is_awaited = largest->items->group_key && wait_for_a_peer(largest, &age);
    if (!odd->group_key || facts->accused || root->accused || odd->ref.thread->varies ||
        (largest->items->group_key && !is_awaited))
        return false;
    enum activity activity = root->ref.thread->activity;
    bool spins = activity == ACTIVITY_SPINNING ||
                 (activity == ACTIVITY_RUNNING && diagnosis->assume_confirmed);
    return wait_chain_has_no_end(root) || (spins && is_awaited && age >= LONG_WAIT);
}

static bool is_stuck_rank(const struct diagnosis *diagnosis, const struct job_peer *odd,
                          const struct peer_group *largest)
{
    return rank_is_stuck(diagnosis, thread_facts_of(diagnosis, &odd->ref),
                         rank_time_unmoved(largest->items->ref.thread));
}

/* Leaves only the stuck peers in the groups after the first. */
static void keep_stuck(const struct diagnosis *diagnosis, peer_group_list *groups, bool by_rank)
{
    size_t kept = 1;
    for (size_t i = 1; i < groups->count; i++) {
        struct peer_group stuck = {.items = groups->items[i].items};
        FOR_EACH (peer, &groups->items[i]) {
            if (by_rank ? is_stuck_rank(diagnosis, peer, groups->items)
                        : is_stuck_worker(diagnosis, peer, groups->items) &&
                              !may_be_healthy(peer, groups->items))
                stuck.items[stuck.count++] = *peer;
        }
        if (stuck.count)
            groups->items[kept++] = stuck;
    }
    groups->count = kept;
}

/* Checks the peers of one role, and adds a finding if some of them hold up the rest. */
static void check_role(struct diagnosis *diagnosis, struct job_peer *peers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (peers[i].ref.thread->progress == PROGRESS_ADVANCING)
            return;
    }
    peer_group_list groups = group_peers(diagnosis, peers, count);
    if (groups.count < 2)
        return;
    const struct peer_group *largest = groups.items;
    bool by_rank = have_distinct_ranks(diagnosis, peers, count);
    keep_stuck(diagnosis, &groups, by_rank);
    if (groups.count > 1 && is_waiting(largest) && count >= MIN_PEERS && largest->count * 2 > count)
        add_odd_one_out_finding(diagnosis, &groups, by_rank);
}

void odd_one_out_find(struct diagnosis *diagnosis)
{
    LIST(struct job_peer) peers = {0};
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        /* A stack that changed while it was read, or that lacks its outer frames, would only seem
         * to differ from the others. A Python process needs only its Python stack to be whole. All
         * subshells have the same command line, yet each does different work. */
        const struct thread *first = process->threads.items;
        if (first && !first->crashed && !process_is_wrapper(process) &&
            !diagnosis->facts[process_index_number(diagnosis, process)].is_in_rank_graph &&
            process->worker != WORKER_LOADER && !first->python_truncated &&
            (!first->native_truncated || process->python_version))
            *LIST_PUSH(&diagnosis->scratch, &peers) = make_peer(diagnosis, process);
    }
    LIST_SORT(&peers, compare_peers);
    for (size_t first = 0, end; first < peers.count; first = end) {
        end = first + 1;
        while (end < peers.count && peers.items[end].role == peers.items[first].role)
            end++;
        check_role(diagnosis, &peers.items[first], end - first);
    }
}
