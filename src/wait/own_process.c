/* Recognises a wait for lwpstack itself. A job's watchdog often runs lwpstack on that job, and then
 * waits for it to write or to exit. That wait is no part of the job's trouble. */
#include <unistd.h>

#include "wait_scan.h"

/* The tracer, lwpstack, and the programs through which the job has started that. */
#define MAX_CHAIN 8
#define OWN_PROCESSES 2

/* Whether the process does nothing but run its one child. A worker of the job that runs lwpstack
 * has work of its own, and a wait for that can be part of a deadlock. */
static bool is_wrapper(pid_t pid, struct arena *arena)
{
    static const char *const names[] = {"sh\n",  "ash\n",  "bash\n",   "dash\n",
                                        "zsh\n", "sudo\n", "timeout\n"};
    return text_starts_with_any(procfs_read(arena, pid, "comm", NULL), names, COUNT_OF(names)) &&
           proc_children(pid, arena).count <= 1;
}

/* Returns this tracer and its ancestors below the target. The list is empty unless the target has
 * started lwpstack, directly or through wrappers. */
static id_list list_chain(struct wait_scan *scan)
{
    id_list chain = {0};
    struct proc_info process = {.ppid = getpid()};
    while (process.ppid != scan->context->process.pid) {
        pid_t pid = *LIST_PUSH(&scan->scratch, &chain) = process.ppid;
        if (chain.count > MAX_CHAIN || !proc_read_info(pid, &process) ||
            (chain.count > OWN_PROCESSES && !is_wrapper(pid, &scan->scratch)))
            return (id_list){0};
    }
    return chain;
}

bool own_process_is_sole_owner(struct wait_scan *scan, const thread_id_list *owners)
{
    if (!owners->count || owners->items->tid || owners->items->task)
        return false;
    if (!scan->has_own_chain)
        scan->own_chain = list_chain(scan);
    scan->has_own_chain = true;
    FOR_EACH (owner, owners) {
        if (!id_list_has(&scan->own_chain, owner->pid))
            return false;
    }
    return true;
}

void own_process_note_wait(struct wait_scan *scan, struct wait *wait)
{
    if (!own_process_is_sole_owner(scan, &wait->owners))
        return;
    wait->role = ROLE_LWPSTACK;
    wait->owners = (thread_id_list){0};
    wait->inferred = false;
}
