/* Runs all the detectors over a snapshot, and then summarizes it. */
#include "diagnosis.h"

static void begin(struct diagnosis *diagnosis, struct snapshot *snapshot, struct arena *arena)
{
    *diagnosis = (struct diagnosis){
        .snapshot = snapshot, .spans_hosts = snapshot_spans_hosts(snapshot), .arena = arena};
    process_index_fill(diagnosis);
    rank_roles_resolve(diagnosis);
    remote_peers_join(diagnosis);
    wait_chain_build(diagnosis);
    rank_graph_build(diagnosis);
    wait_chain_count(diagnosis);
}

static void end(struct diagnosis *diagnosis)
{
    process_index_clear(diagnosis);
    arena_clear(&diagnosis->scratch);
}

void diagnose(struct snapshot *snapshot)
{
    struct diagnosis diagnosis;
    begin(&diagnosis, snapshot, &snapshot->arena);
    crash_stall_find(&diagnosis);
    suspended_find(&diagnosis);
    wait_findings_find(&diagnosis);
    rank_findings_find(&diagnosis);
    odd_one_out_find(&diagnosis);
    snapshot->findings = diagnosis.findings;
    summary_build(&diagnosis);
    wait_diagram_build(&diagnosis);
    end(&diagnosis);
}

void diagnose_roles(struct snapshot *snapshot)
{
    struct diagnosis diagnosis = {.snapshot = snapshot};
    process_index_fill(&diagnosis);
    rank_roles_resolve(&diagnosis);
    end(&diagnosis);
}

void diagnose_summarize(struct snapshot *snapshot)
{
    struct diagnosis diagnosis;
    begin(&diagnosis, snapshot, &snapshot->arena);
    summary_build(&diagnosis);
    wait_diagram_build(&diagnosis);
    end(&diagnosis);
}

/* If every thread of a process sleeps on a private futex, nothing can be on its way to them, and
 * one moment shows as much as a longer time would. */
static bool needs_time(const struct diagnosis *diagnosis, const struct finding *finding)
{
    const struct thread_id *first = finding->threads.items;
    const struct process *process =
        finding->kind == FINDING_NO_WAKER
            ? process_index_find_process(diagnosis, 0, first->host, first->pid)
            : NULL;
    if (!process)
        return true;
    FOR_EACH (thread, &process->threads) {
        const struct wait *wait = thread->wait;
        if (!wait || !wait_is_on_futex(wait) || wait->timeout != TIMEOUT_NONE ||
            wait->kind == WAIT_GIL || (wait->shared && wait->kind != WAIT_JOIN))
            return true;
    }
    return false;
}

/* With blocked tasks at this many locations, the first screen must be kept for those that stay. */
#define MANY_LOCATIONS 3

static bool tasks_need_second_look(const struct diagnosis *diagnosis)
{
    uint64_t seen[MANY_LOCATIONS];
    size_t count = 0;
    FOR_EACH (process, &diagnosis->snapshot->processes) {
        FOR_EACH (task, &process->tasks) {
            if (diagnosis->findings.count || count == MANY_LOCATIONS)
                return true;
            if (task->activity != ACTIVITY_BLOCKED && task->activity != ACTIVITY_STARVED)
                continue;
            struct location location = location_of(task);
            seen[count] = location_hash(&location, true);
            size_t first = 0;
            while (seen[first] != seen[count])
                first++;
            count += first == count;
        }
    }
    return count == MANY_LOCATIONS;
}

/* Adds to `suspicion`, and returns the number of findings that depend on progress. */
static size_t suspect(struct snapshot *snapshot, bool assume_lasted, struct suspicion *suspicion)
{
    SCOPED_ARENA(arena);
    struct diagnosis diagnosis;
    begin(&diagnosis, snapshot, &arena);
    diagnosis.assume_confirmed = true;
    wait_findings_find(&diagnosis);
    FOR_EACH (finding, &diagnosis.findings)
        suspicion->of_waits = suspicion->of_waits || needs_time(&diagnosis, finding);
    suspicion->of_tasks = tasks_need_second_look(&diagnosis);
    suspicion->with_other_dumps = rank_findings_await_other_dumps(&diagnosis);
    diagnosis.assume_lasted = assume_lasted;
    size_t before = diagnosis.findings.count;
    rank_findings_find(&diagnosis);
    odd_one_out_find(&diagnosis);
    end(&diagnosis);
    return diagnosis.findings.count - before;
}

struct suspicion diagnose_suspect(struct snapshot *snapshot)
{
    struct suspicion suspicion = {0};
    size_t possible = suspect(snapshot, true, &suspicion);
    suspicion.of_progress = possible;
    suspicion.of_time = possible && suspect(snapshot, false, &suspicion) < possible;
    return suspicion;
}
