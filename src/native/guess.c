/* Finding a caller when the unwind tables cannot. Every frame from there on is marked. */
#include "unwinder.h"

#define WORD sizeof(uint64_t)
/* How far a frame pointer is searched for, and how far a guess is followed to check it. */
#define MAX_FRAME_SIZE ((size_t)1 << 20)
#define CHECKED_STEPS 32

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
 * a bad address, and in the stretch of clone that has no table entry. */
static bool guess_untouched_stack(struct unwinder *unwinder, const struct position *from,
                                  struct position *to)
{
    uint64_t pc;
    if (!from->interrupted || !unwinder_read_stack(unwinder, position_sp(from), &pc))
        return false;
    *to = (struct position){.registers = from->registers};
    to->registers.known &= machine.preserved;
    registers_set(&to->registers, machine.pc, pc);
    registers_set(&to->registers, machine.sp, position_sp(from) + WORD);
    return leads_on(unwinder, *to);
}

static bool guess_by_frame_pointer(struct unwinder *unwinder, const struct position *from,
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
    return leads_on(unwinder, *to);
}

/* Whether the call before `pc` plainly goes to some function other than `function`. */
static bool calls_another(struct unwinder *unwinder, remote_addr pc, remote_addr function)
{
    struct code_window call = unwinder_read_code(unwinder, pc);
    remote_addr callee = code_call_target(&call);
    if (!callee || callee == function || !unwinder_is_code(unwinder, callee))
        return false;
    struct code_window code = unwinder_read_code(unwinder, callee);
    return !code_is_jump_stub(&code);
}

/* A thread that is read asleep shows no frame pointer, and the tables of some functions need it.
 * The prologue says where it should be. If the frame has grown since, the stack above is searched;
 * stale return addresses lie there too, so the call must fit the function. */
static bool guess_lost_frame_pointer(struct unwinder *unwinder, const struct position *from,
                                     struct position *to)
{
    if (registers_has(&from->registers, machine.fp))
        return false;
    remote_addr function = cfi_function_start(unwinder, from);
    struct code_window prologue = unwinder_read_code(unwinder, function);
    remote_addr expected = position_sp(from) + code_frame_size(&prologue);
    struct position trial = *from;
    uint64_t pc;
    for (remote_addr fp = expected;
         fp - expected < MAX_FRAME_SIZE && unwinder_read_stack(unwinder, fp + WORD, &pc);
         fp += WORD) {
        if (!is_return_address(unwinder, pc) ||
            (fp != expected && calls_another(unwinder, pc, function)))
            continue;
        registers_set(&trial.registers, machine.fp, fp);
        if (cfi_step(unwinder, &trial, to) == STEP_DONE && position_sp(to) > fp &&
            leads_on(unwinder, *to))
            return true;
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
        found =
            guess_untouched_stack(unwinder, from, to) || guess_by_frame_pointer(unwinder, from, to);
    unwinder->probing = false;
    return found;
}
