/* Runs all the detectors over a snapshot, and makes the findings that follow from waits: deadlock,
 * orphaned-lock and blocked-by-process. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis.h"

/* Whether the process is one of the snapshot's own, and not a neighbour. */
static bool is_asked_for(const struct diagnosis *diagnosis, const struct process *process)
{
    const process_list *neighbours = &diagnosis->snapshot->neighbours;
    return (uintptr_t)process - (uintptr_t)neighbours->items >=
           neighbours->count * sizeof(*process);
}

static int compare_by_pid(const void *left, const void *right)
{
    const struct thread_ref *a = left, *b = right;
    return compare_u64((uint64_t)a->process->pid, (uint64_t)b->process->pid)
               ?: compare_u64((uintptr_t)a->thread, (uintptr_t)b->thread);
}

static void add_deadlock_finding(struct diagnosis *diagnosis, struct deadlock *deadlock)
{
    LIST_SORT(&deadlock->threads, compare_by_pid);
    const char *who = finding_threads_text(diagnosis, &deadlock->threads);
    struct finding *finding = finding_add(
        diagnosis, FINDING_DEADLOCK,
        arena_printf(
            &diagnosis->scratch,
            deadlock->threads.count == 1 ? "%s waits for itself" : "%s wait for each other", who));
    finding_add_waits(diagnosis, finding, &deadlock->threads);
    if (deadlock->stuck_behind)
        finding_add_line(diagnosis, finding,
                         arena_printf(&diagnosis->scratch, "%zu more thread%s stuck behind that",
                                      deadlock->stuck_behind,
                                      deadlock->stuck_behind == 1 ? " is" : "s are"));
}

static bool is_blocked_by_process(const struct process *process, const struct wait *wait)
{
    FOR_EACH (owner, &wait->owners) {
        if (wait->kind == WAIT_FILE_LOCK && owner->pid != process->pid)
            return true;
    }
    return false;
}

/* Orders waiters so that those of one lock compare equal. Orphaned locks come first, and are told
 * apart by process and address. File locks are told apart by host, file and holder. */
static int compare_by_lock(const void *left, const void *right)
{
    const struct thread_ref *a = left, *b = right;
    const struct wait *x = a->thread->wait, *y = b->thread->wait;
    if (x->orphaned || y->orphaned)
        return compare_u64(!x->orphaned, !y->orphaned)
                   ?: compare_u64((uintptr_t)a->process, (uintptr_t)b->process)
                   ?: compare_u64(x->address, y->address);
    return strcmp(a->process->host ?: "", b->process->host ?: "")
               ?: strcmp(x->object ?: "", y->object ?: "")
               ?: compare_u64((uint64_t)x->owners.items->pid, (uint64_t)y->owners.items->pid);
}

static void add_lock_finding(struct diagnosis *diagnosis, thread_ref_list *waiters)
{
    LIST_SORT(waiters, compare_by_pid);
    struct wait wait = *waiters->items->thread->wait;
    wait.timeout = TIMEOUT_UNKNOWN; /* leaves "no timeout" out of the text */
    struct finding *finding = finding_add(
        diagnosis, wait.orphaned ? FINDING_ORPHANED_LOCK : FINDING_BLOCKED_BY_PROCESS,
        arena_printf(&diagnosis->scratch, "%s %s", finding_threads_text(diagnosis, waiters),
                     wait_text(&wait, waiters->count > 1, &diagnosis->scratch)));
    FOR_EACH (ref, waiters)
        finding_add_thread(diagnosis, finding, ref);
    finding->inferred = wait.inferred || !wait.confirmed;
    const struct frame *frame = location_of(waiters->items->thread).frame;
    if (frame)
        finding_add_line(diagnosis, finding,
                         arena_printf(&diagnosis->scratch, "%s is in %s",
                                      finding_thread_text(diagnosis, waiters->items,
                                                          finding_spans_processes(waiters)),
                                      finding_frame_text(diagnosis, frame)));
}

static int compare_by_address(const void *left, const void *right)
{
    return compare_u64((uintptr_t)((const struct thread_ref *)left)->thread,
                       (uintptr_t)((const struct thread_ref *)right)->thread);
}

/* `deadlocked` must be sorted with compare_by_address. */
static bool is_deadlocked(const thread_ref_list *deadlocked, const struct thread_ref *ref)
{
    return deadlocked->count &&
           bsearch(ref, deadlocked->items, deadlocked->count, sizeof(*ref), compare_by_address);
}

/* Adds a finding for each orphaned lock, and for each file lock that another process holds. Waiters
 * that are already part of a deadlock are left out. */
static void find_unavailable_locks(struct diagnosis *diagnosis, const thread_ref_list *deadlocked)
{
    thread_ref_list waiters = {0};
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            struct thread_ref ref = {process, thread};
            if (deadlock_wait_is_indefinite(diagnosis, process, thread->wait) &&
                (thread->wait->orphaned || is_blocked_by_process(process, thread->wait)) &&
                !is_deadlocked(deadlocked, &ref))
                *LIST_PUSH(&diagnosis->scratch, &waiters) = ref;
        }
    }
    LIST_SORT(&waiters, compare_by_lock);
    for (size_t first = 0, end; first < waiters.count; first = end) {
        end = first + 1;
        while (end < waiters.count &&
               compare_by_lock(&waiters.items[first], &waiters.items[end]) == 0)
            end++;
        add_lock_finding(diagnosis,
                         &(thread_ref_list){.items = &waiters.items[first], .count = end - first});
    }
}

/* Whether this deadlock was already seen in another saved dump. The dumps of two processes can each
 * have the other process as a neighbour, and then both contain the same deadlock. */
static bool is_duplicate(struct diagnosis *diagnosis, struct intern_table *seen,
                         const struct deadlock *deadlock)
{
    uint64_t hash = 0;
    bool with_neighbours = false;
    FOR_EACH (ref, &deadlock->threads) {
        /* A sum does not depend on the order of the threads. */
        hash += text_hash((uint64_t)ref->thread->tid, ref->process->host);
        with_neighbours |= !is_asked_for(diagnosis, ref->process);
    }
    size_t before = intern_count(seen);
    intern_bytes(seen, &diagnosis->scratch, &hash, sizeof(hash));
    return with_neighbours && intern_count(seen) == before;
}

static void find_wait_findings(struct diagnosis *diagnosis)
{
    deadlock_list deadlocks = deadlock_find_all(diagnosis);
    thread_ref_list deadlocked = {0};
    struct intern_table seen = {0};
    FOR_EACH (deadlock, &deadlocks) {
        if (!is_duplicate(diagnosis, &seen, deadlock))
            add_deadlock_finding(diagnosis, deadlock);
        FOR_EACH (ref, &deadlock->threads)
            *LIST_PUSH(&diagnosis->scratch, &deadlocked) = *ref;
    }
    intern_clear(&seen);
    LIST_SORT(&deadlocked, compare_by_address);
    find_unavailable_locks(diagnosis, &deadlocked);
}

static finding_list run_diagnosis(const struct snapshot *snapshot, bool assume_confirmed,
                                  struct arena *arena)
{
    struct diagnosis diagnosis = {.snapshot = snapshot,
                                  .assume_confirmed = assume_confirmed,
                                  .spans_hosts = snapshot_spans_hosts(snapshot),
                                  .arena = arena};
    process_index_fill(&diagnosis);
    if (!assume_confirmed)
        crash_stall_find(&diagnosis);
    find_wait_findings(&diagnosis);
    odd_one_out_find(&diagnosis);
    process_index_clear(&diagnosis);
    arena_clear(&diagnosis.scratch);
    return diagnosis.findings;
}

void diagnose(struct snapshot *snapshot)
{
    snapshot->findings = run_diagnosis(snapshot, false, &snapshot->arena);
}

struct suspicion diagnose_suspect(const struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    finding_list findings = run_diagnosis(snapshot, true, &arena);
    struct suspicion suspicion = {0};
    FOR_EACH (finding, &findings) {
        if (finding->kind == FINDING_ODD_ONE_OUT)
            suspicion.of_progress = true;
        else
            suspicion.of_waits = true;
    }
    return suspicion;
}
