/* Implements registers.h for x86-64, where a system call's result is in rax. */
#include "registers.h"

#include <sys/ptrace.h>
#include <sys/user.h>

/* The kernel's internal code for "restart the system call, unless a signal handler runs first". */
#define ERESTARTNOHAND 514

bool arch_fetch_registers(pid_t tid, bool undo_eintr, elf_gregset_t registers)
{
    if (ptrace(PTRACE_GETREGS, tid, NULL, registers) != 0)
        return false;
    if (undo_eintr && arch_syscall_was_interrupted(registers)) {
        elf_greg_t *result = &registers[offsetof(struct user_regs_struct, rax) / sizeof(*result)];
        *result = (elf_greg_t)-ERESTARTNOHAND;
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), *result);
    }
    return true;
}
