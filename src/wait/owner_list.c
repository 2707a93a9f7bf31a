/* Finds the thread that a lock's recorded TID or thread pointer stands for, and adds threads and
 * processes to a wait's owners. */
#include "wait_scan.h"

#define UNKNOWN_TID (-1)

/* The TID by which the process's own locks know the thread. */
static pid_t recorded_tid(struct target *target, pid_t tid)
{
    if (!target_facts(target)->has_inner_ids)
        return tid;
    return lwp_inner_tid(target, tid) ?: UNKNOWN_TID;
}

bool owners_know_all_tids(struct wait_scan *scan)
{
    return !owner_by_tid(scan, UNKNOWN_TID);
}

const struct waiter *owner_by_tid(struct wait_scan *scan, pid_t tid)
{
    struct wait_context *context = scan->context;
    FOR_EACH (waiter, &context->waiters) {
        pid_t *inner_tid = &scan->inner_tids[waiter - context->waiters.items];
        if (!*inner_tid)
            *inner_tid = recorded_tid(context->target, waiter->lwp.tid);
        if (*inner_tid == tid)
            return waiter;
    }
    return NULL;
}

const struct waiter *owner_by_thread_pointer(const struct wait_scan *scan,
                                             remote_addr thread_pointer)
{
    FOR_EACH (waiter, &scan->context->waiters) {
        if (thread_pointer && waiter->lwp.thread_pointer == thread_pointer)
            return waiter;
    }
    return NULL;
}

void owner_add_thread(const struct wait_scan *scan, struct wait *wait, const struct waiter *owner)
{
    struct wait_context *context = scan->context;
    *LIST_PUSH(context->arena, &wait->owners) = thread_id_of(&context->process, owner->thread);
}

void owner_add_process(const struct wait_scan *scan, struct wait *wait, pid_t pid)
{
    struct arena *arena = scan->context->arena;
    struct process process = {.cmdline = proc_cmdline(pid, arena)};
    const char *command = process.cmdline.count ? process_command(&process, arena) : NULL;
    *LIST_PUSH(arena, &wait->owners) =
        (struct thread_id){.host = scan->context->process.host, .pid = pid, .name = command};
}

void owner_add_child(struct wait_scan *scan, struct wait *wait, pid_t inner_pid)
{
    const struct target_facts *facts = target_facts(scan->context->target);
    if (inner_pid <= 0 || !target_has_procfs(scan->context->target))
        return;
    if (!facts->has_inner_ids) {
        owner_add_process(scan, wait, inner_pid);
        return;
    }
    /* A fork server's children are the process's grandchildren. */
    const char *own_namespace = procfs_read_link(&scan->scratch, facts->pid, "ns/pid");
    FOR_EACH (process, host_cache_processes(scan->context->host_cache)) {
        struct proc_info parent;
        bool descends = process->ppid == facts->pid ||
                        (proc_read_info(process->ppid, &parent) && parent.ppid == facts->pid);
        if (descends && proc_inner_pid(process->pid) == inner_pid &&
            text_equal(procfs_read_link(&scan->scratch, process->pid, "ns/pid"), own_namespace))
            owner_add_process(scan, wait, process->pid);
    }
}

void owner_add_recorded(struct wait_scan *scan, remote_addr thread_pointer, struct wait *wait)
{
    const struct waiter *owner = owner_by_thread_pointer(scan, thread_pointer);
    bool all_have_pointers = true;
    FOR_EACH (waiter, &scan->context->waiters)
        all_have_pointers &= waiter->lwp.thread_pointer != 0;
    if (owner)
        owner_add_thread(scan, wait, owner);
    else if (thread_pointer && all_have_pointers && owners_no_new_threads(scan))
        wait->orphaned = owner_orphan_cause(scan);
}

bool owners_knows_all_threads(const struct wait_scan *scan)
{
    SCOPED_ARENA(scratch);
    struct target *target = scan->context->target;
    id_list current, known = {0};
    struct error *error = target_list_threads(target, &scratch, &current);
    bool all_known = !error && current.count == target_count_threads(target);
    error_free(error);
    FOR_EACH (waiter, &scan->context->waiters)
        *LIST_PUSH(&scratch, &known) = waiter->lwp.tid;
    FOR_EACH (tid, &current) {
        struct lwp other = {.tid = *tid};
        if (all_known && !id_list_has(&known, *tid)) {
            /* A main thread that has exited stays listed. */
            lwp_read_state(target, &other);
            all_known = other.gone && *tid == target_facts(target)->pid;
        }
    }
    return all_known;
}

bool owners_no_new_threads(struct wait_scan *scan)
{
    if (!scan->threads_checked)
        scan->no_new_threads = owners_knows_all_threads(scan);
    scan->threads_checked = true;
    return scan->no_new_threads;
}

enum orphan_cause owner_orphan_cause(const struct wait_scan *scan)
{
    return target_facts(scan->context->target)->forked ? ORPHANED_BY_FORK : ORPHANED_BY_EXIT;
}
