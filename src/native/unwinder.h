/* The state of an unwind, and its three parts: reading memory (unwind_memory.c), one step by the
 * unwind tables (unwind_cfi.c), and steps without them (unwind_guess.c). */
#ifndef LWPSTACK_NATIVE_UNWINDER_H
#define LWPSTACK_NATIVE_UNWINDER_H

#include "insn.h"
#include "module.h"

/* One call, with its registers. */
struct unwind_cursor {
    struct registers registers;
    bool interrupted;
};

enum step_result {
    STEP_DONE,
    STEP_ROOT,
    STEP_NO_TABLE,
    STEP_NEEDS_REGISTER,
    STEP_FAILED,
};

struct unwinder {
    struct target *target;
    struct modules *modules;
    struct unw_addr_space *space;
    struct page_cache *pages; /* for code and tables that have no file */
    uint64_t generation;      /* of `modules`, when the cached rules and pages were read */

    /* Of the thread being unwound. */
    const struct unwind_input *input;
    struct region stack;
    bool read_outside_copy;
    bool guessing; /* a guess is being tried: what it reads outside the copy does not count */

    /* Of the step being taken. */
    struct registers registers;
    struct module *module;
    struct region last_segment; /* the segment of `module` that was read last */
    bool in_fde_lookup;         /* libunwind is looking for an entry and not yet applying it */
    enum step_result failure;
    int stack_reads;
    remote_addr last_stack_read;
    uint32_t registers_read;
};

static inline remote_addr cursor_pc(const struct unwind_cursor *cursor)
{
    return cursor->registers.value[arch.pc];
}

static inline remote_addr cursor_sp(const struct unwind_cursor *cursor)
{
    return cursor->registers.value[arch.sp];
}

/* unwind_memory.c */

bool unwinder_read_stack(struct unwinder *unwinder, remote_addr from, uint64_t *word);
/* Reads from the code and tables of `unwinder->module`. False if `from` is not in them. */
bool unwinder_read_tables(struct unwinder *unwinder, remote_addr from, uint64_t *word);
struct insn_window unwinder_read_code(struct unwinder *unwinder, remote_addr address);
bool unwinder_is_code(const struct unwinder *unwinder, remote_addr address);
/* What kind of site `pc` is. */
enum pc_kind unwinder_classify_pc(struct unwinder *unwinder, remote_addr pc);

/* unwind_cfi.c */

void cfi_open(struct unwinder *unwinder);
void cfi_close(struct unwinder *unwinder);
/* Forgets the rules that libunwind has cached by address. */
void cfi_flush(struct unwinder *unwinder);
enum step_result cfi_step(struct unwinder *unwinder, const struct unwind_cursor *from,
                          struct unwind_cursor *to);
/* The function's extent, as its table entry gives it, with no bytes. Empty if there is none. */
struct region cfi_function_at(struct unwinder *unwinder, remote_addr address);

/* unwind_guess.c */

/* Finds the caller where cfi_step gave `failure`. */
bool guess_step(struct unwinder *unwinder, const struct unwind_cursor *from,
                enum step_result failure, struct unwind_cursor *to);

#endif
