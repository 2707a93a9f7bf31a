/* Implements running_handlers.h. */
#include "running_handlers.h"

#include "lwpstack/procfs.h"
#include "tracee_signals.h"

/* Each call takes two stops. faulthandler makes about ten calls for each frame that it prints. */
#define MAX_STOPS 4000

/* A handler runs with its signal blocked, or others. Only then can an ignored signal be kept
 * waiting until the very moment of its return. */
void running_handlers_start(struct running_handlers *handlers, pid_t tid)
{
    *handlers = (struct running_handlers){
        .unfollowed_mask = arch.settles_calls_early ? tracee_signal_mask(tid, "SigBlk") : 0};
}

/* The return from a handler restores the earlier mask. So does the program, for its own reasons. */
enum missed_return running_handlers_missed_return(struct running_handlers *handlers, pid_t tid,
                                                  const struct regset *registers)
{
    if (!handlers->unfollowed_mask ||
        !(handlers->unfollowed_mask & ~tracee_signal_mask(tid, "SigBlk")))
        return NO_RETURN_MISSED;
    handlers->unfollowed_mask = 0;
    if (registers->position != CALL_BEHIND)
        return NO_RETURN_MISSED;
    struct registers decoded = arch_decode_registers(registers);
    if (tracee_has_stale_sigframe(tid, &decoded))
        return RETURN_MISSED;
    return tracee_may_have_alternate_stack(tid) ? RETURN_MAY_BE_MISSED : NO_RETURN_MISSED;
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
        running_handlers_start(handlers, tid);
    return false;
}
