/* Waits that another process ends. */
#include "look.h"

/* A wait that more could end is in no cycle worth the name. */
#define MAX_OWNERS 256

static void add_owners(struct look *look, struct wait *wait, const tid_list *pids)
{
    for (size_t i = 0; pids->count <= MAX_OWNERS && i < pids->count; i++)
        owner_add_process(look, wait, pids->items[i]);
}

static bool is_on_pipe(const struct waiter *waiter)
{
    const struct wait *wait = waiter->wait;
    return wait && (wait->kind == WAIT_READ || wait->kind == WAIT_WRITE) && wait->object &&
           text_starts_with(wait->object, "pipe:[");
}

/* A process that has both ends open mostly forgot to close one, so it is not its own peer. */
static void find_pipe_peers(struct look *look)
{
    text_list pipes = {0};
    FOR_EACH (waiter, &look->scene->waiters) {
        if (is_on_pipe(waiter))
            *LIST_PUSH(&look->scratch, &pipes) = waiter->wait->object;
    }
    if (!pipes.count)
        return;
    holding_list holdings = census_find_holders(&pipes, &look->scratch);
    FOR_EACH (waiter, &look->scene->waiters) {
        tid_list peers = {0};
        if (!is_on_pipe(waiter))
            continue;
        FOR_EACH (holding, &holdings) {
            if (holding->name == waiter->wait->object &&
                (waiter->wait->kind == WAIT_READ ? holding->writes : holding->reads) &&
                holding->pid != target_facts(look->scene->target)->pid &&
                !ids_have(&peers, holding->pid))
                *LIST_PUSH(&look->scratch, &peers) = holding->pid;
        }
        add_owners(look, waiter->wait, &peers);
    }
}

static tid_list find_children(struct look *look, pid_t wanted)
{
    const struct target_facts *facts = target_facts(look->scene->target);
    tid_list children = {0};
    if (wanted && !facts->inner_pid) {
        *LIST_PUSH(&look->scratch, &children) = wanted;
        return children;
    }
    census_entries all = census_read_all(&look->scratch);
    FOR_EACH (process, &all) {
        if (process->ppid == facts->pid && (!wanted || census_inner_pid(process->pid) == wanted))
            *LIST_PUSH(&look->scratch, &children) = process->pid;
    }
    return children;
}

void peers_find(struct look *look)
{
    find_pipe_peers(look);
    FOR_EACH (waiter, &look->scene->waiters) {
        tid_list pids = {0};
        if (waiter->steady && waiter->wait && waiter->wait->kind == WAIT_CHILD)
            pids = find_children(look, call_awaited_child(waiter));
        if (waiter->steady && waiter->wait && waiter->wait->kind == WAIT_FILE_LOCK)
            pids = target_find_lock_holders(look->scene->target, (int)waiter->lwp.arguments[0],
                                            call_is_flock(waiter), &look->scratch);
        add_owners(look, waiter->wait, &pids);
    }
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
