/* From what a lock records to the thread that it means. */
#include <string.h>
#include <uthash.h>

#include "wait_scan.h"

/* As deep as a C library goes to wait. */
#define MAX_LIBC_WAIT_FRAMES 5

struct object_name_entry {
    remote_addr address;
    struct object_name name;
    UT_hash_handle hh;
};

bool waiter_is_in_function(const struct waiter *waiter, const char *substring)
{
    size_t depth = 0;
    const char *library = NULL;
    FOR_EACH (frame, &waiter->thread->frames) {
        if (frame->kind == FRAME_KERNEL)
            continue;
        library = library ?: frame->module;
        if (depth == MAX_LIBC_WAIT_FRAMES || !text_equal(frame->module, library) || frame->guessed)
            break;
        if (frame->function && strstr(frame->function, substring))
            return true;
        depth += !frame->inlined;
    }
    return false;
}

const struct waiter *owner_by_tid(struct wait_scan *scan, pid_t tid)
{
    struct wait_context *context = scan->context;
    FOR_EACH (waiter, &context->waiters) {
        pid_t *inner_tid = &scan->inner_tids[waiter - context->waiters.items];
        *inner_tid = *inner_tid ?: lwp_inner_tid(context->target, waiter->lwp.tid) ?: waiter->lwp.tid;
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
    *LIST_PUSH(context->arena, &wait->owners) = (struct thread_id){
        context->host, target_facts(context->target)->pid, owner->thread->tid, owner->thread->name};
}

void owner_add_process(const struct wait_scan *scan, struct wait *wait, pid_t pid)
{
    struct arena *arena = scan->context->arena;
    struct process process = {.cmdline = proc_cmdline(pid, arena)};
    *LIST_PUSH(arena, &wait->owners) =
        (struct thread_id){scan->context->host, pid, 0,
                           process.cmdline.count ? process_command(&process, arena) : NULL};
}

static bool knows_all_threads(const struct wait_scan *scan)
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
    scan->no_new_threads = scan->threads_checked ? scan->no_new_threads : knows_all_threads(scan);
    scan->threads_checked = true;
    return scan->no_new_threads;
}

enum orphaning owner_orphaning_cause(const struct wait_scan *scan)
{
    return target_facts(scan->context->target)->forked ? ORPHANED_BY_FORK : ORPHANED_BY_EXIT;
}

struct object_name *wait_scan_object_name(struct wait_scan *scan, remote_addr address)
{
    struct object_name_entry *known;
    HASH_FIND(hh, scan->object_names, &address, sizeof(address), known);
    if (!known && clock_now() < scan->naming_deadline) {
        known = arena_alloc(&scan->scratch, sizeof(*known));
        known->address = address;
        HASH_ADD(hh, scan->object_names, address, sizeof(address), known);
    }
    return known ? &known->name : NULL;
}

void names_forget(struct wait_scan *scan)
{
    HASH_CLEAR(hh, scan->object_names);
}
