/* Finding a caller when the unwind tables cannot. Every frame from there on is marked. */
#include "unwinder.h"

#define WORD sizeof(uint64_t)
/* How far a frame pointer is searched for, and how far a guess is followed to check it. */
#define MAX_FRAME_SIZE ((size_t)1 << 20)
#define CHECKED_STEPS 32
#define PROVING_STEPS 3
/* For code with no table. */
#define MAX_SCAN ((size_t)64 << 10)
#define NEAR_ROOT 256
#define LONGEST_FUNCTION ((size_t)64 << 10)

static bool is_return_address(struct unwinder *unwinder, remote_addr pc)
{
    if (!unwinder_is_code(unwinder, pc - 1))
        return false;
    return unwinder_examine(unwinder, pc) != SITE_PLAIN;
}

/* Whether the tables lead on from here as they do in a real stack. */
static bool leads_on(struct unwinder *unwinder, struct position at)
{
    for (int steps = 0; steps < CHECKED_STEPS; steps++) {
        if (!is_return_address(unwinder, position_pc(&at)))
            return false;
        if (unwinder_examine(unwinder, position_pc(&at)) != SITE_AFTER_CALL)
            return true;
        struct position next;
        enum step step = cfi_step(unwinder, &at, &next);
        if (step != STEP_DONE)
            return step != STEP_FAILED;
        if (position_sp(&next) <= position_sp(&at))
            return false;
        at = next;
    }
    return true;
}

/* Code that has not touched the stack yet has its return address on top. That is so after a call to
 * a bad address, and in the stretch of clone that has no table entry. Code that is about to return
 * says how far up it is, as CPython's trampolines for perf do. */
static bool guess_by_code(struct unwinder *unwinder, const struct position *from,
                          struct position *to)
{
    struct code_window code = unwinder_read_code(unwinder, position_pc(from));
    remote_addr slot = position_sp(from) + code_epilogue_size(&code);
    uint64_t pc;
    if ((!from->interrupted && slot == position_sp(from)) ||
        !unwinder_read_stack(unwinder, slot, &pc))
        return false;
    *to = (struct position){.registers = from->registers};
    to->registers.known &= machine.preserved;
    registers_set(&to->registers, machine.pc, pc);
    registers_set(&to->registers, machine.sp, slot + WORD);
    return leads_on(unwinder, *to);
}

static bool follow_frame_pointer(struct unwinder *unwinder, const struct position *from,
                                 struct position *to)
{
    uint64_t fp = from->registers.value[machine.fp], saved, pc;
    if (!registers_has(&from->registers, machine.fp) || fp < position_sp(from) ||
        !unwinder_read_stack(unwinder, fp, &saved) ||
        !unwinder_read_stack(unwinder, fp + WORD, &pc))
        return false;
    *to = (struct position){0};
    registers_set(&to->registers, machine.fp, saved);
    registers_set(&to->registers, machine.pc, pc);
    registers_set(&to->registers, machine.sp, fp + 2 * WORD);
    return true;
}

/* Where a call of `address` ends up, or 0. */
static remote_addr through_stub(struct unwinder *unwinder, remote_addr address)
{
    if (!address || !unwinder_is_code(unwinder, address))
        return 0;
    struct code_window code = unwinder_read_code(unwinder, address);
    remote_addr slot = code_jump_slot(&code);
    return slot && !target_read(unwinder->target, slot, &address, sizeof(address)) ? 0 : address;
}

/* The function that the call before `pc` goes to, or 0 if only a register knew. */
static remote_addr callee_of(struct unwinder *unwinder, remote_addr pc)
{
    struct code_window call = unwinder_read_code(unwinder, pc);
    return through_stub(unwinder, code_call_target(&call));
}

static bool frame_may_grow(struct unwinder *unwinder, const struct region *function)
{
    struct module *module = modules_find(unwinder->modules, function->start);
    struct region text = module ? module_segment_at(module, function->start, false) : *function;
    return !text.bytes || !region_holds(&text, function->start, function->size) ||
           code_frame_may_grow(text.bytes + (function->start - text.start), function->size);
}

static bool try_frame_pointer(struct unwinder *unwinder, struct position from, remote_addr fp,
                              struct position *to)
{
    registers_set(&from.registers, machine.fp, fp);
    return cfi_step(unwinder, &from, to) == STEP_DONE && position_sp(to) > fp &&
           leads_on(unwinder, *to);
}

/* A thread that is read asleep shows no frame pointer, and the tables of some functions need it.
 * The prologue says where it is, unless the frame has grown since. Then the stack above is
 * searched. Stale return addresses lie there too, so a call that plainly goes to this function
 * counts for more than an indirect one. */
static bool guess_lost_frame_pointer(struct unwinder *unwinder, const struct position *from,
                                     struct position *to)
{
    if (registers_has(&from->registers, machine.fp))
        return false;
    struct region function = cfi_function_at(unwinder, position_pc(from) - !from->interrupted);
    struct code_window prologue = unwinder_read_code(unwinder, function.start);
    remote_addr lowest = position_sp(from) + code_frame_size(&prologue);
    if (!frame_may_grow(unwinder, &function) && try_frame_pointer(unwinder, *from, lowest, to))
        return true;
    const remote_addr callees[] = {function.start, 0};
    for (size_t i = 0; i < COUNT_OF(callees); i++) {
        uint64_t pc;
        for (remote_addr fp = lowest;
             fp - lowest < MAX_FRAME_SIZE && unwinder_read_stack(unwinder, fp + WORD, &pc);
             fp += WORD) {
            if (is_return_address(unwinder, pc) && callee_of(unwinder, pc) == callees[i] &&
                try_frame_pointer(unwinder, *from, fp, to))
                return true;
        }
    }
    return false;
}

/* Whether a stack whose frames are found by tables or by frame pointers goes on from here, to its
 * root or for a good while. A stale return address seldom does. */
static bool leads_far(struct unwinder *unwinder, struct position at, bool *proven)
{
    for (int steps = 0; steps < CHECKED_STEPS; steps++) {
        if (!is_return_address(unwinder, position_pc(&at)))
            return false;
        struct position next;
        enum step step = unwinder_examine(unwinder, position_pc(&at)) == SITE_AFTER_CALL
                             ? cfi_step(unwinder, &at, &next)
                             : STEP_ROOT;
        if (step == STEP_NO_TABLE && follow_frame_pointer(unwinder, &at, &next) &&
            is_return_address(unwinder, position_pc(&next)))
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
    remote_addr start = callee_of(unwinder, return_address);
    enum fit fit = start ? fit_of_callee(unwinder, start, pc) : FIT_UNKNOWN;
    if (fit != FIT_NOT)
        return fit;
    /* A small function may have ended in a jump. */
    struct code_window code = unwinder_read_code(unwinder, start);
    struct region wrapper = {
        start, min_u64(cfi_function_at(unwinder, start).size, sizeof(code.after)), code.after};
    address_list jumps = code_jumps_out(&wrapper, &scratch);
    FOR_EACH (jump, &jumps) {
        remote_addr next = through_stub(unwinder, *jump);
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
    registers_set(&at.registers, machine.pc, pc);
    registers_set(&at.registers, machine.sp, sp);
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
            registers_has(&from->registers, machine.fp) ? from->registers.value[machine.fp] : 0,
            below, 0};
        for (size_t i = 0; fit != FIT_NOT && i < COUNT_OF(pointers); i++) {
            bool proven = false, last = i + 1 == COUNT_OF(pointers);
            if (!last && (pointers[i] <= at || !region_holds(&unwinder->stack, pointers[i], WORD)))
                continue;
            *to = (struct position){0};
            registers_set(&to->registers, machine.pc, pc);
            registers_set(&to->registers, machine.sp, at + WORD);
            if (!last)
                registers_set(&to->registers, machine.fp, pointers[i]);
            if (leads_far(unwinder, *to, &proven) && (proven || (last && fit == FIT_WELL)))
                return true;
        }
    }
    return false;
}

/* Code that keeps no frame pointer leaves an outer function's in the register, and following that
 * would pass frames over. So the call that it leads to must fit, or else what lies nearer is tried
 * first. Generated code mostly keeps one, and is mostly called through a register. */
static bool guess_without_table(struct unwinder *unwinder, const struct position *from,
                                struct position *to)
{
    if (guess_by_code(unwinder, from, to))
        return true;
    struct position linked;
    if (!follow_frame_pointer(unwinder, from, &linked) || !leads_on(unwinder, linked))
        return guess_by_scan(unwinder, from, UINT64_MAX, to);
    enum fit enough = modules_find(unwinder->modules, position_pc(from)) ? FIT_WELL : FIT_UNKNOWN;
    if (fit_of(unwinder, position_pc(&linked), position_pc(from)) >= enough ||
        !guess_by_scan(unwinder, from, position_sp(&linked) - WORD, to))
        *to = linked;
    return true;
}

bool guess_step(struct unwinder *unwinder, const struct position *from, enum step failure,
                struct position *to)
{
    bool found = false;
    unwinder->probing = true;
    if (failure == STEP_NEEDS_REGISTER)
        found = guess_lost_frame_pointer(unwinder, from, to);
    else if (failure == STEP_NO_TABLE)
        found = guess_without_table(unwinder, from, to);
    unwinder->probing = false;
    return found;
}
