/* Implements registers.h for x86-64, where a system call's result is in rax. */
#include "registers.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#define INDEX_OF(name) (offsetof(struct user_regs_struct, name) / sizeof(elf_greg_t))
#define SYSCALL_INSTRUCTION_SIZE 2
#define CODE_SEGMENT_64_BIT 0x33

static const size_t argument_indexes[] = {INDEX_OF(rdi), INDEX_OF(rsi), INDEX_OF(rdx),
                                          INDEX_OF(r10), INDEX_OF(r8),  INDEX_OF(r9)};

bool arch_fetch_registers(pid_t tid, bool undo_eintr, elf_gregset_t registers)
{
    if (ptrace(PTRACE_GETREGS, tid, NULL, registers) != 0)
        return false;
    if (undo_eintr && arch_syscall_was_interrupted(registers)) {
        arch_set_call_result(registers, -ERESTARTNOHAND);
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), registers[INDEX_OF(rax)]);
    }
    return true;
}

void arch_store_registers(pid_t tid, const elf_gregset_t registers)
{
    ptrace(PTRACE_SETREGS, tid, NULL, registers);
}

bool arch_decode_call(const elf_gregset_t registers, struct system_call *call)
{
    call->number = (long)registers[INDEX_OF(orig_rax)];
    call->result = arch_call_result(registers);
    for (size_t i = 0; i < COUNT_OF(argument_indexes); i++)
        call->arguments[i] = registers[argument_indexes[i]];
    /* The instruction `syscall` leaves its return address in rcx, which `int 0x80` does not. */
    return call->number >= 0 && registers[INDEX_OF(cs)] == CODE_SEGMENT_64_BIT &&
           registers[INDEX_OF(rcx)] == registers[INDEX_OF(rip)];
}

int64_t arch_call_result(const elf_gregset_t registers)
{
    return (int64_t)registers[INDEX_OF(rax)];
}

void arch_set_call_result(elf_gregset_t registers, int64_t result)
{
    registers[INDEX_OF(rax)] = (elf_greg_t)result;
}

void arch_rewind_to_call(elf_gregset_t registers, const struct system_call *call)
{
    registers[INDEX_OF(rip)] -= SYSCALL_INSTRUCTION_SIZE;
    registers[INDEX_OF(rax)] = (elf_greg_t)call->number;
    registers[INDEX_OF(orig_rax)] = (elf_greg_t)-1;
    for (size_t i = 0; i < COUNT_OF(argument_indexes); i++)
        registers[argument_indexes[i]] = call->arguments[i];
}
