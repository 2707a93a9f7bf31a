/* Finds callers without the unwind tables' help on a processor that has a link register.
 *
 * A function there that calls others stores a *frame record*: its caller's frame pointer and its
 * return address, side by side, with its own frame pointer pointing at them. A *leaf* stores none,
 * and keeps its return address in the register, which /proc does not show. */
#include "unwind_guess.h"

#define STACK_ALIGNMENT 16
/* How far a stack pointer is raised in search of one that fits. */
#define MAX_STACK_POINTER_ERROR 4096
/* How many frame records are tried for a leaf's caller, since the nearest can be stale. */
#define MAX_RECORDS 3
/* A larger function is not searched for its calls. */
#define SEARCHED_FUNCTION_MAX_BYTES ((size_t)16 << 10)

bool step_by_link_register(const struct unwinder *unwinder, const struct unwind_cursor *from,
                           struct unwind_cursor *to)
{
    if (!from->interrupted || !registers_has(&from->registers, arch.lr))
        return false;
    *to = (struct unwind_cursor){.registers = from->registers};
    to->registers.known &= arch.preserved | REGISTER_BIT(arch.sp);
    registers_set(&to->registers, arch.pc, from->registers.value[arch.lr] & unwinder->address_mask);
    return true;
}

/* That stack begins with argc, so many pointers to strings further up, and a null pointer. */
bool is_near_initial_stack(struct unwinder *unwinder, remote_addr sp, size_t distance)
{
    const struct region *stack = &unwinder->stack;
    if (arch.lr == NO_REGISTER || unwinder->input->lwp->tid != target_facts(unwinder->target)->pid)
        return false;
    struct reader words = reader_of(stack->bytes, stack->size);
    for (remote_addr at = sp; at - sp <= distance && region_contains(stack, at, WORD_SIZE);
         at += STACK_ALIGNMENT) {
        uint64_t count = reader_uint_at(&words, at - stack->start, WORD_SIZE), pointers = 0, word;
        while ((word = reader_uint(&words, WORD_SIZE)) > at && region_contains(stack, word, 1))
            pointers++;
        if (count && pointers == count && !word && !words.failed)
            return true;
    }
    return false;
}

/* Whether the frame's own caller has called this very function, or may have through a register. */
static bool is_called_by_next(struct unwinder *unwinder, const struct unwind_cursor *frame)
{
    struct unwind_cursor next;
    if (cfi_step(unwinder, frame, &next) != STEP_DONE)
        return true;
    remote_addr callee = guess_callee(unwinder, cursor_pc(&next));
    return !callee || callee == unwinder_analysed_function_at(unwinder, cursor_pc(frame) - 1).start;
}

/* A stale return address seldom passes the `strict` test, but nor does a true one after a tail
 * call. */
static bool search_stack_pointer(struct unwinder *unwinder, struct unwind_cursor *frame,
                                 remote_addr lowest, bool strict)
{
    for (remote_addr sp = lowest; sp - lowest < MAX_STACK_POINTER_ERROR; sp += STACK_ALIGNMENT) {
        registers_set(&frame->registers, arch.sp, sp);
        if (guess_is_plausible(unwinder, *frame) && (!strict || is_called_by_next(unwinder, frame)))
            return true;
    }
    return false;
}

void guess_caller_stack_pointer(struct unwinder *unwinder, struct unwind_cursor *caller)
{
    if (arch.lr == NO_REGISTER || !guess_is_return_address(unwinder, cursor_pc(caller)))
        return;
    remote_addr lowest = (cursor_sp(caller) + STACK_ALIGNMENT - 1) & -(uint64_t)STACK_ALIGNMENT;
    remote_addr fp = caller->registers.value[arch.fp];
    uint64_t offset;
    registers_set(&caller->registers, arch.sp, lowest);
    if (registers_has(&caller->registers, arch.fp) &&
        cfi_frame_record_offset(unwinder, caller, &offset) && fp >= lowest + offset) {
        registers_set(&caller->registers, arch.sp, fp - offset);
        if (guess_is_plausible(unwinder, *caller))
            return;
    }
    /* The caller keeps no frame pointer, or its table counts from that and needs nothing more. */
    if (!search_stack_pointer(unwinder, caller, lowest, true) &&
        !search_stack_pointer(unwinder, caller, lowest, false))
        registers_set(&caller->registers, arch.sp, lowest);
}

/* Once a function has made a call, the register points into the function itself. That is ruled out
 * if it points into code that has an FDE, or after a call that leads to `pc` from outside. */
static bool may_be_own_return_address(struct unwinder *unwinder, remote_addr lr, remote_addr pc)
{
    if (!unwinder_is_code(unwinder, pc) || unwinder_function_at(unwinder, lr - 1).size ||
        target_mapping_at(unwinder->target, lr) != target_mapping_at(unwinder->target, pc))
        return false;
    remote_addr start = guess_callee(unwinder, lr);
    return !start || start > pc || (start <= lr && lr <= pc);
}

bool guess_by_link_register(struct unwinder *unwinder, const struct unwind_cursor *from,
                            struct unwind_cursor *to)
{
    struct unwind_cursor by_record;
    if (!step_by_link_register(unwinder, from, to) ||
        !guess_is_return_address(unwinder, cursor_pc(to)) ||
        may_be_own_return_address(unwinder, cursor_pc(to), cursor_pc(from)))
        return false;
    /* The function may have stored its record, and changed the frame pointer, by now. */
    if (guess_by_frame_pointer(unwinder, from, &by_record) &&
        cursor_pc(&by_record) == cursor_pc(to))
        *to = by_record;
    else
        guess_caller_stack_pointer(unwinder, to);
    return guess_is_plausible(unwinder, *to);
}

/* The search for the caller of a leaf. */
struct leaf_search {
    struct unwinder *unwinder;
    remote_addr leaf; /* the start of that function */
    /* The caller, with its true stack pointer, and with the record being tried as its frame
     * pointer. */
    struct unwind_cursor caller;
    remote_addr return_address; /* the one in that record */
};

/* Takes `pc` for the caller's if its FDE leads from there to the record's return address. The
 * caller may keep no frame pointer, so the record counts as that only if the FDE needs one. */
static bool try_caller(struct leaf_search *search, remote_addr pc)
{
    struct unwind_cursor caller = search->caller, next;
    registers_set(&caller.registers, arch.pc, pc);
    caller.registers.known &= ~REGISTER_BIT(arch.fp);
    enum step_result step = cfi_step(search->unwinder, &caller, &next);
    if (step == STEP_NEEDS_REGISTER) {
        caller.registers.known |= REGISTER_BIT(arch.fp);
        step = cfi_step(search->unwinder, &caller, &next);
    }
    if (step != STEP_DONE || cursor_pc(&next) != search->return_address ||
        !guess_is_plausible(search->unwinder, next))
        return false;
    search->caller = caller;
    return true;
}

/* Whether `function` has a call of the leaf that try_caller accepts. */
static bool find_call_of_leaf(struct leaf_search *search, remote_addr function)
{
    struct unwinder *unwinder = search->unwinder;
    struct region range = unwinder_analysed_function_at(unwinder, function);
    size_t size = range.size <= SEARCHED_FUNCTION_MAX_BYTES ? range.size : 0;
    for (size_t at = arch.insn_alignment; at <= size; at += arch.insn_alignment) {
        struct insn_window code = unwinder_read_code(unwinder, range.start + at);
        if (insn_follows_call(&code) &&
            guess_callee_or_got(unwinder, code.address) == search->leaf &&
            try_caller(search, code.address))
            return true;
    }
    return false;
}

/* The call before the record's return address names the function that stored the record, or one
 * that has jumped to it. */
static bool identify_caller(struct leaf_search *search)
{
    SCOPED_ARENA(scratch);
    struct unwinder *unwinder = search->unwinder;
    remote_addr start = guess_callee_or_got(unwinder, search->return_address);
    if (!start || find_call_of_leaf(search, start))
        return start;
    size_t size = unwinder_analysed_function_at(unwinder, start).size;
    address_list callees = guess_tail_callees(unwinder, start, size, &scratch);
    FOR_EACH (callee, &callees) {
        if (find_call_of_leaf(search, *callee))
            return true;
    }
    return false;
}

/* Whether the caller's frame pointer is at a record from which unwinding can go on. */
static bool read_record(struct leaf_search *search)
{
    struct unwinder *unwinder = search->unwinder;
    struct unwind_cursor unknown = {.registers = search->caller.registers, .is_unknown = true},
                         next;
    remote_addr record = search->caller.registers.value[arch.fp];
    return unwinder_read_return_address(unwinder, record + WORD_SIZE, &search->return_address) &&
           guess_is_return_address(unwinder, search->return_address) &&
           guess_by_frame_pointer(unwinder, &unknown, &next) && guess_is_plausible(unwinder, next);
}

/* The nearest record above the leaf's frame is its caller's, and has only the caller's caller. If
 * the code does not show which function lies between the two, an unknown frame stands for that. */
bool guess_unknown_link_register(struct unwinder *unwinder, const struct unwind_cursor *from,
                                 struct unwind_cursor *to)
{
    if (arch.lr == NO_REGISTER || !from->interrupted || registers_has(&from->registers, arch.lr))
        return false;
    struct leaf_search search = {
        .unwinder = unwinder,
        .leaf = unwinder_analysed_function_at(unwinder, cursor_pc(from)).start};
    struct unwind_cursor with_register = *from;
    /* Any other address than the pc will do, to get the caller's stack pointer. */
    registers_set(&with_register.registers, arch.lr, cursor_pc(from) + arch.insn_alignment);
    if (cfi_step(unwinder, &with_register, &search.caller) != STEP_DONE)
        return false;
    /* Two threads with the same guess can be at different calls, so neither confirms the other. */
    unwinder->searched_stack = true;
    remote_addr sp = cursor_sp(&search.caller);
    int records = 0;
    for (remote_addr slot = sp; records < MAX_RECORDS && slot - sp < MAX_FRAME_SIZE &&
                                region_contains(&unwinder->stack, slot, WORD_SIZE);
         slot += WORD_SIZE) {
        registers_set(&search.caller.registers, arch.fp, slot - WORD_SIZE);
        if (!read_record(&search))
            continue;
        bool is_identified = identify_caller(&search);
        if (is_identified || !records++)
            *to = (struct unwind_cursor){.registers = search.caller.registers,
                                         .is_unknown = !is_identified};
        if (is_identified)
            return true;
    }
    return records;
}
