/* Implements running_handlers.h. */
#include "running_handlers.h"

#include "lwpstack/procfs.h"
#include "tracee_signals.h"

/* Each call takes two stops. faulthandler makes about ten calls for each frame that it prints. */
#define MAX_STOPS 4000

/* A signal is blocked while its handler runs. */
void running_handlers_start(struct running_handlers *handlers, pid_t tid)
{
    *handlers = (struct running_handlers){
        .may_have_missed_one = arch.settles_calls_early && tracee_signal_mask(tid, "SigBlk") &
                                                               tracee_signal_mask(tid, "SigCgt")};
}

bool running_handlers_missed_return(struct running_handlers *handlers, pid_t tid,
                                    const struct regset *registers)
{
    if (!handlers->may_have_missed_one || registers->position != CALL_BEHIND)
        return false;
    struct registers decoded = arch_decode_registers(registers);
    handlers->may_have_missed_one = !tracee_has_stale_sigframe(tid, &decoded);
    return !handlers->may_have_missed_one;
}

bool running_handlers_update(struct running_handlers *handlers, pid_t tid, enum repair_stop stop,
                             int signal, const struct regset *registers)
{
    struct system_call call;
    if (!arch.settles_calls_early)
        return false;
    bool is_at_call = arch_decode_call(registers, &call);
    if (signal && (is_at_call || handlers->count) &&
        tracee_signal_mask(tid, "SigCgt") & procfs_signal_bit(signal)) {
        handlers->count++;
        handlers->stops_left = MAX_STOPS;
        return false;
    }
    if (!handlers->count || stop != REPAIR_AT_ENTRY)
        return false;
    if (handlers->returning) {
        handlers->returning = false;
        handlers->count--;
        return true;
    }
    handlers->returning = is_at_call && call.number == SYS_rt_sigreturn;
    if (!handlers->returning && --handlers->stops_left <= 0)
        *handlers = (struct running_handlers){.may_have_missed_one = true};
    return false;
}
