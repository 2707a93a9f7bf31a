/* The registers in a perf sample on x86-64. */
#include <asm/perf_regs.h>

#include "perf_event.h"

#define BIT(number) (UINT64_C(1) << (number))

const uint64_t arch_perf_register_mask =
    (BIT(PERF_REG_X86_IP + 1) - 1) | (BIT(PERF_REG_X86_R15 + 1) - BIT(PERF_REG_X86_R8));

struct perf_sample arch_decode_perf_registers(struct reader *values, bool in_kernel)
{
    /* The DWARF numbers, in perf's order: rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, r8 to r15.
     */
    static const int numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    struct perf_sample sample = {0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        registers_set(&sample.registers, numbers[i], reader_uint(values, sizeof(uint64_t)));
    /* The syscall instruction leaves its return address in rcx. A page fault does not. */
    sample.in_syscall = in_kernel && sample.registers.value[numbers[PERF_REG_X86_CX]] ==
                                         sample.registers.value[arch.pc];
    return sample;
}
