/* Stops and releases threads, with ptrace or by asking the watcher that traces them.
 *
 * PTRACE_SEIZE sends no signal, so no stop is left behind if the tracer dies. A stop is detected
 * with PTRACE_GETSIGINFO and is never collected with waitpid. That way, the kernel still delivers
 * an intercepted signal if the tracer dies. */
#include <errno.h>
#include <libunwind-ptrace.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

#include "eintr_repair.h"
#include "lwpstack/base_ancestor.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"
#include "lwpstack/trace_perf.h"
#include "registers.h"
#include "tracer.h"
#include "watcher_protocol.h"

/* A watcher or the ancestor thread does not announce a stop, so it is asked at this interval. */
#define POLL_INTERVAL (40 * MICROSECOND)
#define RETRY_PAUSE (10 * MILLISECOND)

/* One use of ptrace on a thread. Only the thread that has attached to it may make that. */
struct ptrace_step {
    struct lwp lwp;
    int cause; /* the errno of a failed PTRACE_SEIZE, or 0 */
    /* What check_stopped has found. */
    struct regset regset;
    bool eintr_stays;
};

_Static_assert(sizeof(struct ptrace_step) <= ANCESTOR_CONTEXT_MAX_BYTES, "the step must fit");

static struct ptrace_step run_step(void (*function)(void *step), struct lwp *lwp)
{
    struct ptrace_step step = {.lwp = *lwp};
    if (lwp->through_ancestor)
        ancestor_trace(function, &step, sizeof(step));
    else
        function(&step);
    *lwp = step.lwp;
    return step;
}

static void seize_step(void *context)
{
    struct ptrace_step *step = context;
    /* The count comes first, as SIGSTOP can take effect just when the call returns. */
    if (step->lwp.through_ancestor)
        ancestor_count_tracee(1);
    if (BLOCKING(ptrace(PTRACE_SEIZE, step->lwp.tid, NULL, NULL)) != 0)
        step->cause = errno;
    if (step->cause && step->lwp.through_ancestor)
        ancestor_count_tracee(-1);
}

static void interrupt_step(void *context)
{
    ptrace(PTRACE_INTERRUPT, ((struct ptrace_step *)context)->lwp.tid, NULL, NULL);
}

struct error *stop_explain_seize_failure(struct target *target, struct lwp *lwp,
                                         pid_t *other_tracer)
{
    SCOPED_ARENA(arena);
    pid_t pid = target_facts(target)->pid;
    const char *status = procfs_read(&arena, lwp->tid, "status", NULL) ?: "";
    *other_tracer = (pid_t)procfs_number(status, "TracerPid", 0, 10);
    lwp_read_state(target, lwp);
    if (lwp->gone)
        return NULL;
    if (!*other_tracer)
        return permission_error_for(pid, lwp->tid);
    char *name = procfs_read(&arena, *other_tracer, "comm", NULL);
    return error_new(ERROR_TRACED, "process %d is traced by %s (%d)", pid,
                     name ? strsep(&name, "\n") : "another process", *other_tracer);
}

static int ask_watcher(struct tracer *tracer, struct watcher_request request,
                       struct watcher_reply *reply)
{
    request.serial = ++tracer->request_serial;
    int error_code =
        watcher_send_request(tracer->watcher_fd, &request, reply, WATCHER_REPLY_TIMEOUT);
    /* Closing the connection also makes the watcher end every hold for this client. */
    if (error_code == EPIPE)
        fd_close(&tracer->watcher_fd);
    return error_code;
}

/* Asks the watcher, if one is connected, to hold the thread. Returns whether it will. */
static bool request_watcher_hold(struct tracer *tracer, struct lwp *lwp, enum request_kind kind)
{
    struct watcher_request request = {
        .kind = kind, .id = lwp->tid, .perf_fd = lwp->perf_fd, .deadline = tracer->deadline};
    if (tracer->watcher_fd < 0 || ask_watcher(tracer, request, &(struct watcher_reply){0}) != 0)
        return false;
    lwp->stop_state = LWP_STOPPING;
    return true;
}

struct error *stop_attach(struct tracer *tracer, struct target *target, struct lwp *lwp,
                          int perf_fd)
{
    lwp->perf_fd = perf_fd;
    if (lwp->stop_state != LWP_NOT_HELD && lwp->seized)
        return NULL;
    lwp->seized = false;
    if (request_watcher_hold(tracer, lwp, REQUEST_HOLD_AT_NEXT_STOP))
        return NULL;
    tracer_before_seizing(tracer);
    /* A failure is retried if the thread has no other tracer, since one may have detached between
     * PTRACE_SEIZE and the read of TracerPid. If there is another tracer, it may be a watcher. */
    lwp->through_ancestor = target_needs_ancestor(target);
    for (int attempt = 1, cause; (cause = run_step(seize_step, lwp).cause); attempt++) {
        pid_t other_tracer;
        if (cause == ESRCH) {
            lwp->gone = true;
            return NULL;
        }
        struct error *error = stop_explain_seize_failure(target, lwp, &other_tracer);
        if (error && other_tracer && tracer->watcher_fd < 0)
            tracer->watcher_fd = watcher_connect(other_tracer);
        if (error && other_tracer && request_watcher_hold(tracer, lwp, REQUEST_HOLD_AT_NEXT_STOP)) {
            error_free(error);
            return NULL;
        }
        if (!error || other_tracer || attempt == 4)
            return error;
        error_free(error);
    }
    lwp->stop_state = LWP_STOPPING;
    lwp->seized = true;
    tracer->uses_ancestor |= lwp->through_ancestor;
    return NULL;
}

void stop_check_group_stop(struct tracer *tracer, struct lwp *lwp)
{
    if (lwp->state != 't')
        return;
    SCOPED_ARENA(arena);
    if (tracer->watcher_fd < 0) {
        const char *status = procfs_read(&arena, lwp->tid, "status", NULL) ?: "";
        tracer->watcher_fd = watcher_connect((pid_t)procfs_number(status, "TracerPid", 0, 10));
    }
    struct watcher_request request = {.kind = REQUEST_CHECK_GROUP_STOP, .id = lwp->tid};
    if (tracer->watcher_fd >= 0 && ask_watcher(tracer, request, &(struct watcher_reply){0}) == 0)
        lwp->state = 'T';
}

void stop_interrupt(struct tracer *tracer, struct lwp *lwp)
{
    if (lwp->stop_state != LWP_STOPPING)
        return;
    if (lwp->seized)
        run_step(interrupt_step, lwp);
    else
        request_watcher_hold(tracer, lwp, REQUEST_HOLD);
}

struct error *stop_request(struct tracer *tracer, struct target *target, struct lwp *lwp)
{
    const struct lwp *saved = target_saved_thread(target, lwp->tid);
    if (saved) {
        *lwp = *saved;
        lwp->seized = false;
        return NULL;
    }
    TRY(stop_attach(tracer, target, lwp, -1));
    stop_interrupt(tracer, lwp);
    return NULL;
}

/* Does the work of stop_poll for a thread that the watcher traces. */
static void poll_watcher(struct tracer *tracer, struct target *target, struct lwp *lwp)
{
    struct watcher_request request = {.kind = REQUEST_GET_REGISTERS, .id = lwp->tid};
    struct watcher_reply reply;
    int error_code = tracer->watcher_fd < 0 ? EPIPE : ask_watcher(tracer, request, &reply);
    if (!error_code) {
        lwp->stop_state = LWP_STOPPED;
        lwp_set_registers(target, lwp, &reply.registers);
    } else if (error_code != EAGAIN) {
        lwp->stop_state = LWP_NOT_HELD;
    }
}

/* If a seized thread has stopped, makes it LWP_STOPPED and reads its signal and its registers. */
static void check_stopped(void *context)
{
    struct ptrace_step *step = context;
    struct lwp *lwp = &step->lwp;
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, lwp->tid, NULL, &info) != 0)
        return;
    /* PTRACE_EVENT_STOP comes with SIGTRAP after PTRACE_INTERRUPT, and with the stopping signal in
     * a group-stop. Any other stop is a signal-delivery-stop, whose signal must be passed on
     * unless lwpstack sent it. */
    bool is_event = info.si_code == (PTRACE_EVENT_STOP << 8 | info.si_signo);
    bool by_job_control = is_event && info.si_signo != SIGTRAP;
    lwp->signal = is_event || perf_sent_signal(lwp->perf_fd, &info) ? 0 : info.si_signo;
    lwp->stop_state = LWP_STOPPED;
    lwp->gone = !regset_fetch(lwp->tid, &step->regset);
    step->eintr_stays = !lwp->gone && !by_job_control && !eintr_repair(lwp, &step->regset);
}

/* Does the work of stop_poll for a thread that the tracer has seized. */
static void poll_seized(struct target *target, struct lwp *lwp)
{
    struct ptrace_step step = run_step(check_stopped, lwp);
    if (lwp->stop_state != LWP_STOPPED || lwp->gone)
        return;
    lwp_set_registers(target, lwp, &step.regset);
    if (step.eintr_stays) {
        lwp->stopped_asleep = false;
        arch_decode_call(&step.regset, &lwp->finished);
    }
}

bool stop_poll(struct tracer *tracer, struct target *target, struct lwp *lwp)
{
    if (lwp->stop_state == LWP_STOPPING && lwp->seized)
        poll_seized(target, lwp);
    else if (lwp->stop_state == LWP_STOPPING)
        poll_watcher(tracer, target, lwp);
    return lwp->stop_state == LWP_STOPPED;
}

static void reap_step(void *context)
{
    waitpid(((struct ptrace_step *)context)->lwp.tid, NULL, WNOHANG | __WALL);
}

char stop_check_state(struct target *target, struct lwp *lwp)
{
    struct lwp now = {.tid = lwp->tid};
    lwp_read_state(target, &now);
    /* Until its tracer reaps it, a dead thread is still listed. The ancestor thread must not take
     * the exit status of a process whose parent lwpstack is. */
    if (now.gone && lwp->seized &&
        !(lwp->through_ancestor && lwp->tid == target_facts(target)->pid))
        run_step(reap_step, lwp);
    lwp->gone = now.gone;
    return now.state;
}

void stop_sleep(struct tracer *tracer, int64_t timeout)
{
    sigset_t sigchld;
    sigemptyset(&sigchld);
    sigaddset(&sigchld, SIGCHLD);
    bool gets_sigchld = tracer->watcher_fd < 0 && !tracer->uses_ancestor;
    struct timespec span = clock_timespec(gets_sigchld ? timeout : min_i64(timeout, POLL_INTERVAL));
    BLOCKING(sigtimedwait(&sigchld, NULL, &span));
}

static void detach_step(void *context)
{
    struct lwp *lwp = &((struct ptrace_step *)context)->lwp;
    if (lwp->stop_state == LWP_STOPPING)
        check_stopped(context);
    if (lwp->stop_state == LWP_STOPPING)
        return;
    eintr_repair_finish(lwp);
    /* This fails only for a thread that was killed meanwhile. */
    bool detached = ptrace(PTRACE_DETACH, lwp->tid, NULL, (long)lwp->signal) == 0;
    lwp->stop_state = detached ? LWP_NOT_HELD : LWP_STOPPING;
    if (detached && lwp->through_ancestor)
        ancestor_count_tracee(-1);
}

void stop_release(struct tracer *tracer, struct lwp *lwp)
{
    if (!lwp->seized && lwp->stop_state != LWP_NOT_HELD && tracer->watcher_fd >= 0)
        ask_watcher(tracer, (struct watcher_request){.kind = REQUEST_RELEASE, .id = lwp->tid},
                    &(struct watcher_reply){0});
    if (!lwp->seized)
        lwp->stop_state = LWP_NOT_HELD;
    if (lwp->stop_state != LWP_NOT_HELD)
        run_step(detach_step, lwp);
}

void stop_finish(struct tracer *tracer)
{
    fd_close(&tracer->watcher_fd);
}

bool stop_peek_word(pid_t tid, remote_addr from, uint64_t *word)
{
    void *handle = check_allocation(_UPT_create(tid));
    /* _UPT_access_mem ignores its first argument, libunwind's address space. */
    bool read = BLOCKING(_UPT_access_mem(NULL, from, word, 0, handle)) == 0;
    _UPT_destroy(handle);
    return read;
}

void stop_pause_before_retry(void)
{
    clock_sleep(RETRY_PAUSE / 2 + clock_now() % RETRY_PAUSE);
}
