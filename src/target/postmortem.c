/* A target that will never run again. Its threads are read once, and all questions about them are
 * answered from that. */
#include <stdlib.h>

#include "core.h"
#include "target.h"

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
        if (lwp->stop_state == LWP_STOPPED) {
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

struct error *target_open_core(const struct postmortem_source *postmortem, struct target **opened)
{
    return core_open(postmortem, *opened = target_new());
}

struct error *target_freeze(struct target *target, const lwp_list *threads,
                            const struct fatal_signal *fatal_signal)
{
    FOR_EACH (lwp, threads)
        *LIST_PUSH(&target->arena, &target->still_threads) = *lwp;
    still_finish(target);
    target->facts.fatal_signal = *fatal_signal;
    return target->facts.still ? NULL : target_error_exited(target->facts.pid);
}
