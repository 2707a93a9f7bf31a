/* The unwinding loop: walks a stack from its innermost frame to its root, checks each step, and
 * says why if the stack is truncated. */
#include <inttypes.h>
#include <stdlib.h>

#include "unwinder.h"

#define MAX_NATIVE_FRAMES 1000000
/* Each caller is at a higher address, except across a signal handler or a switch of stacks.
 * Limiting those exceptions ends a walk that loops. */
#define MAX_STACK_SWITCHES 64
/* The outermost frame of a main thread is no larger than this. */
#define ROOT_FRAME_MAX_BYTES 64

struct unwind_walk {
    struct unwinder *unwinder;
    struct arena *arena;
    struct native_stack stack;
    struct unwind_cursor cursor;
    bool guessed; /* a step so far was guessed */
    int stack_switches;
    const char *missing_code; /* why the code of a frame so far cannot be read, or NULL */
};

struct unwinder *unwinder_new(struct target *target, struct modules *modules)
{
    struct unwinder *unwinder = must_calloc(sizeof(*unwinder));
    unwinder->target = target;
    unwinder->modules = modules;
    unwinder->pages = page_cache_new(target);
    cfi_open(unwinder);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    cfi_close(unwinder);
    page_cache_free(unwinder->pages);
    free(unwinder);
}

void unwinder_set_greenlet_roots(struct unwinder *unwinder, const region_list *roots)
{
    for (size_t i = 0; i < min_u64(roots->count, MAX_GREENLET_ROOTS); i++)
        unwinder->greenlet_roots[i] = roots->items[i];
}

static bool starts_greenlet(const struct unwinder *unwinder, remote_addr pc)
{
    for (size_t i = 0; i < MAX_GREENLET_ROOTS && unwinder->greenlet_roots[i].size; i++) {
        if (region_contains(&unwinder->greenlet_roots[i], pc, 1))
            return true;
    }
    return false;
}

/* Records why the stack is truncated. Always returns false, for the caller to pass on. */
static bool truncate_at(struct unwind_walk *walk, const char *reason, remote_addr address)
{
    walk->stack.truncated =
        walk->missing_code ?: arena_printf(walk->arena, "%s 0x%" PRIx64, reason, address);
    return false;
}

/* Whether `address` is in code that a core leaves out, and whose file was not found. That is then
 * the cause of any later failure, which must not be blamed on the stack. */
static bool note_missing_code(struct unwind_walk *walk, remote_addr address)
{
    struct target *target = walk->unwinder->target;
    const struct mapping *mapping = target_mapping_at(target, address);
    if (!target_facts(target)->core || !mapping || !(mapping->executable || mapping->inode) ||
        target_read(target, address, &(char){0}, 1))
        return false;
    if (!walk->missing_code)
        walk->missing_code =
            arena_printf(walk->arena, "%s is missing, which has the code at 0x%" PRIx64,
                         *mapping->path ? mapping->path : "a file", address);
    return true;
}

static bool step_over_signal_frame(struct unwind_walk *walk, struct unwind_cursor *to)
{
    uint64_t context[CONTEXT_MAX_BYTES / sizeof(uint64_t)];
    remote_addr sp = cursor_sp(&walk->cursor) + arch.sigframe_context;
    for (size_t i = 0; i < arch_context_words(); i++) {
        if (!unwinder_read_stack(walk->unwinder, sp + i * sizeof(context[0]), &context[i]))
            return truncate_at(walk, "cannot read the signal's context at", sp);
    }
    *to = (struct unwind_cursor){.registers = arch_context_registers(context), .interrupted = true};
    return true;
}

static const char *step_failure_reason(enum step_result step)
{
    switch (step) {
    case STEP_NO_TABLE:
        return "no unwind information at";
    case STEP_NEEDS_REGISTER:
        return "an unknown register is needed at";
    default:
        return "corrupt stack: cannot find the caller of";
    }
}

static bool step_out_of_stub(struct unwind_walk *walk, struct unwind_cursor *to)
{
    if (!step_by_link_register(walk->unwinder, &walk->cursor, to) ||
        !modules_find(walk->unwinder->modules, cursor_pc(&walk->cursor)))
        return false;
    struct insn_window code = unwinder_read_code(walk->unwinder, cursor_pc(&walk->cursor));
    return insn_is_in_stub(&code);
}

/* False at the root, or if the stack is truncated here. */
static bool step_to_caller(struct unwind_walk *walk, struct unwind_cursor *to)
{
    enum step_result step = cfi_step(walk->unwinder, &walk->cursor, to);
    if (step == STEP_DONE || step == STEP_ROOT)
        return step == STEP_DONE;
    if (step == STEP_NO_TABLE && step_out_of_stub(walk, to))
        return true;
    walk->stack.lacked_register |= step == STEP_NEEDS_REGISTER;
    note_missing_code(walk, cursor_pc(&walk->cursor));
    if (guess_step(walk->unwinder, &walk->cursor, step, to)) {
        walk->guessed = true;
        return true;
    }
    if (step == STEP_NO_TABLE &&
        is_near_initial_stack(walk->unwinder, cursor_sp(&walk->cursor), ROOT_FRAME_MAX_BYTES))
        return false;
    return truncate_at(walk, step_failure_reason(step), cursor_pc(&walk->cursor));
}

/* Truncates the stack unless the step to `to` moves the stack pointer up, or has a reason not
 * to. */
static bool check_direction(struct unwind_walk *walk, const struct unwind_cursor *to)
{
    struct unwinder *unwinder = walk->unwinder;
    remote_addr sp = cursor_sp(&walk->cursor), next = cursor_sp(to);
    /* Code that keeps its return address in a register can have an empty frame. */
    if (cursor_is_outside(to, &walk->cursor) || (next == sp && walk->cursor.interrupted))
        return true;
    bool other_stack = to->interrupted || !region_contains(&unwinder->stack, next, 1);
    if (other_stack && next != sp && ++walk->stack_switches <= MAX_STACK_SWITCHES)
        return true;
    return truncate_at(walk, "corrupt stack: the frames loop at", cursor_pc(&walk->cursor));
}

static bool check_return_address(struct unwind_walk *walk, remote_addr pc)
{
    if (!unwinder_is_code(walk->unwinder, pc - 1)) {
        walk->stack.met_unknown_code = !note_missing_code(walk, pc - 1);
        return truncate_at(walk, "corrupt stack: there is no code at the return address", pc);
    }
    if (unwinder_classify_pc(walk->unwinder, pc) == PC_OTHER && !note_missing_code(walk, pc - 1))
        return truncate_at(walk, "corrupt or hand-made stack: no call returns to", pc);
    return true;
}

/* When unwinding in place, a walk that has reached another stack copies that stack too. */
static void copy_stack_if_switched(struct unwind_walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    remote_addr sp = cursor_sp(&walk->cursor);
    if (!unwinder->input->in_place_until || region_contains(&unwinder->stack, sp, 1))
        return;
    struct region copy =
        target_copy_stack(unwinder->target, sp, unwinder->input->lwp->thread_pointer, walk->arena);
    if (copy.size)
        unwinder->stack = copy;
}

static bool recover_stack_pointer(struct unwind_walk *walk)
{
    walk->stack.lacked_register = walk->guessed = true;
    if (!guess_stale_stack_pointer(walk->unwinder, &walk->cursor))
        return truncate_at(walk, "this kernel does not show the true stack pointer of a sleep at",
                           cursor_pc(&walk->cursor));
    walk->stack.frames.items->sp = cursor_sp(&walk->cursor);
    return true;
}

static bool pass_unknown_frame(struct unwind_walk *walk)
{
    struct unwind_cursor unknown = walk->cursor;
    *LIST_PUSH(walk->arena, &walk->stack.frames) =
        (struct native_frame){.sp = cursor_sp(&unknown), .guessed = true, .is_unknown = true};
    return guess_step(walk->unwinder, &unknown, STEP_NO_TABLE, &walk->cursor) ||
           truncate_at(walk, "cannot find the caller of the frame at", cursor_sp(&unknown));
}

/* Records the frame at the cursor, and moves the cursor to its caller. False at the end of the
 * stack. */
static bool unwind_frame(struct unwind_walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    if (walk->cursor.is_unknown)
        return pass_unknown_frame(walk);
    remote_addr pc = cursor_pc(&walk->cursor);
    bool is_code = !walk->cursor.interrupted || unwinder_is_code(unwinder, pc);
    enum pc_kind kind = is_code ? unwinder_classify_pc(unwinder, pc) : PC_OTHER;
    walk->stack.met_unknown_code |= !is_code;
    remote_addr lookup_pc = pc_for_lookup(pc, walk->cursor.interrupted);
    struct module *module = modules_find(unwinder->modules, lookup_pc);
    bool is_root = starts_greenlet(unwinder, lookup_pc);
    *LIST_PUSH(walk->arena, &walk->stack.frames) = (struct native_frame){
        .pc = pc,
        .sp = cursor_sp(&walk->cursor),
        .module = module,
        .generated = is_code && !(module && module_open(module)),
        .interrupted = walk->cursor.interrupted,
        .guessed = walk->guessed,
        .signal_return = kind == PC_SIGNAL_RETURN,
        .starts_greenlet = is_root,
    };
    walk->stack.on_coroutine = kind == PC_COROUTINE_ROOT;
    if (walk->stack.on_coroutine || is_root)
        return false;
    if (walk->stack.frames.count == MAX_NATIVE_FRAMES)
        return truncate_at(walk, "more than 1,000,000 frames; the last is at", pc);
    if (unwinder->input->in_place_until && clock_now() > unwinder->input->in_place_until)
        return truncate_at(walk, "--timeout ran out while unwinding in place, at", pc);

    if (walk->stack.frames.count == 1 && unwinder->input->lwp->sp_may_be_stale &&
        !recover_stack_pointer(walk))
        return false;
    copy_stack_if_switched(walk);
    struct unwind_cursor next;
    bool stepped = kind == PC_SIGNAL_RETURN ? step_over_signal_frame(walk, &next)
                                            : step_to_caller(walk, &next);
    if (!stepped || !check_direction(walk, &next))
        return false;
    if (!next.interrupted && !next.is_unknown && !check_return_address(walk, cursor_pc(&next)))
        return false;
    walk->cursor = next;
    return true;
}

struct native_stack unwind(struct unwinder *unwinder, const struct unwind_input *input,
                           struct arena *arena)
{
    const struct lwp *lwp = input->lwp;
    if (!lwp->registers.value[arch.sp] && !lwp->registers.value[arch.pc])
        return (struct native_stack){.truncated = "the thread runs in the kernel only"};
    if (unwinder->generation != unwinder->modules->generation) {
        unwinder->generation = unwinder->modules->generation;
        cfi_flush(unwinder);
        page_cache_flush(unwinder->pages);
    }
    unwinder->input = input;
    unwinder->address_mask = target_address_mask(unwinder->target);
    unwinder->stack = input->stack;
    unwinder->read_outside_copy = unwinder->searched_stack = false;

    struct unwind_walk walk = {
        .unwinder = unwinder,
        .arena = arena,
        .cursor = {.registers = lwp->registers, .interrupted = true},
    };
    while (unwind_frame(&walk))
        continue;

    /* A guess can lead through missing code, but then skips all the frames in it. */
    walk.stack.truncated = walk.stack.truncated ?: walk.missing_code;
    walk.stack.read_outside_copy = unwinder->read_outside_copy;
    walk.stack.searched_stack = unwinder->searched_stack;
    return walk.stack;
}
