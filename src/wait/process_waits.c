/* Waits that another process ends. */
#include "wait_scan.h"

/* A wait that more could end is in no cycle worth the name. */
#define MAX_OWNERS 256

/* A process that has both ends open mostly forgot to close one, so it is not its own peer. If that
 * end does not block, it is for a signal handler to write to. */
static tid_list find_pipe_peers(struct look *look, const struct wait *wait)
{
    holding_list holdings = atlas_find_holders(look->scene->atlas, wait->object, &look->scratch);
    tid_list peers = {0};
    FOR_EACH (holding, &holdings) {
        bool own = holding->pid == target_facts(look->scene->target)->pid;
        if (!(wait->kind == WAIT_READ ? holding->writes : holding->reads))
            continue;
        if (own && holding_is_nonblocking(holding))
            return (tid_list){0};
        if (!own && (!peers.count || peers.items[peers.count - 1] != holding->pid))
            *LIST_PUSH(&look->scratch, &peers) = holding->pid;
    }
    return peers;
}

static tid_list find_children(struct look *look, pid_t wanted)
{
    const struct target_facts *facts = target_facts(look->scene->target);
    tid_list children = {0};
    if (wanted && !facts->inner_pid) {
        *LIST_PUSH(&look->scratch, &children) = wanted;
        return children;
    }
    FOR_EACH (process, atlas_processes(look->scene->atlas)) {
        if (process->ppid == facts->pid && (!wanted || census_inner_pid(process->pid) == wanted))
            *LIST_PUSH(&look->scratch, &children) = process->pid;
    }
    return children;
}

static bool is_on_pipe(const struct wait *wait)
{
    return (wait->kind == WAIT_READ || wait->kind == WAIT_WRITE) && wait->object &&
           text_starts_with(wait->object, "pipe:[");
}

/* Threads that wait for the same thing share one search. */
static struct peers *search_of(struct look *look, const struct wait *wait, int detail)
{
    FOR_EACH (known, &look->peers) {
        if (known->kind == wait->kind && known->detail == detail &&
            text_equal(known->object, wait->object))
            return known;
    }
    struct peers *peers = LIST_PUSH(&look->scratch, &look->peers);
    *peers = (struct peers){.kind = wait->kind, .detail = detail, .object = wait->object};
    return peers;
}

void peers_describe(struct look *look, const struct waiter *waiter, struct wait *wait)
{
    struct wait_scene *scene = look->scene;
    if (!waiter->steady || target_facts(scene->target)->core ||
        (wait->kind != WAIT_CHILD && wait->kind != WAIT_FILE_LOCK && !is_on_pipe(wait)))
        return;
    struct peers *peers = search_of(
        look, wait, wait->kind == WAIT_CHILD ? call_awaited_child(waiter) : call_is_flock(waiter));
    if (!peers->searched) {
        tid_list pids = wait->kind == WAIT_CHILD ? find_children(look, peers->detail)
                        : is_on_pipe(wait)
                            ? find_pipe_peers(look, wait)
                            : atlas_find_lock_holders(
                                  scene->atlas, target_facts(scene->target)->pid,
                                  target_live_tid(scene->target), (int)waiter->lwp.arguments[0],
                                  peers->detail, &look->scratch);
        for (size_t i = 0; pids.count <= MAX_OWNERS && i < pids.count; i++)
            owner_add_process(look, wait, pids.items[i]);
        peers->owners = wait->owners;
        peers->searched = true;
    }
    wait->owners = peers->owners;
    /* A process that is hidden from us may have the other end too. */
    wait->inferred = is_on_pipe(wait) && wait->owners.count && atlas_is_partial(scene->atlas);
}

bool waits_may_be_stuck(pid_t pid)
{
    SCOPED_ARENA(scratch);
    struct target *target;
    tid_list tids = {0};
    struct error *error = target_open(pid, &target) ?: target_list_threads(target, &scratch, &tids);
    bool stuck = !error;
    for (size_t i = 0; stuck && i < tids.count; i++) {
        struct lwp lwp = {.tid = tids.items[i]};
        lwp_read_sleep(target, &lwp);
        stuck = lwp.gone || (lwp.asleep && call_can_deadlock(lwp.syscall));
    }
    error_free(error);
    target_close(target);
    return stuck;
}
