/* Adds the tasks and greenlets to a dump, with a warning if some may be missing. */
#include "process_dump.h"

#define MAX_WAITS_FOR_SLEEP 3
#define SLEEP_DELAY (10 * MILLISECOND)

/* Lists the threads with Python frames, and returns whether all of them are asleep. */
static bool note_sleepers(struct process_dump *dump, lwp_list *threads)
{
    bool all_asleep = true;
    threads->count = 0;
    FOR_EACH (captured, &dump->capture.threads) {
        if (!(*captured)->python.frames.count)
            continue;
        struct lwp *lwp = LIST_PUSH(&dump->arena, threads);
        *lwp = (*captured)->lwp;
        lwp_read_sleep_and_runs(dump->inferior.target, lwp);
        all_asleep &= lwp->asleep;
    }
    return all_asleep;
}

static void warn(struct process_dump *dump, const char *text)
{
    process_dump_warn(dump, arena_printf(&dump->arena, "process %d: %s", dump->inferior.pid, text));
}

void process_dump_read_tasks(struct process_dump *dump)
{
    const struct capture_options *options = &dump->capture.options;
    lwp_list sleepers = {0};
    bool ran = false;
    /* Only a list of all tasks can be taken for one moment. A thread that was just released needs a
     * little time to fall asleep again. */
    for (int attempt = 1; options->tasks; attempt++) {
        ran = !note_sleepers(dump, &sleepers);
        if (!ran || attempt > MAX_WAITS_FOR_SLEEP)
            break;
        clock_sleep(attempt * SLEEP_DELAY);
    }
    struct error *error = capture_read_tasks(&dump->inferior, &dump->capture.threads,
                                             options->tasks ? TASKS_FOR_LIST : TASKS_FOR_VERDICT,
                                             options, &dump->tasks, &dump->arena);
    FOR_EACH (lwp, &sleepers)
        ran = ran || lwp_has_run(dump->inferior.target, lwp);
    const char *problem = dump->tasks.problem;
    if (error)
        problem = arena_printf(&dump->arena, "its tasks are missing: %s", error->text);
    error_free(error);
    if (problem)
        warn(dump, problem);
    if (dump->tasks.is_limited)
        warn(dump, arena_printf(&dump->arena, "lwpstack stopped counting its tasks at %zu%s",
                                dump->tasks.list.count,
                                options->tasks ? "" : "; --tasks reads them all"));
    if (ran && dump->tasks.list.count)
        warn(dump, "it ran while its tasks were read, so they are from different moments, and a "
                   "busy one can be missing");
    dump->process.lists_all_tasks = options->tasks && (!problem || dump->tasks.list.count);
}
