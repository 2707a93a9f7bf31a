/* asyncio's tasks are read with no thread held, and so again if the loop ran meanwhile. */
#include "process_dump.h"

#define ATTEMPTS 4
#define PAUSE (10 * MILLISECOND)
#define ALLOWANCE (30 * SECOND)

/* False if a thread with Python frames ran meanwhile. */
static bool read_tasks(struct process_dump *dump, bool wary, const char **problem)
{
    struct inferior *inferior = &dump->inferior;
    LIST(struct lwp) watched = {0};
    bool still = true;
    FOR_EACH (captured, &dump->capture.threads) {
        if (!(*captured)->python.frames.count)
            continue;
        struct lwp *lwp = LIST_PUSH(&dump->arena, &watched);
        *lwp = (*captured)->lwp;
        lwp_read_sleep_and_runs(inferior->target, lwp);
        still &= lwp->asleep;
    }
    if (still || wary)
        *problem =
            python_read_tasks(inferior->python, inferior->modules, dump->capture.options.locals,
                              wary, &dump->process.tasks, &dump->arena);
    FOR_EACH (lwp, &watched)
        still = still && !lwp_has_run(inferior->target, lwp);
    return still;
}

void dump_read_tasks(struct process_dump *dump, struct tracer *tracer)
{
    tracer_set_timeout(tracer, dump->capture.options.timeout + ALLOWANCE);
    const char *problem = NULL;
    bool still = false;
    /* A thread that was just let go needs a moment to fall asleep again. */
    for (int attempt = 1; !still && attempt <= ATTEMPTS; attempt++) {
        clock_sleep((attempt - 1) * PAUSE);
        still = read_tasks(dump, attempt == ATTEMPTS, &problem);
    }
    if (!still && !problem && dump->process.tasks.count)
        problem = "it ran while its asyncio tasks were read, so they are from different moments, "
                  "and a busy one can be missing or mixed";
    dump->process.tasks_read = !problem || dump->process.tasks.count;
    if (problem)
        process_dump_warn(
            dump, arena_printf(&dump->arena, "process %d: %s", dump->inferior.pid, problem));
}
