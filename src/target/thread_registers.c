/* Fills in what a thread's registers say about it. */
#include <errno.h>
#include <string.h>

#include "backend.h"

void lwp_set_sleep_registers(struct lwp *lwp, remote_addr sp, remote_addr pc)
{
    lwp->registers.known = 0;
    registers_set(&lwp->registers, arch.sp, sp);
    registers_set(&lwp->registers, arch.pc, pc);
    /* Unwinding can need the argument registers: vfork keeps its return address in one of them. */
    for (size_t i = 0; lwp->syscall >= 0 && i < COUNT_OF(lwp->arguments); i++)
        registers_set(&lwp->registers, arch.syscall_arguments[i], lwp->arguments[i]);
}

/* EINTR means that a call did nothing, except from close, which has freed the descriptor. */
static bool is_interrupted(const struct system_call *call)
{
    return syscall_result_repeats(call->result) || call->result == -ERESTART_RESTARTBLOCK ||
           (call->result == -EINTR && call->number != SYS_close);
}

void lwp_set_registers(struct target *target, struct lwp *lwp, const struct regset *regset)
{
    lwp->registers = arch_decode_registers(regset);
    lwp->sp_may_be_stale = false;
    lwp->thread_pointer = target_pthread_of_tls(target, arch_decode_tls(regset));
    lwp->stopped_asleep =
        arch_decode_call(regset, &lwp->finished) && is_interrupted(&lwp->finished);
    if (!lwp->stopped_asleep)
        return;
    /* The thread may have entered another system call since /proc was last read. */
    lwp->syscall = lwp->finished.number;
    memcpy(lwp->arguments, lwp->finished.arguments, sizeof(lwp->arguments));
    lwp->finished.number = -1;
}

struct signal_info signal_info_of(const siginfo_t *info, const struct registers *registers)
{
    /* The code is positive if the kernel generated the signal, and not if a process sent it. */
    bool sent = info->si_code <= 0;
    return (struct signal_info){
        .number = info->si_signo,
        .code = info->si_code,
        .address = sent ? 0 : (uintptr_t)info->si_addr,
        .sender = sent ? info->si_pid : 0,
        .pc = registers->value[arch.pc],
        .sp = registers->value[arch.sp],
    };
}
