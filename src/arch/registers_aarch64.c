/* The registers of aarch64. A system call has its number in x8, and x0 holds first its first
 * argument and then its result. A regset, a perf sample and DWARF all order the registers alike. */
#include <elf.h>
#include <linux/hw_breakpoint.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "lwpstack/arch.h"

#define INSN_BYTES 4

enum {
    X0,
    X1,
    X2,
    X3,
    X4,
    X5,
    X8 = 8,
    X19 = 19,
    X29 = 29,
    X30,
    SP,
    PC,
    PSTATE
};

/* The bit of PSTATE that is set while 32-bit code runs. */
#define STATE_32_BIT 0x10

const struct arch arch = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .address_bits = 48,
    .pc = PC,
    .sp = SP,
    .fp = X29,
    .lr = X30,
    .preserved = REGISTER_BIT(X29 + 1) - REGISTER_BIT(X19),
    .syscall_arguments = {X0, X1, X2, X3, X4, X5},
    .insn_alignment = INSN_BYTES,
    .analyses_frames = true,
    .signs_return_addresses = true,
    .settles_calls_early = true,
    .call_note = NT_ARM_SYSTEM_CALL,
    .tls_note = NT_ARM_TLS,
    .glibc_tid_offset = 0xd0,
    /* The struct ends at that address. glibc's has grown from 0x6f0 to 0x740 bytes. */
    .pthread_max_distance = 0xc00,
    .sigframe_context = sizeof(siginfo_t),
    .context_sp = offsetof(ucontext_t, uc_mcontext.sp),
    .trap_signal = SIGTRAP,
    .perf_registers = REGISTER_BIT(PC + 1) - 1,
    .breakpoint_length = HW_BREAKPOINT_LEN_4,
};

struct registers arch_decode_registers(const struct regset *regset)
{
    struct registers registers = {.known = REGISTER_BIT(PC + 1) - 1};
    memcpy(registers.value, regset->general, sizeof(registers.value));
    if (regset->position == CALL_AHEAD)
        registers.value[PC] += INSN_BYTES;
    return registers;
}

remote_addr arch_decode_tls(const struct regset *regset)
{
    return regset->tls;
}

/* Nothing shows which code for restarting a call had, so all count as ERESTARTNOHAND. */
bool arch_decode_call(const struct regset *regset, struct system_call *call)
{
    memcpy(call->arguments, &regset->general[X0], sizeof(call->arguments));
    call->number = regset->position == CALL_NOT_NEAR ? -1 : (int)regset->general[X8];
    call->result = regset->position == CALL_AHEAD ? -ERESTARTNOHAND : (int64_t)regset->general[X0];
    if (regset->position == CALL_BEHIND)
        call->arguments[0] = regset->first_argument;
    return call->number >= 0;
}

bool arch_call_is_native(const struct regset *regset)
{
    return !(regset->general[PSTATE] & STATE_32_BIT);
}

static void move_behind_call(struct regset *regset)
{
    if (regset->position != CALL_AHEAD)
        return;
    regset->first_argument = regset->general[X0];
    regset->general[PC] += INSN_BYTES;
    regset->position = CALL_BEHIND;
}

static void move_to_call(struct regset *regset, uint64_t first_argument)
{
    regset->general[X0] = first_argument;
    regset->general[PC] -= INSN_BYTES;
    regset->position = CALL_AHEAD;
}

/* The kernel has already looked for a code for restarting, so the program would get it as an error.
 * The thread is therefore put where the kernel would have put it. */
void arch_set_call_result(struct regset *regset, int64_t result)
{
    move_behind_call(regset);
    if (syscall_result_repeats(result))
        move_to_call(regset, regset->first_argument);
    else
        regset->general[X0] = (elf_greg_t)result;
}

void arch_rewind_to_call(struct regset *regset, const struct system_call *call)
{
    move_behind_call(regset);
    memcpy(&regset->general[X0], call->arguments, sizeof(call->arguments));
    regset->general[X8] = (elf_greg_t)call->number;
    move_to_call(regset, call->arguments[0]);
}

struct registers arch_decode_perf_registers(struct reader *values)
{
    struct registers registers = {0};
    for (int number = X0; number <= PC; number++)
        registers_set(&registers, number, reader_uint(values, sizeof(uint64_t)));
    return registers;
}

/* The instruction `svc` changes no register. */
bool arch_entered_by_syscall(const struct registers *registers)
{
    (void)registers;
    return false;
}
