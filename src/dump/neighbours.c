/* Reads the neighbours of a job: processes that were not asked for, but that the job waits for.
 * A cycle of waits can go through them, and what they do can refute a finding. */
#include "lwpstack/diagnose.h"
#include "process_dump.h"

/* The user did not ask for this process, so it is not stopped, and an error is not reported. */
static void add_neighbour(struct neighbours *neighbours, pid_t pid)
{
    struct wait_passes *passes = neighbours->wait_passes;
    struct capture_options options = {.stop = STOP_NONE, .timeout = passes->timeout};
    struct process_dump *dump;
    struct error *error = process_dump_open(pid, &options, neighbours->module_cache, &dump);
    if (error) {
        process_dump_close(dump);
        error_free(error);
        return;
    }
    *LIST_PUSH(&neighbours->arena, &neighbours->dumps) = dump;
    process_dump_scan_waits(dump, passes, &passes->snapshot->neighbours);
}

struct owner_check {
    const id_list *tried;
    const struct wait *wait;
    bool may_be_stuck;
};

/* Sets `may_be_stuck` if every owner of the wait that has not been tried yet may itself be
 * stuck. Any one owner can end the wait, so a single active owner rules out a deadlock. */
static struct error *check_owners(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct owner_check *check = context;
    FOR_EACH (owner, &check->wait->owners) {
        if (!id_list_has(check->tried, owner->pid) && !waits_may_be_stuck(owner->pid))
            return NULL;
    }
    check->may_be_stuck = true;
    return NULL;
}

/* Adds the owners of `wait` as neighbours if the wait could be part of a deadlock. The holder of a
 * file lock is always added, as the finding depends on what it does. */
static void add_wait_owners(struct neighbours *neighbours, const struct wait *wait)
{
    id_list *tried = &neighbours->tried;
    struct owner_check check = {
        .tried = tried, .wait = wait, .may_be_stuck = wait->kind == WAIT_FILE_LOCK};
    size_t untried = 0;
    FOR_EACH (owner, &wait->owners) {
        if (!id_list_has(tried, owner->pid))
            untried++;
    }
    if (!untried || wait->timeout == TIMEOUT_SET || wait->orphaned ||
        neighbours->dumps.count + untried > neighbours->max_count)
        return;
    struct error *error = NULL;
    if (!check.may_be_stuck)
        error = tracer_run(wait->owners.items->pid, TRACER_EXTRA_TIME, check_owners, &check);
    FOR_EACH (owner, &wait->owners) {
        if (error || !check.may_be_stuck || id_list_has(tried, owner->pid))
            continue;
        *LIST_PUSH(&neighbours->arena, tried) = owner->pid;
        add_neighbour(neighbours, owner->pid);
    }
    error_free(error);
}

static void add_process_owners(struct neighbours *neighbours, const struct process *process)
{
    FOR_EACH (thread, &process->threads) {
        if (thread->wait)
            add_wait_owners(neighbours, thread->wait);
    }
}

void neighbours_read(struct neighbours *neighbours)
{
    const struct snapshot *snapshot = neighbours->wait_passes->snapshot;
    FOR_EACH (process, &snapshot->processes)
        *LIST_PUSH(&neighbours->arena, &neighbours->tried) = process->pid;
    FOR_EACH (failure, &snapshot->failures)
        *LIST_PUSH(&neighbours->arena, &neighbours->tried) = failure->pid;
    FOR_EACH (process, &snapshot->processes)
        add_process_owners(neighbours, process);
    /* The list grows during the loop, so the waits of the new neighbours are followed too. */
    for (size_t i = 0; i < neighbours->dumps.count; i++)
        add_process_owners(neighbours, &neighbours->dumps.items[i]->process);
}

void neighbours_close(struct neighbours *neighbours)
{
    FOR_EACH (dump, &neighbours->dumps)
        process_dump_close(*dump);
    arena_clear(&neighbours->arena);
    *neighbours = (struct neighbours){0};
}

static bool is_in_a_finding(const struct snapshot *snapshot, pid_t pid)
{
    FOR_EACH (finding, &snapshot->findings) {
        FOR_EACH (thread, &finding->threads) {
            if (thread->pid == pid)
                return true;
        }
    }
    return false;
}

void neighbours_diagnose(struct snapshot *snapshot)
{
    diagnose(snapshot);
    FOR_EACH (finding, &snapshot->findings) {
        if (finding->kind == FINDING_LOST_TASK || finding->kind == FINDING_NO_WAKER)
            return;
    }
    FOR_EACH (neighbour, &snapshot->neighbours) {
        if (is_in_a_finding(snapshot, neighbour->pid))
            return;
    }
    if (!snapshot->neighbours.count)
        return;
    size_t neighbours = snapshot->neighbours.count, findings = snapshot->findings.count;
    snapshot->neighbours.count = 0;
    diagnose(snapshot);
    if (snapshot->findings.count <= findings)
        return;
    snapshot->neighbours.count = neighbours;
    diagnose(snapshot);
}
