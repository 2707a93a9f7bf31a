/* Reads the scheduler's record of when a thread last ran, and the clock to compare it with. Kernels
 * that were built without the file `sched` show neither. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"
#include "lwpstack/target_activity.h"

/* The field is in milliseconds, and is near the start of the file. */
static int64_t parse_exec_start(const char *text)
{
    const char *field = strstr(text ?: "", "\nse.exec_start");
    const char *colon = field ? strchr(field, ':') : NULL;
    double time = colon ? strtod(colon + 1, NULL) * MILLISECOND : 0;
    return time > 0 && time < (double)(INT64_MAX / 2) ? (int64_t)time : 0;
}

static int64_t read_exec_start(struct target *target, pid_t tid)
{
    char text[512];
    live_read_task_file(target, tid, "sched", text, sizeof(text));
    return parse_exec_start(text);
}

struct last_run lwp_read_last_run(struct target *target, const struct lwp *lwp)
{
    if (lwp->processor_runs) {
        struct last_run last = {read_exec_start(target, lwp->tid), lwp->processor};
        if (live_read_run_count(target, lwp->tid) == lwp->processor_runs)
            return last;
    }
    struct procfs_stat stat;
    if (!live_read_task_stat(target, lwp->tid, &stat))
        return (struct last_run){0};
    return (struct last_run){read_exec_start(target, lwp->tid), stat.processor};
}

static bool move_to(int processor)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    return sched_setaffinity(0, sizeof(only), &only) == 0;
}

static int64_t read_clock(int processor)
{
    SCOPED_ARENA(scratch);
    cpu_set_t before;
    if (processor < 0 || processor >= CPU_SETSIZE || sched_getaffinity(0, sizeof(before), &before))
        return 0;
    /* A processor that lwpstack was kept off may be reserved for the job. */
    if (!CPU_ISSET(processor, &before))
        return 0;
    int own = sched_getcpu();
    if (own < 0 || !move_to(processor))
        return 0;
    int64_t time = parse_exec_start(procfs_read_path(&scratch, "/proc/self/sched", NULL));
    /* If lwpstack stayed there, it would keep a busy thread of the job waiting. */
    move_to(own);
    sched_setaffinity(0, sizeof(before), &before);
    return time;
}

int64_t scheduler_clocks_since(struct scheduler_clocks *clocks, struct last_run last)
{
    struct last_run *now = NULL;
    FOR_EACH (reading, &clocks->readings) {
        if (reading->processor == last.processor)
            now = reading;
    }
    if (!now && last.time) {
        now = LIST_PUSH(clocks->arena, &clocks->readings);
        *now = (struct last_run){.time = read_clock(last.processor), .processor = last.processor};
    }
    return last.time && now->time > last.time ? now->time - last.time : 0;
}
