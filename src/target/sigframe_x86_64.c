/* The context that the kernel saves on the stack for a signal handler. In a core, it is all that
 * tells of the fault behind a signal that a handler raised. */
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "lwpstack/target.h"

/* The kernel's frame, with the largest state of the processor's. */
#define SIGFRAME_MAX_BYTES ((size_t)16 << 10)

static bool is_division_at(struct target *target, remote_addr pc)
{
    uint8_t code[3] = {0}, *at = code;
    target_read_some(target, pc, code, sizeof(code));
    if (*at == 0x66)
        at++;
    if ((*at & 0xf0) == 0x40)
        at++;
    return (*at & 0xfe) == 0xf6;
}

/* A thread that a signal takes out of a call stands after that instruction, or on it to repeat it.
 */
static bool is_at_syscall(struct target *target, remote_addr pc)
{
    uint8_t code[4] = {0};
    target_read_some(target, pc - 2, code, sizeof(code));
    return memmem(code, sizeof(code), "\x0f\x05", 2);
}

struct signal_info target_read_saved_fault(struct target *target, remote_addr context, int number)
{
    enum {
        TRAP_DIVIDE_ERROR = 0,
        TRAP_INVALID_OPCODE = 6,
        TRAP_GENERAL_PROTECTION = 13,
        TRAP_PAGE_FAULT = 14
    };
    gregset_t saved;
    if (!target_read(target, context + offsetof(ucontext_t, uc_mcontext), saved, sizeof(saved)))
        return (struct signal_info){0};
    struct signal_info fault = {
        .number = number, .pc = (remote_addr)saved[REG_RIP], .sp = (remote_addr)saved[REG_RSP]};
    greg_t trap = saved[REG_TRAPNO];
    fault.address = trap == TRAP_PAGE_FAULT ? (remote_addr)saved[REG_CR2] : fault.pc;
    pid_t own_pid = target_facts(target)->inner_pid ?: target_facts(target)->pid;
    /* The number of the trap stays from the last one, whatever signal comes. */
    if (is_at_syscall(target, fault.pc)) {
        bool raised = saved[REG_RDI] == own_pid && saved[REG_RDX] == number;
        if (!raised)
            return (struct signal_info){0};
        return (struct signal_info){
            .number = number, .code = SI_TKILL, .sender = own_pid, .pc = fault.pc, .sp = fault.sp};
    }
    if (number == SIGSEGV && trap == TRAP_PAGE_FAULT)
        fault.code = target_mapping_at(target, fault.address) ? SEGV_ACCERR : SEGV_MAPERR;
    else if (number == SIGSEGV && trap == TRAP_GENERAL_PROTECTION)
        fault.code = SI_KERNEL;
    else if (number == SIGBUS && trap == TRAP_PAGE_FAULT)
        fault.code = BUS_ADRERR;
    else if (number == SIGILL && trap == TRAP_INVALID_OPCODE)
        fault.code = ILL_ILLOPN;
    else if (number == SIGFPE && trap == TRAP_DIVIDE_ERROR && is_division_at(target, fault.pc))
        fault.code = FPE_INTDIV;
    else
        fault.number = 0;
    return fault;
}

remote_addr target_find_stale_sigframe(struct target *target, const struct signal_info *signal)
{
    const remote_addr sp_and_pc[] = {signal->sp, signal->pc};
    remote_addr found[2], top = signal->sp & ~(sizeof(remote_addr) - 1);
    for (size_t depth = arch.red_zone; depth < SIGFRAME_MAX_BYTES; depth += sizeof(remote_addr)) {
        if (target_read(target, top - depth, found, sizeof(found)) &&
            memcmp(found, sp_and_pc, sizeof(found)) == 0)
            return top - depth - offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]);
    }
    return 0;
}
