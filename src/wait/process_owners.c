/* Finds the owners of waits that another process ends: on a pipe, a child or a file lock. */
#include "wait_scan.h"

/* A wait that more processes than this could end is treated as having no owner. */
#define MAX_OWNERS 256

/* Returns the processes that have the other end of the pipe open. The waiting process is left out,
 * since one that has both ends has usually just forgotten to close one. But if its own other end is
 * non-blocking, this is a self-pipe that a signal handler writes to, and the wait has no owner. */
static id_list find_other_pipe_ends(struct wait_scan *scan, const struct wait *wait)
{
    open_fd_list open_fds =
        host_cache_find_open_fds(scan->context->host_cache, wait->object, &scan->scratch);
    id_list pids = {0};
    FOR_EACH (open_fd, &open_fds) {
        bool same_process = open_fd->pid == target_facts(scan->context->target)->pid;
        bool is_other_end = wait->kind == WAIT_READ ? open_fd->writes : open_fd->reads;
        if (!is_other_end)
            continue;
        if (same_process && open_fd_is_nonblocking(open_fd))
            return (id_list){0};
        if (!same_process && (!pids.count || pids.items[pids.count - 1] != open_fd->pid))
            *LIST_PUSH(&scan->scratch, &pids) = open_fd->pid;
    }
    return pids;
}

/* `awaited_pid` is in the process's own PID namespace, or 0 for any child. The PIDs that are
 * returned are in ours. */
static id_list find_children(struct wait_scan *scan, pid_t awaited_pid)
{
    const struct target_facts *facts = target_facts(scan->context->target);
    id_list children = {0};
    if (awaited_pid && !facts->inner_pid) {
        *LIST_PUSH(&scan->scratch, &children) = awaited_pid;
        return children;
    }
    FOR_EACH (process, host_cache_processes(scan->context->host_cache)) {
        if (process->ppid == facts->pid &&
            (!awaited_pid || proc_inner_pid(process->pid) == awaited_pid))
            *LIST_PUSH(&scan->scratch, &children) = process->pid;
    }
    return children;
}

static bool is_on_pipe(const struct wait *wait)
{
    return (wait->kind == WAIT_READ || wait->kind == WAIT_WRITE) && wait->object &&
           text_starts_with(wait->object, "pipe:[");
}

/* Threads that wait for the same thing share one search. */
static struct owner_search *find_or_add_search(struct wait_scan *scan, struct owner_search key)
{
    FOR_EACH (known, &scan->owner_searches) {
        if (known->kind == key.kind && known->child == key.child &&
            known->is_flock == key.is_flock && text_equal(known->object, key.object))
            return known;
    }
    struct owner_search *search = LIST_PUSH(&scan->scratch, &scan->owner_searches);
    *search = key;
    return search;
}

static id_list find_owner_pids(struct wait_scan *scan, const struct waiter *waiter,
                               const struct wait *wait, const struct owner_search *search)
{
    struct wait_context *context = scan->context;
    if (wait->kind == WAIT_CHILD)
        return find_children(scan, search->child);
    if (is_on_pipe(wait))
        return find_other_pipe_ends(scan, wait);
    int fd = (int)waiter->lwp.arguments[0];
    return host_cache_find_lock_holders(context->host_cache, target_facts(context->target)->pid,
                                        target_live_tid(context->target), fd, search->is_flock,
                                        &scan->scratch);
}

void process_wait_find_owners(struct wait_scan *scan, const struct waiter *waiter,
                              struct wait *wait)
{
    struct wait_context *context = scan->context;
    if (!waiter->still_blocked || !target_has_procfs(context->target) ||
        (wait->kind != WAIT_CHILD && wait->kind != WAIT_FILE_LOCK && !is_on_pipe(wait)))
        return;
    struct owner_search key = {.kind = wait->kind, .object = wait->object};
    if (wait->kind == WAIT_CHILD)
        key.child = syscall_awaited_child(waiter);
    else
        key.is_flock = syscall_is_flock(waiter);
    struct owner_search *search = find_or_add_search(scan, key);
    if (!search->searched) {
        id_list pids = find_owner_pids(scan, waiter, wait, search);
        for (size_t i = 0; pids.count <= MAX_OWNERS && i < pids.count; i++)
            owner_add_process(scan, wait, pids.items[i]);
        search->owners = wait->owners;
        search->searched = true;
    }
    wait->owners = search->owners;
    /* A process whose descriptors we may not read could have the other end too. */
    wait->inferred =
        is_on_pipe(wait) && wait->owners.count && host_cache_is_partial(context->host_cache);
}

bool waits_may_be_stuck(pid_t pid)
{
    SCOPED_ARENA(scratch);
    struct target *target;
    id_list tids = {0};
    struct error *error = target_open(pid, &target) ?: target_list_threads(target, &scratch, &tids);
    bool stuck = !error;
    for (size_t i = 0; stuck && i < tids.count; i++) {
        struct lwp lwp = {.tid = tids.items[i]};
        lwp_read_sleep(target, &lwp);
        stuck = lwp.gone || (lwp.asleep && syscall_can_deadlock(lwp.syscall));
    }
    error_free(error);
    target_close(target);
    return stuck;
}
