/* Searches the host for the ranks that belong on it and that a snapshot lacks, so that a rank which
 * is not running can be told from one which was not selected. Only /proc is read. */

#include "lwpstack/diagnose.h"
#include "lwpstack/dump.h"
#include "lwpstack/present.h"

#define SEARCH_TIMEOUT SECOND

struct rank_search {
    const struct snapshot *snapshot;
    const struct process *rank;
    bool set_late; /* /proc does not show the rank of some process of the job */
    struct world result;
    struct arena *arena;
};

static bool is_same_job(const struct world *a, const struct world *b)
{
    return a->job == b->job && a->size == b->size;
}

static bool is_in_snapshot(const struct snapshot *snapshot, pid_t pid)
{
    FOR_EACH (process, &snapshot->processes) {
        if (process->pid == pid)
            return true;
    }
    return false;
}

static bool have_same_link(pid_t a, pid_t b, const char *name, struct arena *arena)
{
    return text_equal(procfs_read_link(arena, a, name), procfs_read_link(arena, b, name));
}

static uint64_t user_of(pid_t pid, struct arena *arena)
{
    return procfs_number(procfs_read(arena, pid, "status", NULL) ?: "", "Uid", 0, 10);
}

/* Returns false if the process may be a rank of the job, though nothing shows which. */
static bool identify(struct rank_search *search, pid_t pid, uint64_t user)
{
    SCOPED_ARENA(scratch);
    const struct process *rank = search->rank;
    struct procfs_stat stat;
    if (!procfs_parse_stat(procfs_read(&scratch, pid, "stat", NULL) ?: "", &stat) ||
        stat.flags & PROCFS_KERNEL_THREAD || user_of(pid, &scratch) != user)
        return true;
    if (stat.state == 'Z' &&
        !proc_is_alive(&(struct proc_info){.pid = pid, .start_time = stat.start_time})) {
        search->result.has_dead_sibling |= stat.ppid == rank->ppid;
        return true;
    }
    size_t size = 0;
    const char *text = procfs_read(&scratch, pid, "environ", &size);
    if (!text)
        return stat.ppid != rank->ppid;
    if (!have_same_link(pid, rank->pid, "ns/net", &scratch))
        return true;
    text_list environment = procfs_split(text, size, &scratch);
    struct membership found = membership_from_environment(&environment);
    if (!found.has_rank || !is_same_job(&found.world, &rank->world)) {
        bool may_hide_rank = search->set_late || stat.ppid == rank->ppid;
        return !may_hide_rank || !have_same_link(pid, rank->pid, "exe", &scratch);
    }
    /* A forked process has its parent's variables, and can outlive that parent. */
    if (stat.flags & PROCFS_FORKED_NO_EXEC)
        return !search->set_late;
    FOR_EACH (known, &search->result.undumped) {
        if (known->rank == found.rank)
            return true;
    }
    *LIST_PUSH(search->arena, &search->result.undumped) = (struct undumped_rank){found.rank, pid};
    return true;
}

static struct error *search_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    SCOPED_ARENA(scratch);
    struct rank_search *search = context;
    uint64_t user = user_of(search->rank->pid, &scratch);
    proc_dirent_list processes = proc_list(&scratch);
    bool identified = true;
    FOR_EACH (process, &processes) {
        if (!is_in_snapshot(search->snapshot, process->pid))
            identified &= identify(search, process->pid, user);
    }
    search->result.searched = identified;
    return NULL;
}

static bool awaits_ranks(const struct process *process)
{
    FOR_EACH (thread, &process->threads) {
        struct known_call call = known_call_of(process, thread);
        if (known_call_awaits_ranks(&call) || call.kind == CALL_GPU)
            return true;
    }
    return false;
}

static bool is_local_peer(const struct process *process, const struct process *rank)
{
    return process->has_rank && is_same_job(&process->world, &rank->world) &&
           process->world.first_local == rank->world.first_local;
}

/* Searches for the local peers of `rank`, if the job needs them. They all get the result. */
static void search_for_peers(struct snapshot *snapshot, const struct process *rank)
{
    SCOPED_ARENA(scratch);
    struct rank_search search = {.snapshot = snapshot, .rank = rank, .arena = &snapshot->arena};
    number_list present = {0};
    bool any_waits = false;
    FOR_EACH (process, &snapshot->processes) {
        if (!is_local_peer(process, rank))
            continue;
        if (process < rank)
            return;
        *LIST_PUSH(&scratch, &present) = process->rank;
        search.set_late |= process->world.set_late;
        any_waits = any_waits || awaits_ranks(process);
    }
    numbers_sort_unique(&present);
    if (!any_waits || present.count >= (size_t)rank->world.local_count)
        return;
    error_free(tracer_run(rank->pid, SEARCH_TIMEOUT, search_work, &search));
    FOR_EACH (process, &snapshot->processes) {
        if (!is_local_peer(process, rank))
            continue;
        process->world.searched = search.result.searched;
        process->world.has_dead_sibling = search.result.has_dead_sibling;
        process->world.undumped = search.result.undumped;
    }
}

void rank_search_run(struct snapshot *snapshot)
{
    bool any_local = false;
    FOR_EACH (process, &snapshot->processes)
        any_local |= process->has_rank && process->world.local_count > 1;
    if (any_local)
        diagnose_roles(snapshot);
    FOR_EACH (process, &snapshot->processes) {
        if (process->has_rank && process->world.local_count > 1)
            search_for_peers(snapshot, process);
    }
}
