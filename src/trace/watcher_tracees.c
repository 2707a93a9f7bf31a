/* The watcher's use of ptrace: it attaches to threads, passes their signals on, and has their
 * interrupted calls repaired.
 *
 * A signal-delivery-stop is only peeked at, and is not collected. wait_events.h says why. */
#include "tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/procfs.h"
#include "lwpstack/trace_perf.h"
#include "registers.h"
#include "tracer.h"
#include "wait_events.h"

/* waitid reports the first ready thread in the kernel's list, so a thread that keeps stopping could
 * starve the others. After this many events, every thread is therefore polled. */
#define EVENTS_BETWEEN_SCANS 256
/* No more cut calls than this are reported, so that there is room in the pipe for crashes. */
#define MAX_CUT_CALLS 10
/* The signal number of a stop at a system call, under PTRACE_O_TRACESYSGOOD. */
#define SYSCALL_STOP (SIGTRAP | 0x80)

struct tracee *tracee_find(const struct tracee_set *set, pid_t tid)
{
    struct tracee *tracee;
    HASH_FIND_INT(set->tracees, &tid, tracee);
    return tracee;
}

static struct tracee *find_or_add_tracee(struct tracee_set *set, pid_t tid)
{
    struct tracee *tracee = tracee_find(set, tid);
    if (!tracee) {
        tracee = must_calloc(sizeof(*tracee));
        tracee->tid = tid;
        HASH_ADD_INT(set->tracees, tid, tracee);
    }
    return tracee;
}

static void set_dependent(const struct tracee_set *set, struct tracee *tracee, bool dependent)
{
    if (tracee->dependent == dependent)
        return;
    tracee->dependent = dependent;
    const struct tracee *found = dependent ? tracee : set->tracees;
    while (found && !found->dependent)
        found = found->hh.next;
    *set->dependent = found ? found->pid : 0;
}

void tracee_remove(struct tracee_set *set, struct tracee *tracee)
{
    if (!tracee)
        return;
    if (tracee->client)
        set->client_holds--;
    set_dependent(set, tracee, false);
    HASH_DEL(set->tracees, tracee); /* NOLINT(clang-analyzer-*): it misjudges uthash's links. */
    call_repair_clear(&tracee->repair);
    free(tracee);
}

void tracee_interrupt(struct tracee *tracee)
{
    if (!tracee->stopped && ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL) == 0)
        tracee->interrupted = true;
}

static void abandon(struct tracee *tracee)
{
    tracee->unwanted = true;
    tracee_interrupt(tracee);
}

/* Counts the pending process-wide signals that the process ignores and this thread does not block.
 * The kernel queues even an ignored signal for a traced thread. Returns 0 for a lone thread. */
static int count_ignored_signals_queued(pid_t tid)
{
    SCOPED_ARENA(arena);
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    if (ptrace(PTRACE_PEEKSIGINFO, tid, &first, &(siginfo_t){0}) <= 0)
        return 0;
    const char *status = procfs_read(&arena, tid, "status", NULL) ?: "";
    if (procfs_number(status, "Threads", 0, 10) <= 1)
        return 0;
    return __builtin_popcountll(procfs_number(status, "ShdPnd", 0, 16) &
                                tracee_ignored_signals(status) &
                                ~procfs_number(status, "SigBlk", 0, 16));
}

static bool is_awake(const struct tracee *tracee)
{
    SCOPED_ARENA(arena);
    struct procfs_stat stat;
    const char *name = arena_printf(&arena, "task/%d/stat", tracee->tid);
    /* A thread that is woken from a call to a FUSE server waits for the answer in state D. */
    return procfs_parse_stat(procfs_read(&arena, tracee->pid, name, NULL) ?: "", &stat) &&
           (stat.state == 'R' || stat.state == 'D');
}

/* A signal that arrives while a thread is stopped wakes another thread. If the first one then takes
 * the signal, the other returns from its call with no stop at which to repair it. Nothing shows
 * which thread was woken, so this makes all those stop that are awake. */
static void interrupt_woken_threads(const struct tracee_set *set, const struct tracee *taker)
{
    for (struct tracee *other = set->tracees; other; other = other->hh.next) {
        if (other != taker && other->pid == taker->pid && !other->stopped && !other->interrupted &&
            other->repair.phase != REPAIR_IN_CALL && other->repair.phase != REPAIR_PENDING &&
            is_awake(other)) {
            tracee_interrupt(other);
            other->maybe_woken = true;
        }
    }
}

/* Lets a stopped thread run, with its signal. A thread in a group-stop gets PTRACE_LISTEN, which
 * leaves it stopped until SIGCONT. */
static void continue_thread(const struct tracee_set *set, struct tracee *tracee)
{
    bool follows_calls =
        call_repair_prepare_resume(&tracee->repair, tracee->tid) || tracee->handlers.count;
    int request = follows_calls ? PTRACE_SYSCALL : PTRACE_CONT;
    /* The signal that has woken this thread has woken no other. */
    int own_signals = tracee->repair.signalled ? 1 : 0;
    if (count_ignored_signals_queued(tracee->tid) > own_signals)
        interrupt_woken_threads(set, tracee);
    ptrace(tracee->by_job_control ? PTRACE_LISTEN : request, tracee->tid, NULL,
           (long)tracee->signal);
    tracee->stopped = false;
}

/* While a thread stays traced, signals for it can wake the other threads of its process. So those
 * stay traced as well, for as long as the watcher would otherwise have exited. */
static bool should_detach(const struct tracee_set *set, const struct tracee *tracee)
{
    if (set->cuts_transfers)
        return true;
    if (tracee->unwanted)
        return !tracee->dependent;
    for (const struct tracee *other = set->tracees; set->closing && other; other = other->hh.next) {
        if (other->pid == tracee->pid && other->dependent)
            return false;
    }
    return set->closing;
}

void tracee_resume(struct tracee_set *set, struct tracee *tracee)
{
    if (!tracee->stopped || tracee->client || crash_hold_find(set, tracee->pid))
        return;
    bool detaches = should_detach(set, tracee);
    if (detaches)
        call_repair_prepare_detach(&tracee->repair, tracee->tid);
    if (detaches && ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->signal) == 0)
        tracee_remove(set, tracee);
    else
        continue_thread(set, tracee);
}

bool tracee_set_report(const struct tracee_set *set, const struct watcher_event *event)
{
    if (write(set->event_fd, event, sizeof(*event)) != sizeof(*event))
        return false;
    kill(getppid(), SIGCHLD);
    return true;
}

static void report_cut_call(struct tracee_set *set, const struct tracee *tracee)
{
    if (set->cut_calls < MAX_CUT_CALLS)
        set->cut_calls +=
            tracee_set_report(set, &(struct watcher_event){.kind = WATCHER_CUT_CALL,
                                                           .pid = tracee->pid,
                                                           .syscall = tracee->repair.call.number,
                                                           .result = tracee->repair.call.result});
}

/* A signal that comes just after the check in continue_thread can still be taken by the wrong
 * thread, and that leaves no trace. So the user is warned as soon as the check has saved a call. */
static void report_signal_race(struct tracee_set *set, struct tracee *tracee)
{
    if (tracee->maybe_woken && tracee->repair.phase == REPAIR_PENDING && !set->reported_race)
        set->reported_race = tracee_set_report(
            set, &(struct watcher_event){.kind = WATCHER_SIGNAL_RACE, .pid = tracee->pid});
    tracee->maybe_woken = false;
}

/* Handles a PTRACE_EVENT_* stop. Such a stop has no signal to deliver, so it is safe to collect.
 * The event's message is the new TID after a clone or fork, and the former TID after an exec. */
static void handle_ptrace_event(struct tracee_set *set, struct tracee *tracee, int event)
{
    unsigned long other = 0;
    wait_events_collect_stop(tracee->tid);
    if (event == PTRACE_EVENT_STOP || ptrace(PTRACE_GETEVENTMSG, tracee->tid, NULL, &other) != 0)
        return;
    struct tracee *known = find_or_add_tracee(set, (pid_t)other);
    if (event != PTRACE_EVENT_EXEC) {
        if (tracee->unwanted)
            abandon(known);
        return;
    }
    /* The thread that called exec has taken the main thread's TID. scan_tracees removes the entry
     * for its former TID. */
    known->pid = 0;
    tracee->pid = tracee->tid;
    memset(tracee->handled, 0, sizeof(tracee->handled));
    tracee->handlers = (struct running_handlers){0};
}

/* Collects a stop at a system call, which has no signal to deliver, and says which kind it is. The
 * exit of a call that is not being repaired is passed in the same way as an entry. */
static enum repair_stop collect_syscall_stop(const struct tracee *tracee)
{
    wait_events_collect_stop(tracee->tid);
    return tracee->repair.phase == REPAIR_IN_CALL ? REPAIR_AT_EXIT : REPAIR_AT_ENTRY;
}

/* Sets `signal` and `by_job_control` from the status of a stop, and returns the kind of stop. */
static enum repair_stop classify_stop(struct tracee_set *set, struct tracee *tracee, int status)
{
    int event = status >> 8, number = status & 0xff;
    tracee->signal = 0;
    tracee->by_job_control = event == PTRACE_EVENT_STOP && number != SIGTRAP;
    if (status == SYSCALL_STOP)
        return collect_syscall_stop(tracee);
    if (event) {
        handle_ptrace_event(set, tracee, event);
        if (event != PTRACE_EVENT_STOP)
            return REPAIR_AT_OTHER;
        return tracee->by_job_control ? REPAIR_AT_GROUP_STOP : REPAIR_AT_INTERRUPT;
    }
    siginfo_t delivered;
    if (tracee->client && ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &delivered) == 0 &&
        perf_sent_signal(tracee->perf_fd, &delivered))
        return REPAIR_AT_INTERRUPT;
    tracee->signal = number;
    return REPAIR_AT_SIGNAL;
}

/* A thread is never held at the entry to a call, where its registers may not be the program's. The
 * stop has used up any PTRACE_INTERRUPT, which is sent again to stop the thread after the call. */
static void pass_call_entry(struct tracee_set *set, struct tracee *tracee)
{
    int64_t deadline = tracee->repair.deadline;
    /* Even a call whose time is up is tried once more, as what it waits for may have come. */
    if (tracee->interrupted || (deadline && deadline <= clock_now()))
        tracee_interrupt(tracee);
    else if (deadline)
        set->next_call_deadline = min_i64(set->next_call_deadline ?: INT64_MAX, deadline);
    continue_thread(set, tracee);
}

static void check_missed_return(struct tracee *tracee)
{
    enum missed_return missed =
        running_handlers_missed_return(&tracee->handlers, tracee->tid, &tracee->registers);
    if (missed == RETURN_MISSED)
        call_repair_keep_result(&tracee->repair);
    else if (missed == RETURN_MAY_BE_MISSED)
        call_repair_doubt_argument(&tracee->repair);
}

/* Handles a stop or an exit that waitid has reported. Returns false if it is a signal-delivery-stop
 * that was handled before, as waitid keeps reporting one while the thread is held. */
static bool handle_wait_event(struct tracee_set *set, const siginfo_t *info)
{
    pid_t tid = info->si_pid;
    if (info->si_code != CLD_TRAPPED) {
        waitpid(tid, NULL, WNOHANG | __WALL);
        tracee_remove(set, tracee_find(set, tid));
        return true;
    }
    struct tracee *tracee = find_or_add_tracee(set, tid);
    if (tracee->stopped && info->si_status >> 8 == 0)
        return false;
    tracee->stopped = false;
    set->last_stop = clock_now();
    enum repair_stop stop = classify_stop(set, tracee, info->si_status);
    /* This is a new tracee's first stop. If it is a process, and not a thread, it may be
     * unwanted. */
    if (!tracee->pid) {
        tracee->pid = proc_tgid(tid);
        if (tracee->pid == tid)
            running_handlers_start(&tracee->handlers, tid);
        if (tracee->pid == tid && !set->follow_forks) {
            ptrace(PTRACE_DETACH, tid, NULL, (long)tracee->signal);
            tracee_remove(set, tracee);
            return true;
        }
    }
    if (!regset_fetch(tid, &tracee->registers))
        return true;
    if (tracee->repair.phase == REPAIR_NONE && stop != REPAIR_AT_ENTRY)
        check_missed_return(tracee);
    call_repair_handle_stop(&tracee->repair, tid, stop, tracee->interrupted, &tracee->signal,
                            &tracee->registers);
    if (running_handlers_update(&tracee->handlers, tid, stop, tracee->signal, &tracee->registers))
        call_repair_keep_result(&tracee->repair);
    set_dependent(set, tracee, call_repair_needs_watcher(&tracee->repair));
    if (tracee->repair.failed)
        report_cut_call(set, tracee);
    report_signal_race(set, tracee);
    if (stop == REPAIR_AT_ENTRY) {
        pass_call_entry(set, tracee);
        return true;
    }
    tracee->stopped = true;
    tracee->interrupted = false;
    crash_hold_if_fatal(set, tracee);
    tracee_resume(set, tracee);
    return true;
}

/* Polls each tracee, and removes those that no longer exist. Returns whether any had a new
 * event. */
static bool scan_tracees(struct tracee_set *set)
{
    bool any = false;
    struct tracee *tracee, *next;
    HASH_ITER (hh, set->tracees, tracee, next) {
        siginfo_t info;
        if (!wait_events_peek(tracee->tid, &info))
            tracee_remove(set, tracee);
        else if (info.si_pid)
            any |= handle_wait_event(set, &info);
    }
    return any;
}

enum tracee_set_state tracee_set_handle_events(struct tracee_set *set)
{
    for (siginfo_t info;;) {
        if (!wait_events_peek(0, &info))
            return TRACEE_SET_EMPTY;
        if (!info.si_pid)
            return TRACEE_SET_IDLE;
        /* A thread held in a signal-delivery-stop hides the events of those after it in the
         * list. */
        if (!handle_wait_event(set, &info))
            return scan_tracees(set) ? TRACEE_SET_BUSY : TRACEE_SET_IDLE;
        if (++set->events_handled % EVENTS_BETWEEN_SCANS == 0) {
            scan_tracees(set);
            return TRACEE_SET_BUSY;
        }
    }
}

/* Returns 0 or an errno value, which is ESRCH for a thread that has exited. It is no error if the
 * watcher already traces the thread, as it does one that a seized thread has created. */
static int seize(struct tracee_set *set, pid_t pid, pid_t tid)
{
    SCOPED_ARENA(arena);
    long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD |
                   (set->follow_forks ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0);
    if (ptrace(PTRACE_SEIZE, tid, NULL, options) != 0) {
        int seize_errno = errno;
        const char *status = procfs_read(&arena, tid, "status", NULL) ?: "State:\tX";
        if ((pid_t)procfs_number(status, "TracerPid", 0, 10) != getpid())
            return strchr("ZX", *procfs_field(status, "State")) ? ESRCH : seize_errno;
    }
    struct tracee *tracee = find_or_add_tracee(set, tid);
    tracee->pid = pid;
    running_handlers_start(&tracee->handlers, tid);
    return 0;
}

int tracee_set_attach(struct tracee_set *set, pid_t pid, pid_t *failed_tid)
{
    int error_code = 0;
    bool any = false;
    tracer_set_reaping(true);
    /* A thread that is not yet seized can start another, so repeat until no new thread is found. */
    for (bool more = true; more && !error_code;) {
        SCOPED_ARENA(arena);
        id_list tids = {0};
        procfs_list_ids(open(arena_printf(&arena, "/proc/%d/task", pid), O_RDONLY | O_DIRECTORY),
                        &arena, &tids);
        more = false;
        for (size_t i = 0; i < tids.count && !error_code; i++) {
            pid_t tid = tids.items[i];
            *failed_tid = tid;
            const struct tracee *known = tracee_find(set, tid);
            int result = known && known->pid == pid ? 0 : seize(set, pid, tid);
            more |= !result && !known;
            any |= !result;
            error_code = result == ESRCH ? 0 : result;
        }
    }
    tracer_set_reaping(false);
    if (error_code)
        return error_code;
    return any ? 0 : ESRCH;
}

/* Interrupts the repeated calls whose time is up. Returns the next such deadline, or INT64_MAX. */
static int64_t expire_calls(struct tracee_set *set, int64_t now)
{
    if (!set->next_call_deadline || now < set->next_call_deadline)
        return set->next_call_deadline ?: INT64_MAX;
    int64_t next = INT64_MAX;
    for (struct tracee *tracee = set->tracees; tracee; tracee = tracee->hh.next) {
        if (tracee->repair.phase != REPAIR_IN_CALL || !tracee->repair.deadline)
            continue;
        if (tracee->repair.deadline <= now)
            tracee_interrupt(tracee);
        else
            next = min_i64(next, tracee->repair.deadline);
    }
    set->next_call_deadline = next;
    return next;
}

int64_t tracee_set_expire(struct tracee_set *set)
{
    int64_t now = clock_now();
    size_t crashes = set->crashes.count;
    int64_t next = crash_holds_expire(set, now);
    if (set->crashes.count < crashes || set->client_holds)
        next = min_i64(next, client_holds_expire(set, now));
    return min_i64(next, expire_calls(set, now));
}

void tracee_set_detach(struct tracee_set *set, pid_t pid)
{
    for (struct tracee *tracee = set->tracees; tracee; tracee = tracee->hh.next) {
        if ((tracee->pid ?: proc_tgid(tracee->tid)) == pid)
            abandon(tracee);
    }
}

void tracee_set_start_closing(struct tracee_set *set)
{
    set->closing = true;
    set->event_fd = -1;
    FOR_EACH (crash, &set->crashes)
        tracee_set_release_crash(set, crash->pid);
    for (struct tracee *tracee = set->tracees; tracee; tracee = tracee->hh.next) {
        /* A call that has done nothing yet can get its signal mask back, and start again. */
        if (tracee->repair.blocks && !tracee->repair.transfer.done)
            tracee_interrupt(tracee);
    }
}

void tracee_set_cut_transfers(struct tracee_set *set)
{
    set->cuts_transfers = true;
    for (struct tracee *tracee = set->tracees; tracee; tracee = tracee->hh.next) {
        if (tracee->dependent)
            tracee_interrupt(tracee);
    }
}

bool tracee_set_awaits_stop(const struct tracee_set *set)
{
    for (const struct tracee *tracee = set->tracees; tracee; tracee = tracee->hh.next) {
        if (tracee->interrupted)
            return true;
    }
    return false;
}
