/* From what a lock records to the thread that it means. */
#include <string.h>
#include <uthash.h>

#include "wait_scan.h"

/* As deep as a C library goes to wait. */
#define LIBRARY_DEPTH 5

struct known_name {
    remote_addr address;
    struct name name;
    UT_hash_handle hh;
};

bool waiter_is_in(const struct waiter *waiter, const char *part)
{
    size_t depth = 0;
    const char *library = NULL;
    FOR_EACH (frame, &waiter->thread->frames) {
        if (frame->kind == FRAME_KERNEL)
            continue;
        library = library ?: frame->module;
        if (depth == LIBRARY_DEPTH || !text_equal(frame->module, library) || frame->guessed)
            break;
        if (frame->function && strstr(frame->function, part))
            return true;
        depth += !frame->inlined;
    }
    return false;
}

const struct waiter *owner_by_tid(struct look *look, pid_t tid)
{
    struct wait_scene *scene = look->scene;
    FOR_EACH (waiter, &scene->waiters) {
        pid_t *inner = &look->inner_tids[waiter - scene->waiters.items];
        *inner = *inner ?: lwp_inner_tid(scene->target, waiter->lwp.tid) ?: waiter->lwp.tid;
        if (*inner == tid)
            return waiter;
    }
    return NULL;
}

const struct waiter *owner_by_pointer(const struct look *look, remote_addr pointer)
{
    FOR_EACH (waiter, &look->scene->waiters) {
        if (pointer && waiter->lwp.thread_pointer == pointer)
            return waiter;
    }
    return NULL;
}

void owner_add_thread(const struct look *look, struct wait *wait, const struct waiter *owner)
{
    struct wait_scene *scene = look->scene;
    *LIST_PUSH(scene->arena, &wait->owners) = (struct party){
        scene->host, target_facts(scene->target)->pid, owner->thread->tid, owner->thread->name};
}

void owner_add_process(const struct look *look, struct wait *wait, pid_t pid)
{
    struct arena *arena = look->scene->arena;
    struct process process = {.cmdline = census_cmdline(pid, arena)};
    *LIST_PUSH(arena, &wait->owners) = (struct party){
        look->scene->host, pid, 0, process.cmdline.count ? process_command(&process, arena) : NULL};
}

static bool knows_all_threads(const struct look *look)
{
    SCOPED_ARENA(scratch);
    struct target *target = look->scene->target;
    tid_list now, known = {0};
    struct error *error = target_list_threads(target, &scratch, &now);
    bool all = !error && now.count == target_count_threads(target);
    error_free(error);
    FOR_EACH (waiter, &look->scene->waiters)
        *LIST_PUSH(&scratch, &known) = waiter->lwp.tid;
    FOR_EACH (tid, &now) {
        struct lwp other = {.tid = *tid};
        if (all && !ids_have(&known, *tid)) {
            /* A main thread that has exited stays listed. */
            lwp_read_state(target, &other);
            all = other.gone && *tid == target_facts(target)->pid;
        }
    }
    return all;
}

bool owners_are_all_known(struct look *look)
{
    look->all_known = look->counted ? look->all_known : knows_all_threads(look);
    look->counted = true;
    return look->all_known;
}

enum orphaning owner_loss(const struct look *look)
{
    return target_facts(look->scene->target)->forked ? ORPHANED_BY_FORK : ORPHANED_BY_EXIT;
}

struct name *name_slot(struct look *look, remote_addr address)
{
    struct known_name *known;
    HASH_FIND(hh, look->names, &address, sizeof(address), known);
    if (!known && clock_now() < look->naming_until) {
        known = arena_alloc(&look->scratch, sizeof(*known));
        known->address = address;
        HASH_ADD(hh, look->names, address, sizeof(address), known);
    }
    return known ? &known->name : NULL;
}

void names_forget(struct look *look)
{
    HASH_CLEAR(hh, look->names);
}
