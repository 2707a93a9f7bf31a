/* Makes the findings that follow from waits: deadlock, orphaned-lock, blocked-by-process, lost-task
 * and no-waker. A thread is accused by the first of these that fits it, and by no other. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis.h"

static int compare_by_pid(const void *left, const void *right)
{
    const struct thread_ref *a = left, *b = right;
    return compare_u64((uint64_t)a->process->pid, (uint64_t)b->process->pid)
               ?: compare_u64((uint64_t)a->thread->task, (uint64_t)b->thread->task)
               ?: compare_u64((uintptr_t)a->thread, (uintptr_t)b->thread);
}

/* Adds a finding whose headline is the threads' names and `predicate`, with a line for each wait.
 * Returns NULL if the threads have been added to an earlier finding instead. */
static struct finding *add_finding(struct diagnosis *diagnosis, enum finding_kind kind,
                                   thread_ref_list *threads, const char *predicate)
{
    LIST_SORT(threads, compare_by_pid);
    if (finding_merge_repeat(diagnosis, kind, threads))
        return NULL;
    const char *headline = arena_printf(&diagnosis->scratch, "%s %s",
                                        finding_threads_text(diagnosis, threads), predicate);
    return finding_add(diagnosis, kind, headline, advice_for(kind, threads));
}

/* Adds the last lines: how long the threads have waited, and how many others wait for them. */
static void add_extent(struct diagnosis *diagnosis, struct finding *finding,
                       const thread_ref_list *threads, struct member_count stuck)
{
    bool behind = member_total(stuck);
    int64_t age = INT64_MAX;
    FOR_EACH (ref, threads)
        age = min_i64(age, ref->thread->wait->kind == WAIT_GIL ? age : ref->thread->wait->age);
    const char *lasted = age == INT64_MAX ? NULL : wait_age_text(age, &diagnosis->scratch);
    if (lasted || behind)
        finding_add_line(
            diagnosis, finding,
            arena_printf(&diagnosis->scratch, "%s%s%s%s", lasted ? "it has been so " : "",
                         lasted ?: "", lasted && behind ? "; " : "",
                         behind ? finding_behind_text(diagnosis, threads, stuck) : ""));
}

static bool any_is_busy(const struct diagnosis *diagnosis, const thread_ref_list *threads)
{
    FOR_EACH (ref, threads) {
        if (thread_facts_of(diagnosis, ref)->own_activity != ACTIVITY_IDLE)
            return true;
    }
    return false;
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
        with_neighbours |= !process_index_is_asked_for(diagnosis, ref->process);
    }
    size_t before = intern_count(seen);
    intern_bytes(seen, &diagnosis->scratch, &hash, sizeof(hash));
    return with_neighbours && intern_count(seen) == before;
}

static void find_deadlocks(struct diagnosis *diagnosis)
{
    deadlock_list deadlocks = deadlock_find_all(diagnosis);
    struct intern_table seen = {0};
    FOR_EACH (deadlock, &deadlocks) {
        thread_ref_list *threads = &deadlock->threads;
        /* The two ends of an idle pool wait for each other too. */
        if (!any_is_busy(diagnosis, threads) || !remote_peers_waited_together(threads))
            continue;
        FOR_EACH (ref, threads)
            thread_facts_of(diagnosis, ref)->accused = true;
        if (is_duplicate(diagnosis, &seen, deadlock))
            continue;
        struct finding *finding =
            add_finding(diagnosis, FINDING_DEADLOCK, threads,
                        threads->count == 1 ? "waits for itself" : "wait for each other");
        if (!finding)
            continue;
        finding_add_waits(diagnosis, finding, threads);
        add_extent(diagnosis, finding, threads, deadlock->stuck_behind);
    }
    intern_clear(&seen);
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
    struct wait wait = *waiters->items->thread->wait;
    wait.timeout = TIMEOUT_UNKNOWN; /* leaves "no timeout" out of the text */
    struct finding *finding =
        add_finding(diagnosis, wait.orphaned ? FINDING_ORPHANED_LOCK : FINDING_BLOCKED_BY_PROCESS,
                    waiters, wait_text(&wait, waiters->count > 1, &diagnosis->scratch));
    if (!finding)
        return;
    FOR_EACH (ref, waiters)
        finding_add_thread(diagnosis, finding, ref);
    finding->inferred = wait.inferred || !wait.confirmed;
    const char *place = finding_place_text(diagnosis, waiters->items->thread);
    if (*place)
        finding_add_line(diagnosis, finding,
                         arena_printf(&diagnosis->scratch, "%s is%s",
                                      finding_thread_text(diagnosis, waiters->items,
                                                          finding_spans_processes(waiters)),
                                      place));
    add_extent(diagnosis, finding, waiters, wait_chain_count_behind(diagnosis, waiters));
}

/* Workers of one job take turns with a file lock, as with any other. That is no finding while the
 * holder is seen to be at work or idle, or has only just made the others wait. Another program gets
 * the same patience only while it is seen to be at work, and not for long. */
static bool is_held_up_by_file_lock(struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    if (!is_blocked_by_process(ref->process, wait))
        return false;
    struct thread_ref holder =
        process_index_find_owner(diagnosis, ref->process, wait->owners.items);
    if (!holder.process)
        return true;
    if (ref->thread->activity == ACTIVITY_IDLE)
        return false;
    if (process_index_is_asked_for(diagnosis, holder.process))
        return wait_chain_has_no_end(wait_chain_root(thread_facts_of(diagnosis, ref)));
    const struct thread *root = wait_chain_root(thread_facts_of(diagnosis, &holder))->ref.thread;
    int64_t timeout = root->wait ? wait_timeout(root->wait) : 0;
    bool is_at_work =
        root->state == 'R' || root->state == 'D' || (timeout && timeout <= SHORT_TIMEOUT);
    return !is_at_work || wait->age >= LONG_WAIT;
}

/* Adds a finding for each orphaned lock, and for each file lock that another process holds. */
static void find_unavailable_locks(struct diagnosis *diagnosis)
{
    thread_ref_list waiters = {0};
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        FOR_EACH (thread, &process->threads) {
            struct thread_ref ref = {process, thread};
            if (deadlock_wait_is_indefinite(diagnosis, &ref) &&
                !thread_facts_of(diagnosis, &ref)->accused &&
                (thread->wait->orphaned || is_held_up_by_file_lock(diagnosis, &ref)))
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

/* A pool's result is lost if its workers, and the threads that pass on tasks and results, were all
 * idle at one moment. */
static bool awaits_lost_task(struct diagnosis *diagnosis, const struct thread_ref *ref)
{
    const struct wait *wait = ref->thread->wait;
    if (!deadlock_wait_has_lasted(diagnosis, ref) || wait->role != ROLE_POOL_RESULT)
        return false;
    FOR_EACH (id, &wait->owners) {
        struct thread_ref owner = process_index_find_owner(diagnosis, ref->process, id);
        if (!owner.process)
            return false;
        owner.thread = owner.thread ?: owner.process->threads.items;
        if (owner.thread->activity != ACTIVITY_IDLE || !thread_is_between_tasks(owner.thread) ||
            !deadlock_wait_is_indefinite(diagnosis, &owner))
            return false;
    }
    return wait->owners.count;
}

static void find_lost_tasks(struct diagnosis *diagnosis, const struct process *process)
{
    thread_ref_list waiters = {0};
    FOR_EACH (thread, &process->threads) {
        struct thread_ref ref = {process, thread};
        if (!thread_facts_of(diagnosis, &ref)->accused && awaits_lost_task(diagnosis, &ref))
            *LIST_PUSH(&diagnosis->scratch, &waiters) = ref;
    }
    const char *predicate = arena_printf(
        &diagnosis->scratch, "wait%s for a result that no worker of the Pool is computing",
        waiters.count == 1 ? "s" : "");
    struct finding *finding =
        waiters.count ? add_finding(diagnosis, FINDING_LOST_TASK, &waiters, predicate) : NULL;
    if (!finding)
        return;
    finding_add_waits(diagnosis, finding, &waiters);
    finding_add_line(diagnosis, finding,
                     "every worker is idle, so the one that had the task has exited or was killed");
    add_extent(diagnosis, finding, &waiters, wait_chain_count_behind(diagnosis, &waiters));
}

static bool is_awaited_by(const thread_ref_list *waiters, size_t count, const struct thread *thread)
{
    for (size_t i = 0; i < count; i++) {
        FOR_EACH (owner, &waiters->items[i].thread->wait->owners) {
            if (owner->tid == thread->tid && !owner->task)
                return true;
        }
    }
    return false;
}

/* `stuck` are the threads of one process that can never move. Idle ones count only if a busy one
 * waits for them. */
static void add_no_waker_finding(struct diagnosis *diagnosis, const thread_ref_list *stuck)
{
    const struct process *process = stuck->items->process;
    thread_ref_list threads = {0};
    FOR_EACH (ref, stuck) {
        const struct thread_facts *facts = thread_facts_of(diagnosis, ref);
        /* A main thread may wait for ever on purpose, while its children do the work. */
        bool may_supervise = ref->thread->tid == process->pid && process->children.count &&
                             ref->thread->wait->kind == WAIT_PYTHON_EVENT;
        if (facts->accused || wait_chain_root(facts)->accused || may_supervise)
            return;
        if (facts->own_activity != ACTIVITY_IDLE)
            *LIST_PUSH(&diagnosis->scratch, &threads) = *ref;
    }
    size_t busy = threads.count;
    FOR_EACH (ref, stuck) {
        if (thread_facts_of(diagnosis, ref)->own_activity == ACTIVITY_IDLE &&
            is_awaited_by(&threads, busy, ref->thread))
            *LIST_PUSH(&diagnosis->scratch, &threads) = *ref;
    }
    bool any_internal = false;
    FOR_EACH (ref, &threads)
        any_internal |= ref->thread->wait->internal;
    const char *predicate = arena_printf(&diagnosis->scratch,
                                         "wait%s for another thread, and none is left that can act",
                                         threads.count == 1 ? "s" : "");
    struct finding *finding =
        any_internal ? add_finding(diagnosis, FINDING_NO_WAKER, &threads, predicate) : NULL;
    if (!finding)
        return;
    finding_add_waits(diagnosis, finding, &threads);
    if (process->forked)
        finding_add_line(
            diagnosis, finding,
            "the process was forked, and a fork copies none of the parent's other threads");
    add_extent(diagnosis, finding, &threads, wait_chain_count_behind(diagnosis, &threads));
}

static void find_unwakeable(struct diagnosis *diagnosis)
{
    thread_ref_list stuck = deadlock_find_unwakeable(diagnosis);
    for (size_t first = 0, end; first < stuck.count; first = end) {
        end = first + 1;
        while (end < stuck.count && stuck.items[end].process == stuck.items[first].process)
            end++;
        add_no_waker_finding(
            diagnosis, &(thread_ref_list){.items = &stuck.items[first], .count = end - first});
    }
}

void wait_findings_find(struct diagnosis *diagnosis)
{
    find_deadlocks(diagnosis);
    find_unavailable_locks(diagnosis);
    FOR_EACH (process, &diagnosis->snapshot->processes)
        find_lost_tasks(diagnosis, process);
    find_unwakeable(diagnosis);
    finding_add_repeats(diagnosis);
}
