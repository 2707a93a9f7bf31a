/* A target that will never run again. Its threads are read once, and all questions about them are
 * answered from that. */
#include <stdlib.h>

#include "core.h"
#include "process.h"

#define STOP_PATIENCE SECOND
#define STUCK_GRACE (50 * MILLISECOND)

static int compare_threads(const void *a, const void *b)
{
    return compare_u64((uint64_t)((const struct lwp *)a)->tid,
                       (uint64_t)((const struct lwp *)b)->tid);
}

const struct lwp *still_thread(const struct target *target, pid_t tid)
{
    if (!target->facts.still)
        return NULL;
    struct lwp key = {.tid = tid};
    return bsearch(&key, target->still_threads.items, target->still_threads.count, sizeof(key),
                   compare_threads);
}

void still_finish(struct target *target)
{
    size_t kept = 0;
    LIST_SORT(&target->still_threads, compare_threads);
    FOR_EACH (lwp, &target->still_threads) {
        if (lwp->hold == LWP_STOPPED) {
            lwp->asleep = lwp->stopped_asleep;
            lwp->state = lwp->asleep ? 'S' : 'R';
            lwp->syscall = lwp->asleep ? lwp->syscall : -1;
        }
        if (!kept || target->still_threads.items[kept - 1].tid != lwp->tid)
            target->still_threads.items[kept++] = *lwp;
    }
    target->still_threads.count = kept;
    target->facts.still = kept;
}

static struct error *collect_threads(struct tracer *tracer, struct target *target)
{
    tid_list tids;
    TRY(target_list_threads(target, &target->arena, &tids));
    int64_t start = clock_now();
    FOR_EACH (tid, &tids) {
        struct lwp lwp = {.tid = *tid};
        lwp_read_state(target, &lwp);
        if (!lwp.gone)
            TRY(hold_request(tracer, target, &lwp));
        if (!lwp.gone)
            hold_await(target, &lwp, start + STOP_PATIENCE, start + STUCK_GRACE);
        if (!lwp.gone && lwp.hold != LWP_STOPPED)
            lwp_watch_sleep(target, &lwp);
        /* The watcher has given up, and so the process is dying. */
        if (lwp.seized)
            return target_error_exited(target->facts.pid);
        if (!lwp.gone)
            *LIST_PUSH(&target->arena, &target->still_threads) = lwp;
    }
    return NULL;
}

struct error *target_open_remains(struct tracer *tracer, const struct remains *remains,
                                  struct target **opened)
{
    if (remains->core)
        return core_open(remains, *opened = target_new());
    TRY(target_open(remains->fatality.pid, opened));
    struct target *target = *opened;
    TRY(collect_threads(tracer, target));
    /* The watcher holds them anyway. */
    hold_finish(target);
    TRY(target_refresh_mappings(target));
    still_finish(target);
    target->facts.fatality = remains->fatality;
    return target->facts.still ? NULL : target_error_exited(target->facts.pid);
}
