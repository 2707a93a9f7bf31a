/* Implements eintr_repair.h.
 *
 * If the kernel settles a call after the stop, changing its result to ERESTARTNOHAND is all that it
 * takes. Otherwise the thread is moved back to the call. A handler that ran there would be followed
 * by the call again, so EINTR is put back if a signal has come by the time of the release. To the
 * program, a signal that comes after that has come just before the call. */
#include "eintr_repair.h"

#include <errno.h>
#include <string.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_activity.h"
#include "registers.h"
#include "short_transfer.h"

#define STATUS_MAX_BYTES 8192

static uint64_t read_signal_mask(pid_t tid, const char *key)
{
    char status[STATUS_MAX_BYTES];
    tracee_read_file(tid, "status", status, sizeof(status));
    return procfs_number(status, key, 0, 16);
}

/* A program that has another stack for its handlers has one for SIGSEGV, to survive an overflow. */
static bool may_have_alternate_stack(pid_t tid)
{
    return read_signal_mask(tid, "SigCgt") & procfs_signal_bit(SIGSEGV);
}

/* Whether a signal frame that returns to these registers lies just below the stack pointer. */
static bool has_stale_sigframe(pid_t tid, const struct registers *registers)
{
    remote_addr sp = registers->value[arch.sp], word, word_above = 0;
    for (size_t depth = sizeof(word);
         depth < SIGFRAME_MAX_BYTES &&
         BLOCKING(tracee_read_words(tid, sp - depth, &word, sizeof(word)));
         depth += sizeof(word), word_above = word) {
        if (word == sp && word_above == registers->value[arch.pc])
            return true;
    }
    return false;
}

static bool was_seen_in_call(const struct lwp *lwp, const struct system_call *call,
                             const struct registers *registers)
{
    return lwp->asleep && lwp->syscall == call->number && lwp->arguments[0] == call->arguments[0] &&
           lwp->registers.value[arch.pc] == registers->value[arch.pc] &&
           lwp->registers.value[arch.sp] == registers->value[arch.sp];
}

/* A program gives a call a signal mask so that no signal can come just before the call. */
static bool has_own_mask(const struct system_call *call)
{
    struct lwp in_call = {.syscall = call->number};
    memcpy(in_call.arguments, call->arguments, sizeof(in_call.arguments));
    return call->number != SYS_rt_sigtimedwait && lwp_replaces_mask(&in_call);
}

/* Whether the thread is about to get a signal that is not ignored. One for the whole process goes
 * to the main thread, unless that blocks it. */
static bool gets_signal(const struct lwp *lwp)
{
    char status[STATUS_MAX_BYTES];
    tracee_read_file(lwp->tid, "status", status, sizeof(status));
    pid_t pid = (pid_t)procfs_number(status, "Tgid", 0, 10);
    uint64_t shared = procfs_number(status, "ShdPnd", 0, 16);
    if (shared && pid != lwp->tid)
        shared &= read_signal_mask(pid, "SigBlk");
    uint64_t arrived = shared | procfs_number(status, "SigPnd", 0, 16) |
                       (lwp->signal ? procfs_signal_bit(lwp->signal) : 0);
    return arrived & ~procfs_number(status, "SigBlk", 0, 16) & ~tracee_ignored_signals(status);
}

/* A thread that is returning from a signal handler has the registers of the call that the signal
 * interrupted, but not its first argument. That EINTR is the program's own. */
static bool move_back_if_exact(struct lwp *lwp, struct regset *regset)
{
    struct system_call call;
    struct registers registers = arch_decode_registers(regset);
    arch_decode_call(regset, &call);
    if (!was_seen_in_call(lwp, &call, &registers)) {
        if (has_stale_sigframe(lwp->tid, &registers)) {
            regset->position = CALL_NOT_NEAR;
            return true;
        }
        if (may_have_alternate_stack(lwp->tid))
            return false;
    }
    if (regset->first_argument == LOST_ARGUMENT || has_own_mask(&call))
        return false;
    arch_set_call_result(regset, -ERESTARTNOHAND);
    regset_store(lwp->tid, regset);
    lwp->moved_back = true;
    return true;
}

bool eintr_repair(struct lwp *lwp, struct regset *regset)
{
    struct system_call call;
    if (!arch_decode_call(regset, &call))
        return true;
    /* The check for a short count needs the argument too. */
    if (call.result == -EINTR || short_transfer_is_possible(&call))
        regset_recover_argument(lwp->tid, regset);
    if (call.result != -EINTR || !call_can_be_repeated(&call))
        return true;
    if (arch.settles_calls_early)
        return gets_signal(lwp) || move_back_if_exact(lwp, regset);
    arch_set_call_result(regset, -ERESTARTNOHAND);
    regset_store(lwp->tid, regset);
    return true;
}

void eintr_repair_finish(struct lwp *lwp)
{
    struct regset regset;
    if (lwp->moved_back && gets_signal(lwp) && regset_fetch(lwp->tid, &regset)) {
        arch_set_call_result(&regset, -EINTR);
        regset_store(lwp->tid, &regset);
    }
    lwp->moved_back = false;
}
