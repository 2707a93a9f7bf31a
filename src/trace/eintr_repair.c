/* Implements eintr_repair.h.
 *
 * If the kernel settles a call after the stop, changing its result to ERESTARTNOHAND is all that it
 * takes. Otherwise the thread is moved back to the call. A handler that ran there would be followed
 * by the call again, so EINTR is put back if a signal has come by the time of the release. To the
 * program, a signal that comes after that has come just before the call. */
#include "eintr_repair.h"

#include <errno.h>

#include "lwpstack/target_activity.h"
#include "registers.h"
#include "short_transfer.h"
#include "tracee_signals.h"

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
    return call->number != SYS_rt_sigtimedwait &&
           syscall_replaces_mask(call->number, call->arguments);
}

/* A thread that is returning from a signal handler has the registers of the call that the signal
 * interrupted, but not its first argument. That EINTR is the program's own. */
static bool move_back_if_exact(struct lwp *lwp, struct regset *regset)
{
    struct system_call call;
    struct registers registers = arch_decode_registers(regset);
    arch_decode_call(regset, &call);
    if (!was_seen_in_call(lwp, &call, &registers) &&
        (tracee_may_have_alternate_stack(lwp->tid) ||
         tracee_has_stale_sigframe(lwp->tid, &registers)))
        return false;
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
        return move_back_if_exact(lwp, regset) || tracee_gets_signal(lwp->tid, lwp->signal);
    arch_set_call_result(regset, -ERESTARTNOHAND);
    regset_store(lwp->tid, regset);
    return true;
}

void eintr_repair_finish(struct lwp *lwp)
{
    struct regset regset;
    if (lwp->moved_back && tracee_gets_signal(lwp->tid, lwp->signal) &&
        regset_fetch(lwp->tid, &regset)) {
        arch_set_call_result(&regset, -EINTR);
        regset_store(lwp->tid, &regset);
    }
    lwp->moved_back = false;
}
