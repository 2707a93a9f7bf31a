/* The context that the kernel saves on the stack for a signal handler, on aarch64. */
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "lwpstack/arch_insn.h"

#define WORD_OF(member) (offsetof(ucontext_t, uc_mcontext.member) / sizeof(uint64_t))

/* The classes of exception, which are the high bits of the syndrome register (ESR). */
#define CLASS_SHIFT 26
#define CLASS_MASK 0x3f
enum {
    CLASS_INSTRUCTION_ABORT = 0x20,
    CLASS_PC_ALIGNMENT = 0x22,
    CLASS_DATA_ABORT = 0x24,
    CLASS_SP_ALIGNMENT = 0x26,
};
/* The low bits of an abort's syndrome say what went wrong. */
#define STATUS_MASK 0x3f
#define STATUS_ALIGNMENT 0x21

size_t arch_context_words(void)
{
    return WORD_OF(pc) + 1;
}

struct registers arch_context_registers(const uint64_t *context)
{
    struct registers registers = {.known = REGISTER_BIT(MAX_REGISTERS) - 1};
    memcpy(registers.value, context + WORD_OF(regs), sizeof(registers.value));
    return registers;
}

/* Records follow the registers, each with a magic number and its size. Returns the syndrome from
 * its record, or 0 if there is none. */
static uint64_t find_syndrome(const uint64_t *context)
{
    struct reader records = reader_of(context, CONTEXT_MAX_BYTES);
    for (size_t at = offsetof(ucontext_t, uc_mcontext.__reserved), size = 1; size; at += size) {
        uint64_t magic = reader_uint_at(&records, at, sizeof(uint32_t));
        size = reader_uint(&records, sizeof(uint32_t));
        if (magic == ESR_MAGIC)
            return reader_uint(&records, sizeof(uint64_t));
    }
    return 0;
}

struct saved_fault arch_context_fault(const uint64_t *context, const struct insn_window *code,
                                      int signal)
{
    (void)code;
    uint64_t syndrome = find_syndrome(context), class = syndrome >> CLASS_SHIFT & CLASS_MASK;
    bool is_abort = class == CLASS_INSTRUCTION_ABORT || class == CLASS_DATA_ABORT;
    bool is_misaligned = class == CLASS_PC_ALIGNMENT || class == CLASS_SP_ALIGNMENT ||
                         (is_abort && (syndrome & STATUS_MASK) == STATUS_ALIGNMENT);
    struct saved_fault fault = {.address =
                                    context[is_abort ? WORD_OF(fault_address) : WORD_OF(pc)]};
    if (signal == SIGBUS && is_misaligned)
        fault.code = BUS_ADRALN;
    else if (signal == SIGBUS && is_abort)
        fault.code = BUS_ADRERR;
    else if (signal == SIGSEGV && is_abort)
        fault.code = SEGV_MAPERR;
    else if (signal == SIGILL && !is_abort) /* an undefined instruction leaves no other record */
        fault.code = ILL_ILLOPC;
    return fault;
}

/* The first argument, the PID, has made way for the result. But the call's number is there. */
bool arch_context_raised(const uint64_t *context, pid_t pid, int signal)
{
    (void)pid;
    const uint64_t *saved = context + WORD_OF(regs);
    return (saved[8] == SYS_tgkill && saved[2] == (uint64_t)signal) ||
           (saved[8] == SYS_tkill && saved[1] == (uint64_t)signal);
}
