/* Recognises a wait for lwpstack itself. A job's watchdog often runs lwpstack on that job, and then
 * waits for it to write or to exit. That wait is no part of the job's trouble. */
#include <unistd.h>

#include "wait_scan.h"

/* The tracer, lwpstack, and whatever started that for the job, such as a shell or sudo. */
#define MAX_CHAIN 8

/* Returns this process and its ancestors below the target, or nothing if the target is not one. */
static id_list list_chain(struct wait_scan *scan)
{
    id_list chain = {0};
    struct proc_info process = {.ppid = getpid()};
    while (process.ppid != scan->context->process.pid) {
        *LIST_PUSH(&scan->scratch, &chain) = process.ppid;
        if (chain.count > MAX_CHAIN || !proc_read_info(process.ppid, &process))
            return (id_list){0};
    }
    return chain;
}

void own_process_note_wait(struct wait_scan *scan, struct wait *wait)
{
    if (!wait->owners.count || wait->owners.items->tid || wait->owners.items->task)
        return;
    if (!scan->has_own_chain)
        scan->own_chain = list_chain(scan);
    scan->has_own_chain = true;
    FOR_EACH (owner, &wait->owners) {
        if (!id_list_has(&scan->own_chain, owner->pid))
            return;
    }
    wait->role = ROLE_LWPSTACK;
    wait->owners = (thread_id_list){0};
    wait->inferred = false;
}
