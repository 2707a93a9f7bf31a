/* Notices when a watched thread is about to die of a signal, and holds its process for the dump. */
#include <string.h>
#include <sys/ptrace.h>

#include "lwpstack/procfs.h"
#include "tracee.h"

/* How long the other threads stay stopped after a crash is released, for the signal to kill
 * them. */
#define CRASH_EXIT_TIMEOUT SECOND

struct crash_hold *crash_hold_find(const struct tracee_set *set, pid_t pid)
{
    FOR_EACH (crash, &set->crashes) {
        if (crash->pid == pid)
            return crash;
    }
    return NULL;
}

/* Stops the process's other threads and reports the crash to the parent. If the report cannot be
 * written, the hold expires at once. */
static void hold_crash(struct tracee_set *set, const struct fatal_signal *fatal_signal)
{
    *LIST_PUSH(&set->arena, &set->crashes) = (struct crash_hold){
        .pid = fatal_signal->pid, .tid = fatal_signal->tid, .deadline = clock_now() + HOLD_TIMEOUT};
    for (struct tracee *other = set->tracees; other; other = other->hh.next) {
        if (other->pid == fatal_signal->pid)
            tracee_interrupt(other);
    }
    if (!tracee_set_report(set,
                           &(struct watcher_event){.kind = WATCHER_CRASH, .crash = *fatal_signal}))
        crash_hold_find(set, fatal_signal->pid)->deadline = clock_now();
}

/* Puts a signal at the front of `handled`. It replaces an entry with the same pc and sp, or else
 * the oldest entry. */
static void record_handled_signal(struct tracee *tracee, struct signal_info signal)
{
    struct signal_info *old = tracee->handled;
    while (old < tracee->handled + MAX_HANDLED_SIGNALS - 1 &&
           (old->pc != signal.pc || old->sp != signal.sp))
        old++;
    /* A handler can pass a fault on to the next handler by raising the same signal. The entry then
     * keeps the details of the original fault. */
    if (signal.code <= 0 && old->code > 0 && old->pc == signal.pc && old->number == signal.number)
        signal = *old;
    memmove(tracee->handled + 1, tracee->handled, (size_t)(old - tracee->handled) * sizeof(*old));
    tracee->handled[0] = signal;
}

void crash_hold_if_fatal(struct tracee_set *set, struct tracee *tracee)
{
    SCOPED_ARENA(arena);
    int number = tracee->signal;
    siginfo_t info;
    if (!signal_is_crash(number) || crash_hold_find(set, tracee->pid) ||
        ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) != 0)
        return;
    struct registers registers = arch_decode_registers(&tracee->registers);
    struct signal_info signal = signal_info_of(&info, &registers);
    const char *status = procfs_read(&arena, tracee->tid, "status", NULL) ?: "";
    bool sent = signal.code <= 0;
    if (procfs_number(status, "SigCgt", 0, 16) & procfs_signal_bit(number)) {
        record_handled_signal(tracee, signal);
        return;
    }
    /* PID 1 of a namespace dies of its own faults, but not of these signals when they are sent. */
    bool immune = sent && (proc_inner_pid(tracee->pid) ?: tracee->pid) == 1;
    struct fatal_signal fatal_signal = {.pid = tracee->pid, .tid = tracee->tid, .signal = signal};
    memcpy(fatal_signal.handled, tracee->handled, sizeof(fatal_signal.handled));
    if (!immune && !(procfs_number(status, "SigIgn", 0, 16) & procfs_signal_bit(number)))
        hold_crash(set, &fatal_signal);
}

void tracee_set_release_crash(struct tracee_set *set, pid_t pid)
{
    struct crash_hold *crash = crash_hold_find(set, pid);
    struct tracee *tracee = crash ? tracee_find(set, crash->tid) : NULL;
    if (!crash || !crash->tid)
        return;
    /* Detach instead of resuming: while it is traced, PID 1 of a namespace does not die of a fault,
     * and would repeat the fault for ever. */
    if (tracee && ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->signal) == 0)
        tracee_remove(set, tracee);
    *crash =
        (struct crash_hold){.pid = pid, .tid = 0, .deadline = clock_now() + CRASH_EXIT_TIMEOUT};
}

int64_t crash_holds_expire(struct tracee_set *set, int64_t now)
{
    int64_t next = INT64_MAX;
    for (size_t i = set->crashes.count; i-- > 0;) {
        struct crash_hold *crash = &set->crashes.items[i];
        /* At the first deadline the crash is released, which sets a second. That one ends the
         * hold. */
        if (crash->deadline <= now)
            tracee_set_release_crash(set, crash->pid);
        if (crash->deadline <= now)
            *crash = set->crashes.items[--set->crashes.count];
        else
            next = min_i64(next, crash->deadline);
    }
    return next;
}
