/* The context that the kernel saves on the stack for a signal handler, on x86-64. */
#include <signal.h>
#include <ucontext.h>

#include "lwpstack/arch_insn.h"

#define FIRST_REGISTER (offsetof(ucontext_t, uc_mcontext.gregs) / sizeof(uint64_t))

/* The processor's exception numbers. */
enum {
    TRAP_DIVIDE_ERROR = 0,
    TRAP_INVALID_OPCODE = 6,
    TRAP_GENERAL_PROTECTION = 13,
    TRAP_PAGE_FAULT = 14
};

size_t arch_context_words(void)
{
    return FIRST_REGISTER + REG_RIP + 1;
}

struct registers arch_context_registers(const uint64_t *context)
{
    static const int in_dwarf_order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                         REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                         REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    struct registers registers = {0};
    for (size_t i = 0; i < COUNT_OF(in_dwarf_order); i++)
        registers_set(&registers, (int)i, context[FIRST_REGISTER + in_dwarf_order[i]]);
    return registers;
}

/* Whether the opcode is 0xf6 or 0xf7, the group that has div and idiv. An operand-size prefix
 * (0x66) and a REX prefix (0x40 to 0x4f) may come before it. */
static bool is_division(const uint8_t *at)
{
    if (*at == 0x66)
        at++;
    if ((*at & 0xf0) == 0x40)
        at++;
    return (*at & 0xfe) == 0xf6;
}

struct saved_fault arch_context_fault(const uint64_t *context, const struct insn_window *code,
                                      int signal)
{
    const uint64_t *saved = context + FIRST_REGISTER;
    uint64_t trap = saved[REG_TRAPNO];
    struct saved_fault fault = {.address = saved[trap == TRAP_PAGE_FAULT ? REG_CR2 : REG_RIP]};
    if (signal == SIGSEGV && trap == TRAP_PAGE_FAULT)
        fault.code = SEGV_MAPERR;
    else if (signal == SIGSEGV && trap == TRAP_GENERAL_PROTECTION)
        fault.code = SI_KERNEL;
    else if (signal == SIGBUS && trap == TRAP_PAGE_FAULT)
        fault.code = BUS_ADRERR;
    else if (signal == SIGILL && trap == TRAP_INVALID_OPCODE)
        fault.code = ILL_ILLOPN;
    else if (signal == SIGFPE && trap == TRAP_DIVIDE_ERROR && is_division(code->after))
        fault.code = FPE_INTDIV;
    return fault;
}

/* The call's number has made way for its result, but its first and third arguments are there. */
bool arch_context_raised(const uint64_t *context, pid_t pid, int signal)
{
    const uint64_t *saved = context + FIRST_REGISTER;
    return saved[REG_RDI] == (uint64_t)pid && saved[REG_RDX] == (uint64_t)signal;
}
