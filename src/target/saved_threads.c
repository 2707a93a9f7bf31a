/* The threads of a target that will never run again. Their registers are saved once, from a core's
 * notes or from the watcher, and every question about a thread is answered from that list. */
#include <stdlib.h>
#include <string.h>

#include "backend.h"

static int compare_threads(const void *a, const void *b)
{
    return compare_u64((uint64_t)((const struct lwp *)a)->tid,
                       (uint64_t)((const struct lwp *)b)->tid);
}

const struct lwp *target_saved_thread(const struct target *target, pid_t tid)
{
    if (!target->saved_threads.count)
        return NULL;
    struct lwp key = {.tid = tid};
    return bsearch(&key, target->saved_threads.items, target->saved_threads.count, sizeof(key),
                   compare_threads);
}

void saved_threads_finish(struct target *target)
{
    size_t kept = 0;
    LIST_SORT(&target->saved_threads, compare_threads);
    FOR_EACH (lwp, &target->saved_threads) {
        if (lwp->stop_state == LWP_STOPPED) {
            lwp->asleep = lwp->stopped_asleep;
            lwp->state = lwp->asleep ? 'S' : 'R';
            if (!lwp->asleep)
                lwp->syscall = -1;
        }
        if (!kept || target->saved_threads.items[kept - 1].tid != lwp->tid)
            target->saved_threads.items[kept++] = *lwp;
    }
    target->saved_threads.count = kept;
}

struct error *target_make_postmortem(struct target *target, const lwp_list *threads,
                                     const struct fatal_signal *fatal_signal)
{
    FOR_EACH (lwp, threads)
        *LIST_PUSH(&target->arena, &target->saved_threads) = *lwp;
    saved_threads_finish(target);
    target->backend = &held_crash_backend;
    target->facts.fatal_signal = *fatal_signal;
    target->facts.knows_handled_signals = true;
    return target->saved_threads.count ? NULL : target_error_exited(target->facts.pid);
}

struct error *saved_list_threads(struct target *target, struct arena *arena, id_list *tids)
{
    FOR_EACH (lwp, &target->saved_threads)
        *LIST_PUSH(arena, tids) = lwp->tid;
    return NULL;
}

size_t saved_count_threads(struct target *target)
{
    return target->saved_threads.count;
}

void saved_read_state(struct target *target, struct lwp *lwp)
{
    const struct lwp *saved = target_saved_thread(target, lwp->tid);
    lwp->gone = !saved;
    if (!saved) {
        lwp->state = 'X';
        return;
    }
    memcpy(lwp->name, saved->name, sizeof(lwp->name));
    lwp->name_unknown = saved->name_unknown;
    lwp->state = saved->state;
}

void saved_read_sleep(struct target *target, struct lwp *lwp)
{
    const struct lwp *saved = target_saved_thread(target, lwp->tid);
    *lwp = saved ? *saved : (struct lwp){.tid = lwp->tid, .state = 'X', .gone = true};
    lwp->stop_state = LWP_NOT_HELD;
}
