/* Finds the caller of code that has no unwind table, by scanning the stack for a return address and
 * weighing that against the frame pointer. */
#include "unwind_guess.h"

/* A candidate from which this many frames unwind counts as proven. */
#define MIN_PROVEN_STEPS 3
#define SCAN_MAX_BYTES ((size_t)64 << 10)
/* Only this near to the stack pointer is a candidate tested for being the root frame. */
#define ROOT_SCAN_MAX_BYTES 256
/* A pc less than this far after the start of a function is likely to be in that function. */
#define FUNCTION_MAX_BYTES ((size_t)64 << 10)

/* Unwinds from a candidate frame, by CFI or by frame pointers. False if the stack proves corrupt.
 * Sets `*proven` if the unwind reaches the root or takes MIN_PROVEN_STEPS, which it seldom does
 * from a stale return address. */
static bool check_candidate(struct unwinder *unwinder, struct unwind_cursor cursor, bool *proven)
{
    for (int steps = 0; steps < GUESS_CHECK_STEPS; steps++) {
        if (!guess_is_return_address(unwinder, cursor_pc(&cursor)))
            return false;
        struct unwind_cursor next;
        enum step_result step = STEP_ROOT;
        if (unwinder_classify_pc(unwinder, cursor_pc(&cursor)) == PC_AFTER_CALL)
            step = cfi_step(unwinder, &cursor, &next);
        if (step == STEP_NO_TABLE && guess_by_frame_pointer(unwinder, &cursor, &next) &&
            guess_is_return_address(unwinder, cursor_pc(&next)))
            step = STEP_DONE;
        if (step != STEP_DONE) {
            *proven = step == STEP_ROOT || steps >= MIN_PROVEN_STEPS;
            return step != STEP_FAILED;
        }
        if (!cursor_is_outside(&next, &cursor))
            return false;
        cursor = next;
    }
    *proven = true;
    return true;
}

/* Whether a call can have led to the code being unwound. The order of the values matters. */
enum call_match {
    MATCH_NO,
    MATCH_POSSIBLE,
    MATCH_LIKELY,
};

/* Whether `pc`, which has no FDE, can be in the function that begins at `start`. It cannot if that
 * function has an FDE or is in another module. */
static enum call_match match_callee(struct unwinder *unwinder, remote_addr start, remote_addr pc)
{
    if (unwinder_function_at(unwinder, start).size ||
        modules_find(unwinder->modules, start) != modules_find(unwinder->modules, pc))
        return MATCH_NO;
    return pc - start < FUNCTION_MAX_BYTES ? MATCH_LIKELY : MATCH_POSSIBLE;
}

/* Whether the call that returns to `return_address` can have led to `pc`, which has no FDE. */
static enum call_match match_call(struct unwinder *unwinder, remote_addr return_address,
                                  remote_addr pc)
{
    SCOPED_ARENA(scratch);
    remote_addr start = guess_callee(unwinder, return_address);
    enum call_match match = start ? match_callee(unwinder, start, pc) : MATCH_POSSIBLE;
    if (match != MATCH_NO)
        return match;
    /* The callee may be a small wrapper that ends in a tail call. */
    address_list callees =
        guess_tail_callees(unwinder, start, unwinder_function_at(unwinder, start).size, &scratch);
    FOR_EACH (callee, &callees) {
        if (*callee && match_callee(unwinder, *callee, pc) != MATCH_NO)
            return MATCH_POSSIBLE;
    }
    return MATCH_NO;
}

/* Whether `pc` is in the root frame. A program's first calls go on through tail calls, which
 * match_call would reject, but a return address into the root frame is never stale. */
static bool is_root(struct unwinder *unwinder, remote_addr pc, remote_addr sp)
{
    struct unwind_cursor cursor = {0}, unused;
    registers_set(&cursor.registers, arch.pc, pc);
    registers_set(&cursor.registers, arch.sp, sp);
    return cfi_step(unwinder, &cursor, &unused) == STEP_ROOT;
}

/* Scans the stack, from the stack pointer up to `limit`, for the nearest return address whose call
 * matches and from which the unwind goes on. For the caller's frame pointer it tries the current
 * value, then the word below the return address, where a prologue saves it, and last leaves it
 * unknown. */
static bool guess_by_scan(struct unwinder *unwinder, const struct unwind_cursor *from,
                          remote_addr limit, struct unwind_cursor *to)
{
    uint64_t pc, word_below = 0;
    for (remote_addr slot = cursor_sp(from);
         slot < limit && slot - cursor_sp(from) < SCAN_MAX_BYTES &&
         unwinder_read_return_address(unwinder, slot, &pc);
         slot += WORD_SIZE, word_below = pc) {
        if (!unwinder_is_code(unwinder, pc - 1) ||
            unwinder_classify_pc(unwinder, pc) != PC_AFTER_CALL)
            continue;
        bool in_root =
            slot - cursor_sp(from) < ROOT_SCAN_MAX_BYTES && is_root(unwinder, pc, slot + WORD_SIZE);
        enum call_match match = in_root ? MATCH_LIKELY : match_call(unwinder, pc, cursor_pc(from));
        remote_addr current_fp =
            registers_has(&from->registers, arch.fp) ? from->registers.value[arch.fp] : 0;
        const remote_addr fp_candidates[] = {current_fp, word_below, 0};
        for (size_t i = 0; match != MATCH_NO && i < COUNT_OF(fp_candidates); i++) {
            bool proven = false;
            bool last = i + 1 == COUNT_OF(fp_candidates);
            if (!last && (fp_candidates[i] <= slot ||
                          !region_contains(&unwinder->stack, fp_candidates[i], WORD_SIZE)))
                continue;
            *to = (struct unwind_cursor){0};
            registers_set(&to->registers, arch.pc, pc);
            registers_set(&to->registers, arch.sp, slot + WORD_SIZE);
            if (!last)
                registers_set(&to->registers, arch.fp, fp_candidates[i]);
            guess_caller_stack_pointer(unwinder, to);
            if (check_candidate(unwinder, *to, &proven) &&
                (proven || (last && match == MATCH_LIKELY)))
                return true;
        }
    }
    return false;
}

/* Code that keeps no frame pointer leaves an outer function's in the register, and following that
 * would skip frames. So the frame pointer is trusted if the call that it leads to matches;
 * otherwise the stack below it is scanned first. Generated code mostly keeps a frame pointer and is
 * mostly called indirectly, so a possible match is enough there. So it is with a link register,
 * as compilers then keep a frame pointer by default. */
bool guess_without_table(struct unwinder *unwinder, const struct unwind_cursor *from,
                         struct unwind_cursor *to)
{
    if (arch.lr == NO_REGISTER ? guess_by_stack_pointer(unwinder, from, to)
                               : guess_by_link_register(unwinder, from, to))
        return true;
    struct unwind_cursor by_fp;
    if (!guess_by_frame_pointer(unwinder, from, &by_fp) || !guess_is_plausible(unwinder, by_fp))
        return guess_by_scan(unwinder, from, UINT64_MAX, to);
    bool is_usual = arch.lr != NO_REGISTER || !modules_find(unwinder->modules, cursor_pc(from));
    enum call_match required = is_usual ? MATCH_POSSIBLE : MATCH_LIKELY;
    if (match_call(unwinder, cursor_pc(&by_fp), cursor_pc(from)) >= required ||
        !guess_by_scan(unwinder, from, cursor_sp(&by_fp) - WORD_SIZE, to))
        *to = by_fp;
    return true;
}
