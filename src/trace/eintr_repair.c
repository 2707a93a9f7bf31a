/* Implements eintr_repair.h.
 *
 * If the kernel settles a call after the stop, changing its result to ERESTARTNOHAND is all that it
 * takes. Otherwise the thread is moved back to the call. A handler that ran there would be followed
 * by the call again, with no EINTR. So the thread is resumed under PTRACE_SYSCALL, and counts as
 * stopped only once it has entered the call. A signal that comes before that puts EINTR back. */
#include "eintr_repair.h"

#include <errno.h>
#include <sys/ptrace.h>

#include "lwpstack/base_watchdog.h"
#include "registers.h"
#include "short_transfer.h"

#define STATUS_MAX_BYTES 8192

static bool signal_is_ignored(pid_t tid, int signal)
{
    char status[STATUS_MAX_BYTES];
    tracee_read_file(tid, "status", status, sizeof(status));
    return *status && tracee_ignored_signals(status) & procfs_signal_bit(signal);
}

/* A program that has another stack for its handlers has one for SIGSEGV, to survive an overflow. */
static bool may_have_alternate_stack(pid_t tid)
{
    char status[STATUS_MAX_BYTES];
    tracee_read_file(tid, "status", status, sizeof(status));
    return !*status || procfs_number(status, "SigCgt", 0, 16) & procfs_signal_bit(SIGSEGV);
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

/* With TRACESYSGOOD, the stop has no signal that the tracer's death could deliver. */
static enum eintr_outcome resume_until_call(struct lwp *lwp)
{
    lwp->reentering = true;
    lwp->signal = 0;
    ptrace(PTRACE_SETOPTIONS, lwp->tid, NULL, (long)PTRACE_O_TRACESYSGOOD);
    ptrace(PTRACE_SYSCALL, lwp->tid, NULL, NULL);
    return EINTR_RESUMED;
}

static bool program_notices(const struct lwp *lwp, enum tracer_stop stop)
{
    return stop == STOPPED_BY_JOB_CONTROL ||
           (stop == STOPPED_BY_SIGNAL && !signal_is_ignored(lwp->tid, lwp->signal));
}

static enum eintr_outcome go_on_reentering(struct lwp *lwp, enum tracer_stop stop,
                                           struct regset *regset)
{
    struct system_call call;
    lwp->reentering = false;
    if (stop == STOPPED_AT_CALL) {
        /* The register of the result still has the argument. Only the copy is changed. */
        arch_decode_call(regset, &call);
        regset->first_argument = (uint64_t)call.result;
        arch_set_call_result(regset, -ERESTARTNOHAND);
        return EINTR_SETTLED;
    }
    if (!program_notices(lwp, stop))
        return resume_until_call(lwp);
    arch_set_call_result(regset, -EINTR);
    regset_store(lwp->tid, regset);
    return EINTR_SETTLED;
}

/* A thread that is returning from a signal handler has the registers of the call that the signal
 * interrupted, but not its first argument. That EINTR is the program's own. */
static enum eintr_outcome start_reentering(struct lwp *lwp, struct regset *regset)
{
    struct system_call call;
    struct registers registers = arch_decode_registers(regset);
    arch_decode_call(regset, &call);
    if (!was_seen_in_call(lwp, &call, &registers)) {
        if (has_stale_sigframe(lwp->tid, &registers)) {
            regset->position = CALL_NOT_NEAR;
            return EINTR_SETTLED;
        }
        if (regset->first_argument == LOST_ARGUMENT || may_have_alternate_stack(lwp->tid))
            return EINTR_STAYS;
    }
    arch_set_call_result(regset, -ERESTARTNOHAND);
    regset_store(lwp->tid, regset);
    return resume_until_call(lwp);
}

enum eintr_outcome eintr_repair(struct lwp *lwp, enum tracer_stop stop, struct regset *regset)
{
    struct system_call call;
    if (lwp->reentering)
        return go_on_reentering(lwp, stop, regset);
    if (!arch_decode_call(regset, &call))
        return EINTR_SETTLED;
    /* The check for a short count needs the argument too. */
    if (call.result == -EINTR || short_transfer_is_possible(&call))
        regset_recover_argument(lwp->tid, regset, false);
    if (call.result != -EINTR || !call_can_be_repeated(&call) || stop == STOPPED_BY_JOB_CONTROL)
        return EINTR_SETTLED;
    if (arch.settles_calls_early)
        return program_notices(lwp, stop) ? EINTR_SETTLED : start_reentering(lwp, regset);
    arch_set_call_result(regset, -ERESTARTNOHAND);
    regset_store(lwp->tid, regset);
    return EINTR_SETTLED;
}
