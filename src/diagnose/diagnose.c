/* The findings that follow from waits. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis.h"

static bool is_asked_for(const struct inquiry *inquiry, const struct process *process)
{
    const process_list *neighbours = &inquiry->snapshot->neighbours;
    return (uintptr_t)process - (uintptr_t)neighbours->items >=
           neighbours->count * sizeof(*process);
}

static int compare_members(const void *left, const void *right)
{
    const struct thread_ref *a = left, *b = right;
    return compare_u64((uint64_t)a->process->pid, (uint64_t)b->process->pid)
               ?: compare_u64((uintptr_t)a->thread, (uintptr_t)b->thread);
}

static void report_knot(struct inquiry *inquiry, struct knot *knot)
{
    LIST_SORT(&knot->members, compare_members);
    const char *who = members_words(inquiry, &knot->members);
    struct finding *finding = finding_add(
        inquiry, FINDING_DEADLOCK,
        arena_printf(&inquiry->scratch,
                     knot->members.count == 1 ? "%s waits for itself" : "%s wait for each other",
                     who));
    finding_add_waits(inquiry, finding, &knot->members);
    if (knot->victims)
        finding_add_line(inquiry, finding,
                         arena_printf(&inquiry->scratch, "%zu more thread%s stuck behind that",
                                      knot->victims, knot->victims == 1 ? " is" : "s are"));
}

static bool is_blocked_by_process(const struct process *process, const struct wait *wait)
{
    FOR_EACH (owner, &wait->owners) {
        if (wait->kind == WAIT_FILE_LOCK && owner->pid != process->pid)
            return true;
    }
    return false;
}

/* Waiters for one lock come together. */
static int compare_locks(const void *left, const void *right)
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

static void report_lock(struct inquiry *inquiry, thread_ref_list *waiters)
{
    LIST_SORT(waiters, compare_members);
    struct wait wait = *waiters->items->thread->wait;
    wait.timeout = TIMEOUT_UNKNOWN;
    struct finding *finding =
        finding_add(inquiry, wait.orphaned ? FINDING_ORPHANED_LOCK : FINDING_BLOCKED_BY_PROCESS,
                    arena_printf(&inquiry->scratch, "%s %s", members_words(inquiry, waiters),
                                 wait_text(&wait, waiters->count > 1, &inquiry->scratch)));
    FOR_EACH (member, waiters)
        finding_add_thread(inquiry, finding, member);
    finding->inferred = wait.inferred || !wait.confirmed;
    const struct frame *frame = location_of(waiters->items->thread).frame;
    if (frame)
        finding_add_line(
            inquiry, finding,
            arena_printf(&inquiry->scratch, "%s is in %s",
                         member_words(inquiry, waiters->items, members_span_processes(waiters)),
                         frame_words(inquiry, frame)));
}

static int compare_threads(const void *left, const void *right)
{
    return compare_u64((uintptr_t)((const struct thread_ref *)left)->thread,
                       (uintptr_t)((const struct thread_ref *)right)->thread);
}

static void find_lost_locks(struct inquiry *inquiry, const thread_ref_list *deadlocked)
{
    thread_ref_list waiters = {0};
    FOR_EACH (process, &inquiry->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            struct thread_ref member = {process, thread};
            if (wait_is_firm(inquiry, process, thread->wait) &&
                (thread->wait->orphaned || is_blocked_by_process(process, thread->wait)) &&
                !(deadlocked->count && bsearch(&member, deadlocked->items, deadlocked->count,
                                               sizeof(member), compare_threads)))
                *LIST_PUSH(&inquiry->scratch, &waiters) = member;
        }
    }
    LIST_SORT(&waiters, compare_locks);
    for (size_t first = 0, end; first < waiters.count; first = end) {
        for (end = first + 1;
             end < waiters.count && !compare_locks(&waiters.items[first], &waiters.items[end]);)
            end++;
        report_lock(inquiry, &(thread_ref_list){&waiters.items[first], end - first, 0});
    }
}

/* Dumps of two processes can each have the other as a neighbour, and so the same knot. */
static bool is_repeated(struct inquiry *inquiry, struct intern_table *seen, const struct knot *knot)
{
    uint64_t hash = 0;
    bool with_neighbours = false;
    FOR_EACH (member, &knot->members) {
        hash += text_hash((uint64_t)member->thread->tid, member->process->host);
        with_neighbours |= !is_asked_for(inquiry, member->process);
    }
    size_t before = intern_count(seen);
    intern_bytes(seen, &inquiry->scratch, &hash, sizeof(hash));
    return with_neighbours && intern_count(seen) == before;
}

static void find_by_waits(struct inquiry *inquiry)
{
    knot_list knots = graph_find_knots(inquiry);
    thread_ref_list deadlocked = {0};
    struct intern_table seen = {0};
    FOR_EACH (knot, &knots) {
        if (!is_repeated(inquiry, &seen, knot))
            report_knot(inquiry, knot);
        FOR_EACH (member, &knot->members)
            *LIST_PUSH(&inquiry->scratch, &deadlocked) = *member;
    }
    intern_clear(&seen);
    LIST_SORT(&deadlocked, compare_threads);
    find_lost_locks(inquiry, &deadlocked);
}

static finding_list inquire(const struct snapshot *snapshot, bool suspecting, struct arena *arena)
{
    struct inquiry inquiry = {.snapshot = snapshot,
                              .suspecting = suspecting,
                              .many_hosts = snapshot_spans_hosts(snapshot),
                              .arena = arena};
    directory_fill(&inquiry);
    if (!suspecting)
        alarms_find(&inquiry);
    find_by_waits(&inquiry);
    odd_find(&inquiry);
    directory_clear(&inquiry);
    arena_clear(&inquiry.scratch);
    return inquiry.findings;
}

void diagnose(struct snapshot *snapshot)
{
    snapshot->findings = inquire(snapshot, false, &snapshot->arena);
}

struct suspicion diagnose_suspect(const struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    finding_list findings = inquire(snapshot, true, &arena);
    struct suspicion suspicion = {0};
    FOR_EACH (finding, &findings)
        *(finding->kind == FINDING_ODD_ONE_OUT ? &suspicion.of_progress : &suspicion.of_waits) =
            true;
    return suspicion;
}
