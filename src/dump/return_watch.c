/* A rank that spins in a collective, in a loop with no variable, looks the same at every step. Only
 * the return of the call shows that it gets on, so a hardware breakpoint counts that. */
#include "lwpstack/dump.h"

/* Returns 0 if the stack does not show the address for certain. */
static remote_addr return_address(const struct thread *thread, const struct known_call *call)
{
    if (thread->approximate || thread->native_truncated)
        return 0;
    if (call->frame->kind == FRAME_PYTHON)
        return thread_innermost_python(thread)->address;
    const struct frame *caller = call->frame, *end = thread->frames.items + thread->frames.count;
    while (caller < end && caller->address == call->frame->address)
        caller++;
    return caller < end ? caller->address : 0;
}

int return_watch_open(const struct process *process, struct thread *thread, enum stop_mode stop)
{
    struct known_call call = known_call_of(process, thread);
    /* A rendezvous comes only once, and a thread that sleeps with no timeout is seen to wake. */
    bool is_repeated =
        call.kind == CALL_COLLECTIVE || call.kind == CALL_MESSAGE || call.kind == CALL_GPU;
    if (!is_repeated || (thread->wait && thread->wait->timeout == TIMEOUT_NONE))
        return -1;
    remote_addr address = stop == STOP_NONE ? 0 : return_address(thread, &call);
    int breakpoint = address ? hw_breakpoint_open(thread->tid, address) : -1;
    thread->may_repeat = breakpoint < 0 && !thread->counters;
    return breakpoint;
}
