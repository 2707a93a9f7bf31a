/* What lwpstack knows about the processor that it is built for: registers, the way that system
 * calls and signals use them, and where the C library keeps a thread's descriptor. arch_insn.h has
 * the instructions, and arch_syscalls.h the calls' numbers.
 *
 * Each processor implements this in files of its own, src/arch/NAME_PROCESSOR.c. The functions only
 * decode what their caller has read. Other code asks `arch` what the processor has, and never which
 * one it is. */
#ifndef LWPSTACK_ARCH_H
#define LWPSTACK_ARCH_H

#include <sys/procfs.h>
#include <sys/types.h>

#include "lwpstack/arch_syscalls.h"
#include "lwpstack/base_region.h"

/* Registers are indexed by their DWARF numbers. */
#define MAX_REGISTERS 33
#define NO_REGISTER (-1)
#define REGISTER_BIT(number) (UINT64_C(1) << (number))

extern const struct arch {
    const char *name;
    uint16_t elf_machine; /* e_machine in an ELF header */
    int address_bits;     /* of the addresses that a process gets, unless it asks for higher ones */

    int pc, sp, fp; /* the numbers of the program counter, stack pointer and frame pointer */
    /* The link register, in which a call leaves its return address, or NO_REGISTER if a call pushes
     * that. With one, a function need not store its return address at all, and one that does may
     * put it anywhere in its frame. */
    int lr;
    uint64_t preserved;          /* a bit for each callee-saved register */
    int syscall_arguments[6];    /* the registers that pass them */
    size_t red_zone;             /* how many bytes below the stack pointer a function may use */
    size_t insn_alignment;       /* instructions begin at multiples of this */
    bool analyses_frames;        /* whether insn_analyse_frame can succeed */
    bool signs_return_addresses; /* the high bits of a saved return address can be a signature */

    /* Whether the kernel settles an interrupted call before it lets a tracer see the thread. It has
     * then either moved the pc back to repeat the call, or overwritten the first argument with the
     * result, and no longer notes that there was a call. `call_note` is then the ELF note type of
     * the register set that holds such a note. */
    bool settles_calls_early;
    int call_note;
    int tls_note; /* that of the TLS register, or 0 if it is among the general ones */

    size_t glibc_tid_offset; /* of the TID in glibc's struct pthread */
    /* How far below the address in the TLS register struct pthread can begin; 0 if it is there. */
    size_t pthread_max_distance;

    size_t sigframe_context; /* the offset of the ucontext_t from a signal trampoline's sp */
    size_t context_sp;       /* the offset in a ucontext_t of the saved sp, which the pc follows */
    int trap_signal;         /* what a trap that the compiler puts in raises */

    uint64_t perf_registers;  /* a value of sample_regs_user for all the general registers */
    size_t breakpoint_length; /* bp_len for a hardware breakpoint on an instruction */
    /* Whether a thread may be stopped at a hardware breakpoint. That is not so if the kernel gets a
     * thread past one with a single step: the release cancels the step, and with it the switching
     * back on of the thread's breakpoints. */
    bool can_stop_at_breakpoint;
} arch;

/* registers_PROCESSOR.c */

struct registers {
    uint64_t value[MAX_REGISTERS];
    uint64_t known; /* bit N is set if value[N] is valid */
};

static inline bool registers_has(const struct registers *registers, int number)
{
    return number != NO_REGISTER && registers->known >> number & 1;
}

static inline void registers_set(struct registers *registers, int number, uint64_t value)
{
    registers->value[number] = value;
    registers->known |= REGISTER_BIT(number);
}

/* Where the pc is in relation to an instruction that makes a system call. */
enum call_position {
    CALL_NOT_NEAR,
    CALL_AHEAD,  /* at one, as when the kernel is going to repeat a call */
    CALL_BEHIND, /* just after one */
};

/* An argument that the result has overwritten. It is no valid descriptor or address. */
#define LOST_ARGUMENT UINT64_MAX

/* A stopped thread's registers, as ptrace and core files give them. */
struct regset {
    elf_gregset_t general;
    uint64_t tls; /* only with `arch.tls_note` */
    /* Only with `arch.settles_calls_early`. Whoever reads the registers sets these two. */
    enum call_position position;
    uint64_t first_argument; /* for CALL_BEHIND */
};

/* All the general registers. In a call that will be repeated, the pc is after the instruction that
 * made it, where /proc shows it too. */
struct registers arch_decode_registers(const struct regset *regset);
remote_addr arch_decode_tls(const struct regset *regset);
/* Returns false unless the thread is returning from a system call. If the kernel is going to repeat
 * that, the result is one of the codes for restarting. */
bool arch_decode_call(const struct regset *regset, struct system_call *call);
/* False for a call of 32-bit code, which has another number. */
bool arch_call_is_native(const struct regset *regset);
/* For a thread that is returning from a call. A code for restarting, from ERESTARTSYS to
 * ERESTARTNOHAND, is valid only at a stop for a signal or for PTRACE_INTERRUPT. */
void arch_set_call_result(struct regset *regset, int64_t result);
/* Makes a thread that is returning from a call execute the same instruction again, for `call`. */
void arch_rewind_to_call(struct regset *regset, const struct system_call *call);
/* Reads the registers of `arch.perf_registers` from a sample. */
struct registers arch_decode_perf_registers(struct reader *values);
/* Whether those of a thread that was sampled in the kernel prove that it is in a system call. */
bool arch_entered_by_syscall(const struct registers *registers);

/* sigframe_PROCESSOR.c */

/* The first bytes of a ucontext_t hold the interrupted registers. Some more hold the fault. */
#define CONTEXT_MAX_BYTES 1024
/* An upper bound for a whole signal frame, with the processor's vector registers. */
#define SIGFRAME_MAX_BYTES ((size_t)16 << 10)

/* How many words of a ucontext_t arch_context_registers reads. */
size_t arch_context_words(void);
struct registers arch_context_registers(const uint64_t *context);

/* The last fault of a thread, which need not be what caused the signal. */
struct saved_fault {
    int code; /* the si_code that it would give the signal, or 0 if it cannot raise that */
    remote_addr address;
};

struct insn_window;

/* `context` has CONTEXT_MAX_BYTES, and `code` is from around its pc. Any page fault that raises
 * SIGSEGV has the code SEGV_MAPERR. */
struct saved_fault arch_context_fault(const uint64_t *context, const struct insn_window *code,
                                      int signal);
/* For a context at a system call: whether that was a tgkill of this process, with this signal. */
bool arch_context_raised(const uint64_t *context, pid_t pid, int signal);

/* libc_PROCESSOR.c */

/* How much of a struct pthread the next two functions read. */
#define PTHREAD_PREFIX_BYTES 0x320

/* Whether `memory`, a copy of what is at `address`, is the struct pthread of glibc or of musl. */
bool arch_is_pthread(struct reader memory, remote_addr address);
/* Whether it is that of the thread with this TID. */
bool arch_is_pthread_of(struct reader memory, remote_addr address, pid_t tid);

/* Waits on a futex without the C library, so it needs no thread-local storage and leaves errno
 * alone. It first stores in `*sp` the stack pointer that it sleeps with. */
void arch_futex_wait(_Atomic int *word, int value, const struct timespec *timeout,
                     _Atomic remote_addr *sp);

#endif
