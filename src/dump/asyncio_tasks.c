/* Adds the suspended asyncio tasks to a dump. No thread is held while the tasks are read, so the
 * read is repeated if an event loop may have run meanwhile. */
#include "process_dump.h"

#define MAX_ATTEMPTS 4
#define RETRY_DELAY (10 * MILLISECOND)
#define READ_TIMEOUT (30 * SECOND)

/* Makes one attempt, and returns whether every thread with Python frames slept throughout. If
 * such a thread is already awake, the tasks are read only with `read_twice`. A read sets
 * `*problem` to why some tasks are missing, or to NULL. */
static bool read_tasks(struct process_dump *dump, bool read_twice, const char **problem)
{
    struct inferior *inferior = &dump->inferior;
    LIST(struct lwp) python_threads = {0};
    bool none_ran = true;
    FOR_EACH (captured, &dump->capture.threads) {
        if (!(*captured)->python.frames.count)
            continue;
        struct lwp *lwp = LIST_PUSH(&dump->arena, &python_threads);
        *lwp = (*captured)->lwp;
        lwp_read_sleep_and_runs(inferior->target, lwp);
        if (!lwp->asleep)
            none_ran = false;
    }
    if (none_ran || read_twice)
        *problem =
            python_read_tasks(inferior->python, inferior->modules, dump->capture.options.locals,
                              read_twice, &dump->process.tasks, &dump->arena);
    FOR_EACH (lwp, &python_threads)
        none_ran = none_ran && !lwp_has_run(inferior->target, lwp);
    return none_ran;
}

void process_dump_read_tasks(struct process_dump *dump, struct tracer *tracer)
{
    tracer_set_timeout(tracer, dump->capture.options.timeout + READ_TIMEOUT);
    const char *problem = NULL;
    bool none_ran = false;
    /* A thread that was just released needs a moment to fall asleep again. The last attempt
     * reads the tasks even if threads are running. */
    for (int attempt = 1; !none_ran && attempt <= MAX_ATTEMPTS; attempt++) {
        clock_sleep((attempt - 1) * RETRY_DELAY);
        none_ran = read_tasks(dump, attempt == MAX_ATTEMPTS, &problem);
    }
    if (!none_ran && !problem && dump->process.tasks.count)
        problem = "it ran while its asyncio tasks were read, so they are from different moments, "
                  "and a busy one can be missing or mixed";
    dump->process.tasks_read = !problem || dump->process.tasks.count;
    if (problem)
        process_dump_warn(
            dump, arena_printf(&dump->arena, "process %d: %s", dump->inferior.pid, problem));
}
