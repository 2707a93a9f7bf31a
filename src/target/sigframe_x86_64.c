/* Reads the signal frame that the kernel saves on the stack for a handler. If a handler has raised
 * the fatal signal, this frame is a core's only record of the original fault. */
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "lwpstack/target.h"

/* An upper bound for a signal frame, which includes the processor's extended (XSAVE) state. */
#define SIGFRAME_MAX_BYTES ((size_t)16 << 10)

/* Whether the opcode at `pc` is 0xf6 or 0xf7, the group that has div and idiv. An operand-size
 * prefix (0x66) and a REX prefix (0x40 to 0x4f) may come before it. */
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

/* Whether a syscall instruction (0x0f 0x05) is at `pc` or just before it. A signal that interrupts
 * a system call leaves the pc after that instruction, or on it if the call is to be restarted. */
static bool is_at_syscall(struct target *target, remote_addr pc)
{
    uint8_t code[4] = {0};
    target_read_some(target, pc - 2, code, sizeof(code));
    return memmem(code, sizeof(code), "\x0f\x05", 2);
}

struct signal_info target_read_saved_fault(struct target *target, remote_addr context, int number)
{
    /* The processor's exception numbers. */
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
    /* The saved trap number is that of the thread's last trap, even if this signal has another
     * cause. A signal at a system call is no fault, but the process may have raised it with tgkill,
     * whose first and third arguments are the PID and the signal. */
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
    /* In a saved context, rsp is directly followed by rip. */
    const remote_addr sp_and_pc[] = {signal->sp, signal->pc};
    remote_addr found[2], top = signal->sp & ~(sizeof(remote_addr) - 1);
    for (size_t depth = arch.red_zone; depth < SIGFRAME_MAX_BYTES; depth += sizeof(remote_addr)) {
        if (target_read(target, top - depth, found, sizeof(found)) &&
            memcmp(found, sp_and_pc, sizeof(found)) == 0)
            return top - depth - offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]);
    }
    return 0;
}
