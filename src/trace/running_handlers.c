/* Implements running_handlers.h. */
#include "running_handlers.h"

#include "lwpstack/procfs.h"

/* Each call takes two stops. faulthandler makes about ten calls for each frame that it prints. */
#define MAX_STOPS 4000

static bool has_handler(pid_t tid, int signal)
{
    SCOPED_ARENA(arena);
    const char *status = procfs_read(&arena, tid, "status", NULL) ?: "";
    return procfs_number(status, "SigCgt", 0, 16) & procfs_signal_bit(signal);
}

bool running_handlers_update(struct running_handlers *handlers, pid_t tid, enum repair_stop stop,
                             int signal, const struct regset *registers)
{
    struct system_call call;
    if (!arch.settles_calls_early)
        return false;
    bool is_at_call = arch_decode_call(registers, &call);
    if (signal && (is_at_call || handlers->count) && has_handler(tid, signal)) {
        if (!handlers->count++)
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
        handlers->count = 0;
    return false;
}
