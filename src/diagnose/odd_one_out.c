/* The odd one out. Among processes with the same role, the main threads of most wait in one place,
 * and those of a few stay in another. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis.h"

#define MAX_PLACES_NAMED 4
/* Outside MPI, it takes this many for two to be a majority. */
#define FEWEST_PEERS 3
#define SHORT_WAIT (10 * SECOND)

struct peer {
    struct thread_ref member;
    struct user_location place;
    uint64_t role, spot;
};

/* A run of peers that are in the same place. */
struct crowd {
    struct peer *items;
    size_t count;
    const char *collective; /* the one that they are all in, or NULL */
    bool in_mpi;
};

typedef LIST(struct crowd) crowd_list;

/* The function that multiprocessing started it with, or NULL. */
static const struct frame *find_task(const struct thread *thread)
{
    const struct frame *callee = NULL;
    FOR_EACH (frame, &thread->frames) {
        if (frame->kind != FRAME_PYTHON)
            continue;
        if (text_equal(frame->function, "_bootstrap") &&
            text_ends_with(frame->file ?: "", "/multiprocessing/process.py"))
            return callee;
        if (!text_equal(frame->function, "run") || frame_origin(frame) != STANDARD_PYTHON)
            callee = frame;
    }
    return NULL;
}

static uint64_t hash_words(uint64_t hash, const text_list *words)
{
    FOR_EACH (word, words)
        hash = text_hash(hash, *word);
    return hash;
}

/* A rank's children inherit its rank, and so do the launchers and wrappers above it. */
static uint64_t role_of(const struct inquiry *inquiry, const struct thread_ref *member)
{
    const struct process *process = member->process;
    const struct process *parent =
        directory_process(inquiry, process->source, process->host, process->ppid);
    const struct frame *task = find_task(member->thread), *script = NULL;
    bool is_copy = parent && parent->has_rank && parent->rank == process->rank &&
                   hash_words(0, &parent->cmdline) == hash_words(0, &process->cmdline);
    if (!process->has_rank || task || is_copy) {
        uint64_t hash = text_hash((uint64_t)process->ppid, process->host);
        return task ? text_hash(text_hash(hash, task->function), task->file)
                    : hash_words(hash, &process->cmdline);
    }
    FOR_EACH (frame, &member->thread->frames)
        script =
            frame->kind == FRAME_PYTHON && frame_origin(frame) != STANDARD_PYTHON ? frame : script;
    const char *program = process->cmdline.count ? process->cmdline.items[0] : "";
    return text_hash(1, text_basename(script && script->file ? script->file : program));
}

static struct peer peer_of(const struct inquiry *inquiry, const struct process *process)
{
    struct peer peer = {.member = {process, process->threads.items}};
    peer.place = location_of(peer.member.thread);
    peer.role = role_of(inquiry, &peer.member);
    /* Idle workers of a pool take turns at its queue, all within the standard library. */
    bool in_library = peer.place.frame && frame_origin(peer.place.frame) == STANDARD_PYTHON;
    peer.spot = in_library ? 0 : location_hash(&peer.place);
    /* Julia's enter their event loop from whichever task blocked last. */
    if (!process->has_rank && !process->python_version && peer.member.thread->wait)
        peer.spot = location_hash_innermost(peer.member.thread);
    return peer;
}

static int compare_peers(const void *left, const void *right)
{
    const struct peer *a = left, *b = right;
    return compare_u64(a->role, b->role) ?: compare_u64(a->spot, b->spot)
               ?: compare_u64((uintptr_t)a->member.process, (uintptr_t)b->member.process);
}

static int compare_crowds(const void *left, const void *right)
{
    const struct crowd *a = left, *b = right;
    return compare_u64(b->count, a->count) ?: compare_u64(b->in_mpi, a->in_mpi)
               ?: compare_u64((uintptr_t)a->items->member.process, (uintptr_t)b->items->member.process);
}

static crowd_list find_crowds(struct inquiry *inquiry, struct peer *peers, size_t count)
{
    crowd_list crowds = {0};
    struct crowd *crowd = NULL;
    qsort(peers, count, sizeof(*peers), compare_peers);
    for (struct peer *peer = peers; peer < peers + count; peer++) {
        if (!crowd || peer->spot != crowd->items->spot) {
            crowd = LIST_PUSH(&inquiry->scratch, &crowds);
            *crowd = (struct crowd){peer, 0, peer->place.collective, true};
        }
        crowd->count++;
        crowd->in_mpi &= peer->place.collective != NULL;
        crowd->collective =
            text_equal(crowd->collective, peer->place.collective) ? crowd->collective : NULL;
    }
    return crowds;
}

/* Ranks can come to the same collective by different ways. */
static crowd_list gather(struct inquiry *inquiry, struct peer *peers, size_t count)
{
    crowd_list crowds = find_crowds(inquiry, peers, count);
    FOR_EACH (crowd, &crowds) {
        for (size_t i = 0; crowd->collective && i < crowd->count; i++)
            crowd->items[i].spot = text_hash(0, crowd->collective);
    }
    crowds = find_crowds(inquiry, peers, count);
    LIST_SORT(&crowds, compare_crowds);
    return crowds;
}

static bool is_waiting(const struct crowd *crowd)
{
    FOR_EACH (peer, crowd) {
        const struct thread *thread = peer->member.thread;
        /* A driver spins as MPI does. Among ranks, that is likelier than work in lockstep. */
        bool spins = peer->place.call && peer->member.process->has_rank;
        bool blocked = thread->state != 'R' && !thread->awaits_gil;
        if (!blocked && !spins && !peer->place.collective)
            return false;
    }
    return true;
}

static bool have_distinct_ranks(struct inquiry *inquiry, const struct peer *peers, size_t count)
{
    number_list ranks = {0};
    for (size_t i = 0; i < count; i++) {
        if (peers[i].member.process->has_rank)
            *LIST_PUSH(&inquiry->scratch, &ranks) = peers[i].member.process->rank;
    }
    numbers_sort(&ranks);
    return ranks.count == count;
}

static const char *who_words(struct inquiry *inquiry, const struct crowd *crowd, bool by_rank)
{
    process_refs processes = {0};
    FOR_EACH (peer, crowd)
        *LIST_PUSH(&inquiry->scratch, &processes) = peer->member.process;
    return processes_text(&processes, by_rank, inquiry->many_hosts, &inquiry->scratch);
}

static const char *where_words(struct inquiry *inquiry, const struct crowd *crowd, bool is_odd)
{
    const struct frame *frame = crowd->items->place.frame;
    if (!frame)
        return "code that could not be read";
    if (crowd->collective && is_odd)
        return arena_printf(&inquiry->scratch, "%s, from %s", crowd->collective,
                            frame_words(inquiry, frame));
    /* A forked worker still has the frames of its parent below its own. */
    const struct frame *task = find_task(crowd->items->member.thread);
    return crowd->collective ?: frame_words(inquiry, task && task < frame ? task : frame);
}

static const char *doing_words(struct inquiry *inquiry, const struct crowd *crowd)
{
    const struct thread *thread = crowd->items->member.thread;
    const char *progress = progress_text(thread->progress);
    return arena_printf(&inquiry->scratch, "%s%s%s",
                        thread->wait ? wait_text(thread->wait, false, &inquiry->scratch)
                                     : state_text(thread->state, &inquiry->scratch),
                        progress ? "; " : "", progress ?: "");
}

static void report(struct inquiry *inquiry, const crowd_list *crowds, bool by_rank)
{
    struct arena *scratch = &inquiry->scratch;
    size_t named = min_u64(crowds->count, MAX_PLACES_NAMED);
    const char *headline = "";
    for (const struct crowd *crowd = crowds->items; crowd < crowds->items + named; crowd++)
        headline =
            arena_printf(scratch, "%s%s%s %s in %s", headline, *headline ? "; " : "",
                         who_words(inquiry, crowd, by_rank), crowd->count == 1 ? "is" : "are",
                         where_words(inquiry, crowd, crowd != crowds->items));
    if (named < crowds->count)
        headline = arena_printf(scratch, "%s; others are in %zu more places", headline,
                                crowds->count - named);
    struct finding *finding = finding_add(inquiry, FINDING_ODD_ONE_OUT, headline);
    FOR_EACH (crowd, crowds) {
        FOR_EACH (peer, crowd) {
            finding->inferred |= peer->member.thread->progress == PROGRESS_UNKNOWN;
            if (crowd != crowds->items)
                finding_add_thread(inquiry, finding, &peer->member);
        }
        const struct process *first = crowd->items->member.process;
        if (crowd == crowds->items || crowd >= crowds->items + named)
            continue;
        const char *process =
            processes_text(&(process_refs){&first, 1, 1}, false, inquiry->many_hosts, scratch);
        finding_add_line(
            inquiry, finding,
            arena_printf(scratch, "%s: %s",
                         by_rank ? arena_printf(scratch, "rank %d, %s", first->rank, process)
                                 : process,
                         doing_words(inquiry, crowd)));
    }
}

/* Whether it may well be busy with a step of healthy work. */
static bool is_excused(const struct peer *odd, const struct crowd *most)
{
    const struct thread *thread = odd->member.thread;
    const struct wait *wait = thread->wait;
    int64_t timeout = wait && wait->timeout == TIMEOUT_SET ? wait->length ?: wait->left : 0;
    bool ends_soon = timeout && timeout <= SHORT_WAIT && thread->progress == PROGRESS_NEVER_WOKE;
    bool pool_is_idle = !most->items->spot;
    /* One that waits in MPI while the others do not is their master, or their victim. */
    return ends_soon || thread->varies || (pool_is_idle && thread->state == 'R') ||
           (odd->place.collective && !most->in_mpi);
}

static void examine(struct inquiry *inquiry, struct peer *peers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (peers[i].member.thread->progress == PROGRESS_ADVANCING)
            return;
    }
    crowd_list crowds = gather(inquiry, peers, count);
    const struct crowd *most = crowds.items;
    bool accused = false;
    for (size_t i = 1; i < crowds.count; i++) {
        FOR_EACH (peer, &crowds.items[i])
            accused |= !is_excused(peer, most);
    }
    if (accused && is_waiting(most) &&
        (most->in_mpi || (count >= FEWEST_PEERS && most->count * 2 > count)))
        report(inquiry, &crowds, have_distinct_ranks(inquiry, peers, count));
}

/* Its subshells have its command line, and each does something else. */
static bool is_shell(const struct process *process)
{
    static const char *const shells[] = {"sh", "bash", "dash", "zsh", "ksh"};
    const char *program = text_basename(process->cmdline.count ? process->cmdline.items[0] : "");
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        if (text_equal(program + (*program == '-'), shells[i]))
            return true;
    }
    return false;
}

void odd_find(struct inquiry *inquiry)
{
    LIST(struct peer) peers = {0};
    FOR_EACH (process, &inquiry->snapshot->processes) {
        /* A stack that was read in flight, or has lost its root, would only seem to differ. */
        const struct thread *first = process->threads.items;
        if (first && !first->crashed && !is_shell(process) && !first->python_truncated &&
            (!first->native_truncated || process->python_version))
            *LIST_PUSH(&inquiry->scratch, &peers) = peer_of(inquiry, process);
    }
    LIST_SORT(&peers, compare_peers);
    for (size_t first = 0, end; first < peers.count; first = end) {
        for (end = first + 1;
             end < peers.count && peers.items[end].role == peers.items[first].role;)
            end++;
        examine(inquiry, &peers.items[first], end - first);
    }
}
