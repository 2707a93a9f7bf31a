/* Finds a caller when the unwind tables cannot: from the stack pointer, from the frame pointer, or
 * by recovering a register that /proc does not show. unwind.c marks every frame from there on as
 * guessed. */
#include "unwind_guess.h"

bool guess_is_return_address(struct unwinder *unwinder, remote_addr pc)
{
    if (!unwinder_is_code(unwinder, pc - 1))
        return false;
    return unwinder_classify_pc(unwinder, pc) != PC_OTHER;
}

bool guess_is_plausible(struct unwinder *unwinder, struct unwind_cursor cursor)
{
    for (int steps = 0; steps < GUESS_CHECK_STEPS; steps++) {
        if (!guess_is_return_address(unwinder, cursor_pc(&cursor)))
            return false;
        if (unwinder_classify_pc(unwinder, cursor_pc(&cursor)) != PC_AFTER_CALL)
            return true;
        struct unwind_cursor next;
        enum step_result step = cfi_step(unwinder, &cursor, &next);
        if (step != STEP_DONE)
            return step != STEP_FAILED;
        if (!cursor_is_outside(&next, &cursor))
            return false;
        cursor = next;
    }
    return true;
}

/* Code that has not touched the stack yet has its return address on top. That is so after a call to
 * a bad address, and in the part of clone that has no FDE, but only in an interrupted frame. Code
 * that is about to return shows in its epilogue how far up the return address is, as CPython's perf
 * trampolines do. */
bool guess_by_stack_pointer(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to)
{
    struct insn_window code = unwinder_read_code(unwinder, cursor_pc(from));
    remote_addr slot = cursor_sp(from) + insn_epilogue_frame_size(&code);
    uint64_t pc;
    if ((!from->interrupted && slot == cursor_sp(from)) ||
        !unwinder_read_stack(unwinder, slot, &pc))
        return false;
    *to = (struct unwind_cursor){.registers = from->registers};
    to->registers.known &= arch.preserved;
    registers_set(&to->registers, arch.pc, pc);
    registers_set(&to->registers, arch.sp, slot + WORD_SIZE);
    return guess_is_plausible(unwinder, *to);
}

static bool is_frame_record(struct unwinder *unwinder, remote_addr address)
{
    uint64_t pc;
    return region_contains(&unwinder->stack, address, 2 * WORD_SIZE) &&
           unwinder_read_return_address(unwinder, address + WORD_SIZE, &pc) &&
           guess_is_return_address(unwinder, pc);
}

bool guess_by_frame_pointer(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to)
{
    uint64_t fp = from->registers.value[arch.fp], saved_fp = 0, pc;
    /* A function with a link register can store its return address alone, at its stack pointer. */
    remote_addr lowest = cursor_sp(from) - (from->is_unknown ? WORD_SIZE : 0);
    if (!registers_has(&from->registers, arch.fp) || fp < lowest ||
        (fp >= cursor_sp(from) && !unwinder_read_stack(unwinder, fp, &saved_fp)) ||
        !unwinder_read_return_address(unwinder, fp + WORD_SIZE, &pc))
        return false;
    *to = (struct unwind_cursor){0};
    /* An unknown function may keep no frame pointer, and have any other word in that place. */
    if (!from->is_unknown || (saved_fp > fp && is_frame_record(unwinder, saved_fp)))
        registers_set(&to->registers, arch.fp, saved_fp);
    registers_set(&to->registers, arch.pc, pc);
    registers_set(&to->registers, arch.sp, fp + 2 * WORD_SIZE);
    guess_caller_stack_pointer(unwinder, to);
    return true;
}

remote_addr guess_resolve_plt(struct unwinder *unwinder, remote_addr address)
{
    if (!address || !unwinder_is_code(unwinder, address))
        return 0;
    struct insn_window code = unwinder_read_code(unwinder, address);
    remote_addr slot = insn_plt_got_slot(&code);
    if (slot && !target_read(unwinder->target, slot, &address, sizeof(address)))
        return 0;
    return address;
}

remote_addr guess_callee(struct unwinder *unwinder, remote_addr pc)
{
    struct insn_window code = unwinder_read_code(unwinder, pc);
    return guess_resolve_plt(unwinder, insn_call_target(&code));
}

remote_addr guess_callee_or_got(struct unwinder *unwinder, remote_addr pc)
{
    struct insn_window code = unwinder_read_code(unwinder, pc);
    remote_addr callee = guess_resolve_plt(unwinder, insn_call_target(&code));
    remote_addr slot = insn_call_got_slot(&code);
    if (slot)
        target_read(unwinder->target, slot, &callee, sizeof(callee));
    return callee;
}

address_list guess_tail_callees(struct unwinder *unwinder, remote_addr start, size_t size,
                                struct arena *arena)
{
    struct insn_window code = unwinder_read_code(unwinder, start);
    struct region function = {start, min_u64(size, sizeof(code.after)), code.after};
    address_list callees = insn_jumps_out(&function, arena);
    FOR_EACH (callee, &callees)
        *callee = guess_resolve_plt(unwinder, *callee);
    return callees;
}

/* Also true if the function's code is not available. */
static bool frame_may_grow(struct unwinder *unwinder, const struct region *function)
{
    struct module *module = modules_find(unwinder->modules, function->start);
    struct region text = module ? module_segment_at(module, function->start, false) : *function;
    return !text.bytes || !region_contains(&text, function->start, function->size) ||
           insn_frame_may_grow(text.bytes + (function->start - text.start), function->size);
}

/* Whether a CFI step gives a plausible caller if the frame pointer is taken to be `fp`. */
static bool try_frame_pointer(struct unwinder *unwinder, struct unwind_cursor from, remote_addr fp,
                              struct unwind_cursor *to)
{
    registers_set(&from.registers, arch.fp, fp);
    return cfi_step(unwinder, &from, to) == STEP_DONE && cursor_sp(to) > fp &&
           guess_is_plausible(unwinder, *to);
}

/* For a thread that is read asleep, /proc shows no frame pointer, and the FDEs of some functions
 * need it. The prologue tells its distance from the stack pointer, unless the frame has grown
 * since. Failing that, the stack above is searched. Stale return addresses lie there too, so the
 * first pass accepts only a direct call of this function, and the second an indirect call. */
static bool guess_unknown_frame_pointer(struct unwinder *unwinder, const struct unwind_cursor *from,
                                        struct unwind_cursor *to)
{
    if (registers_has(&from->registers, arch.fp))
        return false;
    struct region function =
        unwinder_analysed_function_at(unwinder, pc_for_lookup(cursor_pc(from), from->interrupted));
    struct insn_window prologue = unwinder_read_code(unwinder, function.start);
    remote_addr lowest = cursor_sp(from) + insn_prologue_frame_size(&prologue);
    if (!frame_may_grow(unwinder, &function) && try_frame_pointer(unwinder, *from, lowest, to))
        return true;
    unwinder->searched_stack = true;
    const remote_addr callees[] = {function.start, 0};
    for (size_t i = 0; i < COUNT_OF(callees); i++) {
        uint64_t pc;
        for (remote_addr fp = lowest; fp - lowest < MAX_FRAME_SIZE &&
                                      unwinder_read_return_address(unwinder, fp + WORD_SIZE, &pc);
             fp += WORD_SIZE) {
            if (guess_is_return_address(unwinder, pc) && guess_callee(unwinder, pc) == callees[i] &&
                try_frame_pointer(unwinder, *from, fp, to))
                return true;
        }
    }
    return false;
}

/* Whether a CFI step leads to a call of `function` if the stack pointer is taken to be `sp`. */
static bool try_stack_pointer(struct unwinder *unwinder, struct unwind_cursor *cursor,
                              remote_addr sp, remote_addr function)
{
    struct unwind_cursor caller;
    registers_set(&cursor->registers, arch.sp, sp);
    if (!region_contains(&unwinder->stack, sp, WORD_SIZE) ||
        cfi_step(unwinder, cursor, &caller) != STEP_DONE ||
        !guess_is_return_address(unwinder, cursor_pc(&caller)))
        return false;
    return guess_callee_or_got(unwinder, cursor_pc(&caller)) == function &&
           guess_is_plausible(unwinder, caller);
}

/* An earlier call of the same function can have left its return address too, so the nearest value
 * that fits is only a guess. */
bool guess_stale_stack_pointer(struct unwinder *unwinder, struct unwind_cursor *cursor)
{
    remote_addr stale = cursor_sp(cursor);
    remote_addr function = unwinder_function_at(unwinder, cursor_pc(cursor)).start;
    bool found = false;
    unwinder->guessing = true;
    for (size_t distance = 0; function && !found && distance < STALE_SP_MAX_BYTES;
         distance += WORD_SIZE)
        found = try_stack_pointer(unwinder, cursor, stale + distance, function) ||
                try_stack_pointer(unwinder, cursor, stale - distance, function);
    unwinder->guessing = false;
    return found;
}

bool guess_step(struct unwinder *unwinder, const struct unwind_cursor *from,
                enum step_result failure, struct unwind_cursor *to)
{
    bool found = false;
    unwinder->guessing = true;
    if (from->is_unknown)
        found = guess_by_frame_pointer(unwinder, from, to);
    else if (failure == STEP_NEEDS_REGISTER)
        found = guess_unknown_link_register(unwinder, from, to) ||
                guess_unknown_frame_pointer(unwinder, from, to);
    else if (failure == STEP_NO_TABLE)
        found = guess_without_table(unwinder, from, to);
    unwinder->guessing = false;
    return found;
}
