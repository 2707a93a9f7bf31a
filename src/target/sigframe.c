/* Reads the signal frame that the kernel saves on the stack for a handler. If a handler has raised
 * the fatal signal, this frame is a core's only record of the original fault. */
#include <string.h>

#include "lwpstack/target.h"

bool signal_is_crash(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT || number == arch.trap_signal;
}

struct signal_info target_read_saved_fault(struct target *target, remote_addr context, int number)
{
    uint64_t saved[CONTEXT_MAX_BYTES / sizeof(uint64_t)] = {0};
    if (target_read_some(target, context, saved, sizeof(saved)) <
        arch_context_words() * sizeof(*saved))
        return (struct signal_info){0};
    struct registers registers = arch_context_registers(saved);
    struct signal_info signal = {
        .number = number, .pc = registers.value[arch.pc], .sp = registers.value[arch.sp]};
    struct insn_window code = target_read_code(target, signal.pc);
    /* A signal at a system call is no fault, but the process may have raised it. */
    if (insn_call_position(&code) != CALL_NOT_NEAR) {
        signal.code = SI_TKILL;
        signal.sender = target_facts(target)->inner_pid ?: target_facts(target)->pid;
        return arch_context_raised(saved, signal.sender, number) ? signal : (struct signal_info){0};
    }
    struct saved_fault fault = arch_context_fault(saved, &code, number);
    signal.address = fault.address;
    signal.code = fault.code;
    if (number == SIGSEGV && fault.code == SEGV_MAPERR && target_mapping_at(target, fault.address))
        signal.code = SEGV_ACCERR;
    return fault.code ? signal : (struct signal_info){0};
}

remote_addr target_find_stale_sigframe(struct target *target, const struct signal_info *signal)
{
    const remote_addr sp_and_pc[] = {signal->sp, signal->pc};
    remote_addr found[2], top = signal->sp & ~(sizeof(remote_addr) - 1);
    for (size_t depth = arch.red_zone; depth < SIGFRAME_MAX_BYTES; depth += sizeof(remote_addr)) {
        if (target_read(target, top - depth, found, sizeof(found)) &&
            memcmp(found, sp_and_pc, sizeof(found)) == 0)
            return top - depth - arch.context_sp;
    }
    return 0;
}
