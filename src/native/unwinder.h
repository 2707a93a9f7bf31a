/* The state of the unwinder, and the parts that the loop in unwind.c calls: reading memory
 * (unwind_memory.c), one step by the unwind tables (unwind_cfi.c), and one step without them
 * (unwind_guess.c). A step goes from a frame to its caller.
 *
 * The unwind tables are the call frame information (CFI) in .eh_frame, which has a frame
 * description entry (FDE) for each function. */
#ifndef LWPSTACK_NATIVE_UNWINDER_H
#define LWPSTACK_NATIVE_UNWINDER_H

#include "module.h"

/* The registers of one native frame, as far as they are known. */
struct unwind_cursor {
    struct registers registers;
    bool interrupted; /* the pc is the next instruction to run, not a return address */
    /* The frame's return address was in a register that is unknown, so it has no pc. Its frame
     * pointer leads to its own caller. */
    bool is_unknown;
};

enum step_result {
    STEP_DONE,
    STEP_ROOT,           /* the frame is the outermost and has no caller */
    STEP_NO_TABLE,       /* no FDE covers the pc */
    STEP_NEEDS_REGISTER, /* the FDE needs a register whose value is unknown */
    STEP_FAILED,         /* anything else, such as unreadable stack memory */
};

/* The compiler can split or copy the function in which greenlets begin. */
#define MAX_GREENLET_ROOTS 8
/* An FDE has one such opcode for the prologue, and one for each epilogue. */
#define MAX_SIGNING_OPCODES 512

struct unwinder {
    struct target *target;
    struct modules *modules;
    struct unw_addr_space *space;
    struct page_cache *pages; /* for the tables of modules that have no file */
    uint64_t generation;      /* modules_generation when the caches were last flushed */
    struct region greenlet_roots[MAX_GREENLET_ROOTS];

    /* The state of the thread being unwound. */
    const struct unwind_input *input;
    struct region stack;                    /* the copy of the stack that the cursor is on */
    bool read_outside_copy, searched_stack; /* as in struct native_stack */
    remote_addr address_mask;               /* see target_address_mask */
    bool guessing; /* a guess is being tried, so reads outside the copy just fail */

    /* The state of the CFI step being taken, for libunwind's accessors. */
    struct registers registers;
    struct module *module;
    struct region last_segment; /* the segment of `module` that was read last */
    bool in_fde_lookup;         /* libunwind is looking for an FDE, not yet applying it */
    enum step_result failure;   /* what to report if libunwind fails */
    /* The addresses of the FDE's opcodes that libunwind must not see. */
    remote_addr hidden_opcodes[MAX_SIGNING_OPCODES];
    size_t hidden_opcode_count;
    /* What libunwind has read, from which a `struct cfi_rule` is derived. */
    int stack_reads;
    bool stack_read_failed;
    remote_addr last_stack_read;
    uint64_t registers_read; /* a bit for each register */
};

static inline remote_addr cursor_pc(const struct unwind_cursor *cursor)
{
    return cursor->registers.value[arch.pc];
}

static inline remote_addr cursor_sp(const struct unwind_cursor *cursor)
{
    return cursor->registers.value[arch.sp];
}

/* Whether `caller` is further out on the stack. With a link register it can have the same stack
 * pointer: libffi's ffi_call_SYSV stores its frame record in the frame of its caller. */
static inline bool cursor_is_outside(const struct unwind_cursor *caller,
                                     const struct unwind_cursor *callee)
{
    if (cursor_sp(caller) != cursor_sp(callee) || arch.lr == NO_REGISTER)
        return cursor_sp(caller) > cursor_sp(callee);
    return caller->registers.value[arch.fp] > callee->registers.value[arch.fp];
}

/* unwind_memory.c */

/* Reads a word from the stack copy or, when unwinding in place, from the target. A read outside the
 * copy sets `read_outside_copy`, unless `guessing` is set. */
bool unwinder_read_stack(struct unwinder *unwinder, remote_addr from, uint64_t *word);
/* The same for a word that may be a return address. It loses its signature, if it has one. */
bool unwinder_read_return_address(struct unwinder *unwinder, remote_addr from, remote_addr *pc);
/* Reads from the code and tables of `unwinder->module`. False if `from` is not in them. */
bool unwinder_read_tables(struct unwinder *unwinder, remote_addr from, uint64_t *word);
struct insn_window unwinder_read_code(struct unwinder *unwinder, remote_addr address);
/* Whether `address` is in an executable mapping. */
bool unwinder_is_code(const struct unwinder *unwinder, remote_addr address);
/* Classifies `pc` by the instructions around it. The result is cached if `pc` is in a module. */
enum pc_kind unwinder_classify_pc(struct unwinder *unwinder, remote_addr pc);

/* unwind_cfi.c */

/* Creates libunwind's address space, which cfi_close destroys. */
void cfi_open(struct unwinder *unwinder);
void cfi_close(struct unwinder *unwinder);
/* Forgets the rules that libunwind has cached by address. */
void cfi_flush(struct unwinder *unwinder);
/* Steps from a frame to its caller. `to` is meaningful only after STEP_DONE. */
enum step_result cfi_step(struct unwinder *unwinder, const struct unwind_cursor *from,
                          struct unwind_cursor *to);

/* unwind_rules.c */

/* A step in a form that is quick to repeat. The canonical frame
 * address (CFA), which is the stack pointer of the caller, is `cfa_register` plus `cfa_offset`. */
struct cfi_rule {
    int cfa_register;
    uint64_t cfa_offset;
    /* A bit for each register that is saved on the stack. Without that of the pc, the return
     * address is still in the link register. */
    uint64_t saved;
    uint64_t lost; /* a bit for each whose value in the caller cannot be told */
    int32_t saved_below_cfa[MAX_REGISTERS]; /* how many bytes below the CFA each is saved */
};

enum step_result cfi_rule_apply(struct unwinder *unwinder, const struct cfi_rule *rule,
                                const struct unwind_cursor *from, struct unwind_cursor *to);
/* Makes the rule for a frame in `unwinder->module` that has no FDE, from its function's code. Gives
 * NULL if that is not possible. */
struct cfi_rule *cfi_rule_from_code(struct unwinder *unwinder, const struct unwind_cursor *cursor);
/* The same for the dynamic loader's function that binds a symbol at its first call, whose FDE
 * leaves out what the PLT has pushed. Gives NULL for any other function. */
struct cfi_rule *cfi_rule_for_resolver(struct unwinder *unwinder,
                                       const struct unwind_cursor *cursor);
/* Copies a rule into the memory of `unwinder->module`. */
struct cfi_rule *cfi_rule_keep(struct unwinder *unwinder, const struct cfi_rule *rule);
/* Corrects the step that a table has just given, if the function's code shows that it is wrong. The
 * tables of LLVM before 15 are exact only at calls, and skip a caller from a prologue or an
 * epilogue. Those of an older dynamic loader's functions for thread-local storage are wrong at
 * calls too. */
enum step_result cfi_check_by_code(struct unwinder *unwinder, const struct unwind_cursor *from,
                                   enum step_result by_table, struct unwind_cursor *to);
/* As unwinder_function_at, but also for a function that cfi_rule_from_code can serve. */
struct region unwinder_analysed_function_at(struct unwinder *unwinder, remote_addr address);
/* Finds how far above its stack pointer the frame has saved its caller's frame pointer. That needs
 * only a stack pointer within the copy. False if the table does not count from the stack pointer,
 * or saves no frame pointer. */
bool cfi_frame_record_offset(struct unwinder *unwinder, const struct unwind_cursor *cursor,
                             uint64_t *offset);

/* cfi_signing.c */

/* Sets `hidden_opcodes` for the FDE whose instructions lie between these addresses. */
void cfi_find_signing_opcodes(struct unwinder *unwinder, remote_addr start, remote_addr end);

/* unwind_guess.c */

/* Guesses the caller of a frame for which cfi_step gave `failure`. False if no guess is
 * plausible. */
bool guess_step(struct unwinder *unwinder, const struct unwind_cursor *from,
                enum step_result failure, struct unwind_cursor *to);
/* Takes the caller of an interrupted frame from the link register, with the same stack pointer.
 * False if that register is unknown. It is in unwind_link_register.c. */
bool step_by_link_register(const struct unwinder *unwinder, const struct unwind_cursor *from,
                           struct unwind_cursor *to);
/* Whether the stack that the kernel gave a new program begins at most `distance` bytes above `sp`.
 * With a link register, musl's start-up code only jumps, so the frame there has no return address.
 * It is in the same file. */
bool is_near_initial_stack(struct unwinder *unwinder, remote_addr sp, size_t distance);
/* Corrects the stack pointer of an innermost frame, for a thread with `sp_may_be_stale`. False if
 * no value fits. */
bool guess_stale_stack_pointer(struct unwinder *unwinder, struct unwind_cursor *cursor);

#endif
