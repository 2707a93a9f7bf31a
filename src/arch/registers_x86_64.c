/* The registers of x86-64. In a system call, orig_rax has its number and rax its result. */
#include <asm/perf_regs.h>
#include <elf.h>
#include <signal.h>
#include <sys/user.h>
#include <ucontext.h>

#include "lwpstack/arch.h"

#define INDEX_OF(name) (offsetof(struct user_regs_struct, name) / sizeof(elf_greg_t))
#define SYSCALL_INSTRUCTION_SIZE 2
#define CODE_SEGMENT_64_BIT 0x33

/* The DWARF register numbers. */
enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP
};

const struct arch arch = {
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    .address_bits = 47,
    .pc = RIP,
    .sp = RSP,
    .fp = RBP,
    .lr = NO_REGISTER,
    .preserved = 1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
    .syscall_arguments = {RDI, RSI, RDX, R10, R8, R9},
    .red_zone = 128,
    .insn_alignment = 1,
    .glibc_tid_offset = 0x2d0,
    .context_sp = offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]),
    .trap_signal = SIGILL,
    .perf_registers = (REGISTER_BIT(PERF_REG_X86_IP + 1) - 1) |
                      (REGISTER_BIT(PERF_REG_X86_R15 + 1) - REGISTER_BIT(PERF_REG_X86_R8)),
    .breakpoint_length = sizeof(long),
    .can_stop_at_breakpoint = true,
};

/* Where a regset has each register, by its DWARF number. */
static const size_t indexes[] = {
    INDEX_OF(rax), INDEX_OF(rdx), INDEX_OF(rcx), INDEX_OF(rbx), INDEX_OF(rsi), INDEX_OF(rdi),
    INDEX_OF(rbp), INDEX_OF(rsp), INDEX_OF(r8),  INDEX_OF(r9),  INDEX_OF(r10), INDEX_OF(r11),
    INDEX_OF(r12), INDEX_OF(r13), INDEX_OF(r14), INDEX_OF(r15), INDEX_OF(rip)};

struct registers arch_decode_registers(const struct regset *regset)
{
    struct registers registers = {0};
    for (size_t i = 0; i < COUNT_OF(indexes); i++)
        registers_set(&registers, (int)i, regset->general[indexes[i]]);
    return registers;
}

remote_addr arch_decode_tls(const struct regset *regset)
{
    return regset->general[INDEX_OF(fs_base)];
}

bool arch_decode_call(const struct regset *regset, struct system_call *call)
{
    call->number = (long)regset->general[INDEX_OF(orig_rax)];
    call->result = (int64_t)regset->general[INDEX_OF(rax)];
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = regset->general[indexes[arch.syscall_arguments[i]]];
    return call->number >= 0;
}

/* The instruction `syscall` leaves its return address in rcx, which `int 0x80` does not. */
bool arch_call_is_native(const struct regset *regset)
{
    return regset->general[INDEX_OF(cs)] == CODE_SEGMENT_64_BIT &&
           regset->general[INDEX_OF(rcx)] == regset->general[INDEX_OF(rip)];
}

void arch_set_call_result(struct regset *regset, int64_t result)
{
    regset->general[INDEX_OF(rax)] = (elf_greg_t)result;
}

void arch_rewind_to_call(struct regset *regset, const struct system_call *call)
{
    regset->general[INDEX_OF(rip)] -= SYSCALL_INSTRUCTION_SIZE;
    regset->general[INDEX_OF(rax)] = (elf_greg_t)call->number;
    regset->general[INDEX_OF(orig_rax)] = (elf_greg_t)-1;
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        regset->general[indexes[arch.syscall_arguments[i]]] = call->arguments[i];
}

struct registers arch_decode_perf_registers(struct reader *values)
{
    static const int order[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP,
                                R8,  R9,  R10, R11, R12, R13, R14, R15};
    struct registers registers = {0};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        registers_set(&registers, order[i], reader_uint(values, sizeof(uint64_t)));
    return registers;
}

/* A page fault does not leave its return address in rcx. */
bool arch_entered_by_syscall(const struct registers *registers)
{
    return registers->value[RCX] == registers->value[RIP];
}
