/* Finding the caller of code that has no unwind table. */
#include "unwind_guess.h"

#define PROVING_STEPS 3
#define MAX_SCAN ((size_t)64 << 10)
#define NEAR_ROOT 256
#define LONGEST_FUNCTION ((size_t)64 << 10)

/* Whether a stack whose frames are found by tables or by frame pointers goes on from here, to its
 * root or for a good while. A stale return address seldom does. */
static bool leads_far(struct unwinder *unwinder, struct position at, bool *proven)
{
    for (int steps = 0; steps < CHECKED_STEPS; steps++) {
        if (!guess_is_return_address(unwinder, position_pc(&at)))
            return false;
        struct position next;
        enum step step = unwinder_examine(unwinder, position_pc(&at)) == SITE_AFTER_CALL
                             ? cfi_step(unwinder, &at, &next)
                             : STEP_ROOT;
        if (step == STEP_NO_TABLE && guess_by_frame_pointer(unwinder, &at, &next) &&
            guess_is_return_address(unwinder, position_pc(&next)))
            step = STEP_DONE;
        if (step != STEP_DONE) {
            *proven = step == STEP_ROOT || steps >= PROVING_STEPS;
            return step != STEP_FAILED;
        }
        if (position_sp(&next) <= position_sp(&at))
            return false;
        at = next;
    }
    return *proven = true;
}

enum fit {
    FIT_NOT,
    FIT_UNKNOWN,
    FIT_WELL,
};

static enum fit fit_of_callee(struct unwinder *unwinder, remote_addr start, remote_addr pc)
{
    if (cfi_function_at(unwinder, start).size ||
        modules_find(unwinder->modules, start) != modules_find(unwinder->modules, pc))
        return FIT_NOT;
    return pc - start < LONGEST_FUNCTION ? FIT_WELL : FIT_UNKNOWN;
}

/* Whether the call that returns to `return_address` can have led to `pc`, which has no table. */
static enum fit fit_of(struct unwinder *unwinder, remote_addr return_address, remote_addr pc)
{
    SCOPED_ARENA(scratch);
    remote_addr start = guess_callee(unwinder, return_address);
    enum fit fit = start ? fit_of_callee(unwinder, start, pc) : FIT_UNKNOWN;
    if (fit != FIT_NOT)
        return fit;
    /* A small function may have ended in a jump. */
    struct code_window code = unwinder_read_code(unwinder, start);
    struct region wrapper = {
        start, min_u64(cfi_function_at(unwinder, start).size, sizeof(code.after)), code.after};
    address_list jumps = code_jumps_out(&wrapper, &scratch);
    FOR_EACH (jump, &jumps) {
        remote_addr next = guess_through_stub(unwinder, *jump);
        if (next && fit_of_callee(unwinder, next, pc) != FIT_NOT)
            return FIT_UNKNOWN;
    }
    return FIT_NOT;
}

/* The first calls of a program are followed by jumps, but their return addresses are never stale.
 */
static bool is_root(struct unwinder *unwinder, remote_addr pc, remote_addr sp)
{
    struct position at = {0}, unused;
    registers_set(&at.registers, arch.pc, pc);
    registers_set(&at.registers, arch.sp, sp);
    return cfi_step(unwinder, &at, &unused) == STEP_ROOT;
}

/* The nearest word above that is a return address, from a call that fits and a stack that goes on.
 * The frame pointer is the one saved below it, or untouched, or else lost. */
static bool guess_by_scan(struct unwinder *unwinder, const struct position *from, remote_addr limit,
                          struct position *to)
{
    uint64_t pc, below = 0;
    for (remote_addr at = position_sp(from);
         at < limit && at - position_sp(from) < MAX_SCAN && unwinder_read_stack(unwinder, at, &pc);
         at += WORD, below = pc) {
        if (!unwinder_is_code(unwinder, pc - 1) ||
            unwinder_examine(unwinder, pc) != SITE_AFTER_CALL)
            continue;
        enum fit fit = at - position_sp(from) < NEAR_ROOT && is_root(unwinder, pc, at + WORD)
                           ? FIT_WELL
                           : fit_of(unwinder, pc, position_pc(from));
        const remote_addr pointers[] = {
            registers_has(&from->registers, arch.fp) ? from->registers.value[arch.fp] : 0, below,
            0};
        for (size_t i = 0; fit != FIT_NOT && i < COUNT_OF(pointers); i++) {
            bool proven = false, last = i + 1 == COUNT_OF(pointers);
            if (!last && (pointers[i] <= at || !region_holds(&unwinder->stack, pointers[i], WORD)))
                continue;
            *to = (struct position){0};
            registers_set(&to->registers, arch.pc, pc);
            registers_set(&to->registers, arch.sp, at + WORD);
            if (!last)
                registers_set(&to->registers, arch.fp, pointers[i]);
            if (leads_far(unwinder, *to, &proven) && (proven || (last && fit == FIT_WELL)))
                return true;
        }
    }
    return false;
}

/* Code that keeps no frame pointer leaves an outer function's in the register, and following that
 * would pass frames over. So the call that it leads to must fit, or else what lies nearer is tried
 * first. Generated code mostly keeps one, and is mostly called through a register. */
bool guess_without_table(struct unwinder *unwinder, const struct position *from,
                         struct position *to)
{
    if (guess_by_code(unwinder, from, to))
        return true;
    struct position linked;
    if (!guess_by_frame_pointer(unwinder, from, &linked) || !guess_leads_on(unwinder, linked))
        return guess_by_scan(unwinder, from, UINT64_MAX, to);
    enum fit enough = modules_find(unwinder->modules, position_pc(from)) ? FIT_WELL : FIT_UNKNOWN;
    if (fit_of(unwinder, position_pc(&linked), position_pc(from)) >= enough ||
        !guess_by_scan(unwinder, from, position_sp(&linked) - WORD, to))
        *to = linked;
    return true;
}
