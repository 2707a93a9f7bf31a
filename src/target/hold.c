/* Stopping threads and letting them go.
 *
 * PTRACE_SEIZE sends no signal, so nothing is left behind if the tracer dies. A stop is never
 * collected with wait: the kernel then still delivers a signal that was caught on its way in. */
#include <errno.h>
#include <libunwind-ptrace.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

#include "denial.h"
#include "machine.h"
#include "process.h"
#include "procfs.h"

/* How long a thread may take to stop before procfs is asked what became of it. */
#define PATIENCE MILLISECOND
/* A thread on another processor stops sooner than we would wake from a sleep. */
#define SPIN (40 * MICROSECOND)

static struct error *explain_refusal(struct target *target, struct lwp *lwp)
{
    SCOPED_ARENA(arena);
    pid_t pid = target->facts.pid;
    const char *status = procfs_read(&arena, lwp->tid, "status", NULL) ?: "";
    pid_t tracer = (pid_t)procfs_number(status, "TracerPid", 0, 10);
    lwp_read_state(target, lwp);
    if (lwp->gone)
        return NULL;
    if (!tracer)
        return denial_investigate(pid, lwp->tid);
    char *name = procfs_read(&arena, tracer, "comm", NULL);
    return error_new(ERROR_TRACED, "process %d is traced by %s (%d)", pid,
                     name ? strsep(&name, "\n") : "another process", tracer);
}

struct error *hold_request(struct tracer *tracer, struct target *target, struct lwp *lwp)
{
    tracer_before_seizing(tracer);
    /* Another tracer may let go between a refusal and our look at its cause. */
    for (int attempt = 1; ptrace(PTRACE_SEIZE, lwp->tid, NULL, NULL) != 0; attempt++) {
        if (errno == ESRCH) {
            lwp->gone = true;
            return NULL;
        }
        struct error *error = explain_refusal(target, lwp);
        if (!error || error->kind == ERROR_TRACED || attempt == 4)
            return error;
        error_free(error);
    }
    ptrace(PTRACE_INTERRUPT, lwp->tid, NULL, NULL);
    lwp->hold = LWP_STOPPING;
    return NULL;
}

static bool notice_stop(struct lwp *lwp)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, lwp->tid, NULL, &info) != 0)
        return false;
    bool is_event = info.si_code == (PTRACE_EVENT_STOP << 8 | info.si_signo);
    bool by_job_control = is_event && info.si_signo != SIGTRAP;
    lwp->signal = is_event ? 0 : info.si_signo;
    lwp->hold = LWP_STOPPED;
    /* A stop by job control would have interrupted the call without us. */
    lwp->gone = !machine_read_registers(lwp, !by_job_control);
    return true;
}

/* Sleeps until any thread of ours changes state. False if none did. */
static bool await_news(int64_t longest)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    struct timespec span = clock_timespec(longest);
    return sigtimedwait(&child, NULL, &span) == SIGCHLD;
}

void hold_await(struct target *target, struct lwp *lwp, int64_t deadline, int64_t deadline_if_stuck)
{
    int64_t spin_until = lwp->asleep ? 0 : clock_now() + SPIN;
    while (lwp->hold == LWP_STOPPING && !notice_stop(lwp)) {
        if (clock_now() < spin_until)
            continue;
        int64_t left = deadline - clock_now();
        if (left > 0 && await_news(left < PATIENCE ? left : PATIENCE))
            continue;
        struct lwp now = {.tid = lwp->tid};
        lwp_read_state(target, &now);
        if (now.gone) {
            /* Until its tracer reaps it, a dead thread is still listed. */
            waitpid(lwp->tid, NULL, WNOHANG | __WALL);
            lwp->gone = true;
            return;
        }
        if (left <= 0 || (now.state == 'D' && clock_now() >= deadline_if_stuck))
            return;
    }
}

void hold_release(struct lwp *lwp)
{
    if (lwp->hold == LWP_FREE || (lwp->hold == LWP_STOPPING && !notice_stop(lwp)))
        return;
    /* This fails only for a thread that was killed meanwhile. */
    bool freed = ptrace(PTRACE_DETACH, lwp->tid, NULL, (long)lwp->signal) == 0;
    lwp->hold = freed ? LWP_FREE : LWP_STOPPING;
}

void *hold_open_unwind_handle(const struct lwp *lwp)
{
    return must_have(_UPT_create(lwp->tid));
}

void hold_close_unwind_handle(void *handle)
{
    if (handle)
        _UPT_destroy(handle);
}
