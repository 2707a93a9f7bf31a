/* Finds the owners of waits that another process ends: on pipes, a socket, a child or a file
 * lock. */
#include <inttypes.h>

#include "wait_scan.h"

/* A wait that more processes than this could end is treated as having no owner. */
#define MAX_OWNERS 256

static void add_once(struct wait_scan *scan, id_list *pids, pid_t pid)
{
    if (!id_list_has(pids, pid))
        *LIST_PUSH(&scan->scratch, pids) = pid;
}

/* Returns the processes that have the other end of the pipe open. The waiting process counts only
 * if it is the last, since one that has both ends has usually just forgotten to close one. But if
 * its own other end is non-blocking, this is a self-pipe that a signal handler writes to, and the
 * wait has no owner. */
static id_list find_other_pipe_ends(struct wait_scan *scan, const char *pipe, bool writes)
{
    struct target *target = scan->context->target;
    open_fd_list open_fds =
        host_cache_find_open_fds(scan->context->host_cache, pipe, &scan->scratch);
    id_list pids = {0};
    bool has_both_ends = false;
    FOR_EACH (open_fd, &open_fds) {
        bool same_process = open_fd->pid == target_facts(target)->pid;
        if (!(writes ? open_fd->reads : open_fd->writes))
            continue;
        if (same_process && open_fd_is_nonblocking(open_fd))
            return (id_list){0};
        has_both_ends |= same_process;
        if (!same_process)
            add_once(scan, &pids, open_fd->pid);
    }
    if (!pids.count && has_both_ends && (writes || !scan->handles_signals))
        add_once(scan, &pids, target_facts(target)->pid);
    return pids;
}

static id_list find_socket_peers(struct wait_scan *scan, const char *name)
{
    struct wait_context *context = scan->context;
    const struct host_socket *socket =
        host_cache_find_socket(context->host_cache, target_live_tid(context->target), name);
    id_list pids = {0};
    if (!socket || !socket->peer_inode)
        return pids;
    const char *peer = arena_printf(&scan->scratch, "socket:[%" PRIu64 "]", socket->peer_inode);
    open_fd_list open_fds = host_cache_find_open_fds(context->host_cache, peer, &scan->scratch);
    FOR_EACH (open_fd, &open_fds)
        add_once(scan, &pids, open_fd->pid);
    return pids;
}

/* `awaited_pid` is in the process's own PID namespace, or 0 for any child. The PIDs that are
 * returned are in ours. */
static id_list find_children(struct wait_scan *scan, pid_t awaited_pid)
{
    const struct target_facts *facts = target_facts(scan->context->target);
    id_list children = {0};
    if (awaited_pid && !facts->has_inner_ids) {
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

/* Threads that wait for the same thing share one search. */
static struct owner_search *find_or_add_search(struct wait_scan *scan, struct owner_search key)
{
    FOR_EACH (known, &scan->owner_searches) {
        if (known->kind == key.kind && known->child == key.child &&
            known->is_flock == key.is_flock && known->lock_fd == key.lock_fd &&
            text_equal(known->object, key.object))
            return known;
    }
    struct owner_search *search = LIST_PUSH(&scan->scratch, &scan->owner_searches);
    *search = key;
    return search;
}

static id_list find_owner_pids(struct wait_scan *scan, const struct owner_search *search)
{
    struct wait_context *context = scan->context;
    if (search->kind == WAIT_CHILD)
        return find_children(scan, search->child);
    if (search->kind == WAIT_FILE_LOCK)
        return host_cache_find_lock_holders(context->host_cache, target_facts(context->target)->pid,
                                            target_live_tid(context->target), search->lock_fd,
                                            search->is_flock, &scan->scratch);
    if (text_starts_with(search->object, "socket:["))
        return find_socket_peers(scan, search->object);
    return find_other_pipe_ends(scan, search->object, search->kind == WAIT_WRITE);
}

static thread_id_list search_owners(struct wait_scan *scan, struct owner_search key)
{
    struct owner_search *search = find_or_add_search(scan, key);
    if (!search->searched) {
        struct wait found = {0};
        id_list pids = find_owner_pids(scan, search);
        for (size_t i = 0; pids.count <= MAX_OWNERS && i < pids.count; i++)
            owner_add_process(scan, &found, pids.items[i]);
        search->owners = found.owners;
        search->searched = true;
    }
    return search->owners;
}

static bool has_owner(const thread_id_list *owners, pid_t pid)
{
    FOR_EACH (owner, owners) {
        if (owner->pid == pid)
            return true;
    }
    return false;
}

/* A wait on several descriptors has owners only if all are pipes, and each has some. */
static thread_id_list find_descriptor_owners(struct wait_scan *scan, const awaited_fd_list *fds)
{
    thread_id_list all = {0};
    text_list names = {0};
    FOR_EACH (awaited, fds) {
        const char *name = target_fd_name(scan->context->target, awaited->fd, &scan->scratch) ?: "";
        if (!text_starts_with(name, "pipe:[") &&
            (fds->count > 1 || !text_starts_with(name, "socket:[")))
            return all;
        *LIST_PUSH(&scan->scratch, &names) = name;
    }
    for (size_t i = 0; i < names.count; i++) {
        struct owner_search key = {.kind = fds->items[i].writes ? WAIT_WRITE : WAIT_READ,
                                   .object = names.items[i]};
        thread_id_list owners = search_owners(scan, key);
        if (!owners.count)
            return owners;
        FOR_EACH (owner, &owners) {
            if (!has_owner(&all, owner->pid))
                *LIST_PUSH(scan->context->arena, &all) = *owner;
        }
    }
    return all;
}

thread_id_list process_wait_descriptor_owners(struct wait_scan *scan, struct awaited_fd fd)
{
    return find_descriptor_owners(scan, &(awaited_fd_list){&fd, 1, 1});
}

void process_wait_find_owners(struct wait_scan *scan, const struct waiter *waiter,
                              struct wait *wait)
{
    struct wait_context *context = scan->context;
    if (!waiter->still_blocked || !target_has_procfs(context->target) || wait->owners.count)
        return;
    struct owner_search key = {.kind = wait->kind, .object = wait->object};
    if (wait->kind == WAIT_CHILD) {
        key.child = syscall_awaited_child(waiter);
        wait->owners = search_owners(scan, key);
        /* A child that runs as another user could end the wait too. */
        wait->inferred |= wait->owners.count && !key.child && proc_hides_processes();
    } else if (wait->kind == WAIT_FILE_LOCK) {
        key.is_flock = syscall_is_flock(waiter);
        key.lock_fd = (int)waiter->lwp.arguments[0];
        wait->owners = search_owners(scan, key);
    } else {
        awaited_fd_list fds = syscall_awaited_fds(scan, waiter, wait);
        wait->owners = find_descriptor_owners(scan, &fds);
        /* A process whose descriptors we may not read could have the other end too. */
        wait->inferred |=
            wait->owners.count && !wait->socket && host_cache_is_partial(context->host_cache);
    }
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
