/* Finding a caller when the unwind tables cannot. Every frame from there on is marked. */
#include "unwind_guess.h"

/* How far a frame pointer is searched for. */
#define MAX_FRAME_SIZE ((size_t)1 << 20)

bool guess_is_return_address(struct unwinder *unwinder, remote_addr pc)
{
    if (!unwinder_is_code(unwinder, pc - 1))
        return false;
    return unwinder_examine(unwinder, pc) != SITE_PLAIN;
}

bool guess_leads_on(struct unwinder *unwinder, struct position at)
{
    for (int steps = 0; steps < CHECKED_STEPS; steps++) {
        if (!guess_is_return_address(unwinder, position_pc(&at)))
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
bool guess_by_code(struct unwinder *unwinder, const struct position *from, struct position *to)
{
    struct code_window code = unwinder_read_code(unwinder, position_pc(from));
    remote_addr slot = position_sp(from) + code_epilogue_size(&code);
    uint64_t pc;
    if ((!from->interrupted && slot == position_sp(from)) ||
        !unwinder_read_stack(unwinder, slot, &pc))
        return false;
    *to = (struct position){.registers = from->registers};
    to->registers.known &= arch.preserved;
    registers_set(&to->registers, arch.pc, pc);
    registers_set(&to->registers, arch.sp, slot + WORD);
    return guess_leads_on(unwinder, *to);
}

bool guess_by_frame_pointer(struct unwinder *unwinder, const struct position *from,
                            struct position *to)
{
    uint64_t fp = from->registers.value[arch.fp], saved, pc;
    if (!registers_has(&from->registers, arch.fp) || fp < position_sp(from) ||
        !unwinder_read_stack(unwinder, fp, &saved) ||
        !unwinder_read_stack(unwinder, fp + WORD, &pc))
        return false;
    *to = (struct position){0};
    registers_set(&to->registers, arch.fp, saved);
    registers_set(&to->registers, arch.pc, pc);
    registers_set(&to->registers, arch.sp, fp + 2 * WORD);
    return true;
}

remote_addr guess_through_stub(struct unwinder *unwinder, remote_addr address)
{
    if (!address || !unwinder_is_code(unwinder, address))
        return 0;
    struct code_window code = unwinder_read_code(unwinder, address);
    remote_addr slot = code_jump_slot(&code);
    return slot && !target_read(unwinder->target, slot, &address, sizeof(address)) ? 0 : address;
}

remote_addr guess_callee(struct unwinder *unwinder, remote_addr pc)
{
    struct code_window call = unwinder_read_code(unwinder, pc);
    return guess_through_stub(unwinder, code_call_target(&call));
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
    registers_set(&from.registers, arch.fp, fp);
    return cfi_step(unwinder, &from, to) == STEP_DONE && position_sp(to) > fp &&
           guess_leads_on(unwinder, *to);
}

/* A thread that is read asleep shows no frame pointer, and the tables of some functions need it.
 * The prologue says where it is, unless the frame has grown since. Then the stack above is
 * searched. Stale return addresses lie there too, so a call that plainly goes to this function
 * counts for more than an indirect one. */
static bool guess_lost_frame_pointer(struct unwinder *unwinder, const struct position *from,
                                     struct position *to)
{
    if (registers_has(&from->registers, arch.fp))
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
            if (guess_is_return_address(unwinder, pc) && guess_callee(unwinder, pc) == callees[i] &&
                try_frame_pointer(unwinder, *from, fp, to))
                return true;
        }
    }
    return false;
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
