/* Tries whether lwpstack has access to a process. */
#include "lwpstack/trace_stop.h"

#define CHECK_TIMEOUT (10 * SECOND)

struct access_check {
    pid_t pid;
    bool attach;
    struct target *target;
};

/* The tracer's exit detaches it. */
static struct error *check_work(struct tracer *tracer, void *context)
{
    struct access_check *check = context;
    TRY(target_open(check->pid, &check->target));
    return check->attach ? stop_attach(tracer, check->target, &(struct lwp){.tid = check->pid}, -1)
                         : NULL;
}

struct error *trace_check_access(pid_t pid, bool attach)
{
    struct access_check check = {.pid = pid, .attach = attach};
    struct error *error = tracer_run(pid, CHECK_TIMEOUT, check_work, &check);
    target_close(check.target);
    return error;
}
