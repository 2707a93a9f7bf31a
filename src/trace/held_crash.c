/* Opens a process that a watcher holds at its crash. The watcher supplies the registers. */
#include "lwpstack/trace_stop.h"

/* How long to wait for all threads to stop, and for those that are in state D. */
#define STOP_TIMEOUT SECOND
#define STATE_D_TIMEOUT (50 * MILLISECOND)

static void await_stop(struct tracer *tracer, struct target *target, struct lwp *lwp, int64_t start)
{
    while (!lwp->gone && !stop_poll(tracer, target, lwp)) {
        int64_t timeout = stop_check_state(target, lwp) == 'D' ? STATE_D_TIMEOUT : STOP_TIMEOUT;
        if (lwp->stop_state == LWP_NOT_HELD || clock_now() >= start + timeout)
            return;
        stop_sleep(tracer, MILLISECOND);
    }
}

/* Gets each thread's registers from the watcher. A thread that does not stop is read from /proc. */
static struct error *collect_threads(struct tracer *tracer, struct target *target,
                                     lwp_list *threads, struct arena *arena)
{
    id_list tids;
    TRY(target_list_threads(target, arena, &tids));
    int64_t start = clock_now();
    FOR_EACH (tid, &tids) {
        struct lwp lwp = {.tid = *tid};
        lwp_read_state(target, &lwp);
        if (!lwp.gone)
            TRY(stop_request(tracer, target, &lwp));
        await_stop(tracer, target, &lwp, start);
        if (!lwp.gone && lwp.stop_state != LWP_STOPPED)
            lwp_read_sleep_and_runs(target, &lwp);
        /* If this tracer could seize the thread, the watcher has released it: the process is
         * dying. */
        if (lwp.seized)
            return target_error_exited(target_facts(target)->pid);
        if (!lwp.gone)
            *LIST_PUSH(arena, threads) = lwp;
    }
    return NULL;
}

struct error *held_crash_open(struct tracer *tracer, const struct fatal_signal *fatal_signal,
                              struct target **opened)
{
    SCOPED_ARENA(scratch);
    lwp_list threads = {0};
    TRY(target_open(fatal_signal->pid, opened));
    TRY(collect_threads(tracer, *opened, &threads, &scratch));
    /* This ends the holds for this client, but the watcher keeps a crashed process stopped. */
    stop_finish(tracer);
    TRY(target_refresh_mappings(*opened));
    return target_make_postmortem(*opened, &threads, fatal_signal);
}
