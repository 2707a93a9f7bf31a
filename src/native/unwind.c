/* Walking a stack from its innermost call to its root, and saying why if that fails. */
#include <inttypes.h>
#include <stdlib.h>

#include "unwinder.h"

#define MAX_CALLS 1000000
/* A stack grows one way. Only a signal handler or a switch of stacks lets a walk move back. */
#define MAX_STACK_SWITCHES 64

struct walk {
    struct unwinder *unwinder;
    struct arena *arena;
    struct native_stack stack;
    struct position at;
    bool guessed;
    int switches;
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

static bool cut_at(struct walk *walk, const char *reason, remote_addr address)
{
    walk->stack.truncated = arena_printf(walk->arena, "%s 0x%" PRIx64, reason, address);
    return false;
}

static bool step_out_of_handler(struct walk *walk, struct position *to)
{
    uint64_t context[CODE_SIGNAL_CONTEXT_WORDS];
    remote_addr sp = position_sp(&walk->at);
    for (size_t i = 0; i < COUNT_OF(context); i++) {
        if (!unwinder_read_stack(walk->unwinder, sp + i * sizeof(context[0]), &context[i]))
            return cut_at(walk, "cannot read the signal's context at", sp);
    }
    *to = (struct position){.registers = code_signal_registers(context), .interrupted = true};
    return true;
}

static bool step_to_caller(struct walk *walk, struct position *to)
{
    enum step step = cfi_step(walk->unwinder, &walk->at, to);
    if (step == STEP_DONE || step == STEP_ROOT)
        return step == STEP_DONE;
    walk->stack.lacked_register |= step == STEP_NEEDS_REGISTER;
    if (guess_step(walk->unwinder, &walk->at, step, to)) {
        walk->guessed = true;
        return true;
    }
    const char *reason = step == STEP_NO_TABLE         ? "no unwind information at"
                         : step == STEP_NEEDS_REGISTER ? "an unknown register is needed at"
                                                       : "corrupt stack: cannot find the caller of";
    return cut_at(walk, reason, position_pc(&walk->at));
}

static bool check_direction(struct walk *walk, const struct position *to)
{
    struct unwinder *unwinder = walk->unwinder;
    remote_addr sp = position_sp(&walk->at), next = position_sp(to);
    /* Code that keeps its return address in a register, as vfork does, has an empty frame. */
    if (next > sp || (next == sp && walk->at.interrupted))
        return true;
    bool other_stack = to->interrupted || !region_holds(&unwinder->stack, next, 1);
    if (other_stack && next != sp && ++walk->switches <= MAX_STACK_SWITCHES)
        return true;
    return cut_at(walk, "corrupt stack: the frames loop at", position_pc(&walk->at));
}

static bool check_return_address(struct walk *walk, remote_addr pc)
{
    if (!unwinder_is_code(walk->unwinder, pc - 1)) {
        walk->stack.met_unknown_code = true;
        return cut_at(walk, "corrupt stack: there is no code at the return address", pc);
    }
    if (unwinder_examine(walk->unwinder, pc) == SITE_PLAIN)
        return cut_at(walk, "corrupt or hand-made stack: no call returns to", pc);
    return true;
}

/* With the thread still in place, a walk that has come to another stack can copy that too. */
static void follow_stack(struct walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    remote_addr sp = position_sp(&walk->at);
    if (!unwinder->input->in_place_until || region_holds(&unwinder->stack, sp, 1))
        return;
    struct region copy =
        target_copy_stack(unwinder->target, sp, unwinder->input->lwp->thread_pointer, walk->arena);
    if (copy.size)
        unwinder->stack = copy;
}

/* Records the call that the walk is at and moves to its caller. False at the end. */
static bool advance(struct walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    remote_addr pc = position_pc(&walk->at);
    bool is_code = !walk->at.interrupted || unwinder_is_code(unwinder, pc);
    int kind = is_code ? unwinder_examine(unwinder, pc) : SITE_PLAIN;
    walk->stack.met_unknown_code |= !is_code;
    struct module *module = modules_find(unwinder->modules, pc - !walk->at.interrupted);
    *LIST_PUSH(walk->arena, &walk->stack.frames) = (struct native_frame){
        .pc = pc,
        .sp = position_sp(&walk->at),
        .module = module,
        .generated = is_code && !(module && module_open(module)),
        .interrupted = walk->at.interrupted,
        .guessed = walk->guessed,
        .signal_return = kind == SITE_SIGNAL_RETURN,
    };
    walk->stack.on_coroutine = kind == SITE_COROUTINE_ROOT;
    if (walk->stack.on_coroutine)
        return false;
    if (walk->stack.frames.count == MAX_CALLS)
        return cut_at(walk, "more than 1,000,000 frames; the last is at", pc);
    if (unwinder->input->in_place_until && clock_now() > unwinder->input->in_place_until)
        return cut_at(walk, "--timeout ran out while unwinding in place, at", pc);

    follow_stack(walk);
    struct position next;
    if (!(kind == SITE_SIGNAL_RETURN ? step_out_of_handler : step_to_caller)(walk, &next) ||
        !check_direction(walk, &next) ||
        (!next.interrupted && !check_return_address(walk, position_pc(&next))))
        return false;
    walk->at = next;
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
    unwinder->stack = input->stack;
    unwinder->read_outside_copy = false;

    struct walk walk = {
        .unwinder = unwinder,
        .arena = arena,
        .at = {.registers = lwp->registers, .interrupted = true},
    };
    while (advance(&walk))
        continue;

    walk.stack.read_outside_copy = unwinder->read_outside_copy;
    return walk.stack;
}
