/* Who holds a GIL, and who waits for one. */
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "interpreter.h"

/* How much of a small function is searched for the variables that it uses. */
#define SHORT_REACH 32
#define LONG_REACH 128
/* How far 3.7's GIL can be from where its row has it. */
#define LONGEST_SHIFT 256

static void add_variables(struct interpreter *interpreter, const address_list *references)
{
    FOR_EACH (reference, references) {
        if (*reference % sizeof(remote_addr) == 0 &&
            module_has_data_at(interpreter->module, *reference))
            *LIST_PUSH(&interpreter->arena, &interpreter->gil_variables) = *reference;
    }
}

/* The variables are static, but two exported functions use little else. */
void gil_locate(struct interpreter *interpreter)
{
    SCOPED_ARENA(scratch);
    struct target *target = interpreter->target;
    if (interpreter->layout.gil == GIL_IS_A_LOCK) {
        address_list references = insn_referenced_addresses(
            target, interpreter->symbols[RELEASE_LOCK], SHORT_REACH, &scratch);
        add_variables(interpreter, &references);
        interpreter->gil_variables.count = min_u64(interpreter->gil_variables.count, 1);
    } else if (interpreter->layout.gil == GIL_IN_VARIABLES) {
        /* Most of it can be in a cold part, which it soon jumps to. */
        remote_addr start = interpreter->symbols[END_THREADS];
        address_list parts = insn_referenced_addresses(target, start, SHORT_REACH, &scratch);
        *LIST_PUSH(&scratch, &parts) = start;
        FOR_EACH (part, &parts) {
            const struct mapping *mapping = target_mapping_at(target, *part);
            address_list references = insn_referenced_addresses(
                target, *part, mapping && mapping->executable ? LONG_REACH : 0, &scratch);
            add_variables(interpreter, &references);
        }
    }
}

static void add_holder(struct interpreter *interpreter, struct object state)
{
    remote_addr pointer = object_pointer(&state, interpreter->layout.thread_id);
    for (size_t i = 0; interpreter->interps.count > 1 && i < interpreter->states.count; i++) {
        if (interpreter->states.items[i].address == state.address)
            pointer = interpreter->states.items[i].thread_pointer;
    }
    if (pointer)
        *LIST_PUSH(interpreter->look_arena, &interpreter->gil_holders) = pointer;
}

static void add_gate(struct interpreter *interpreter, remote_addr address)
{
    if (address)
        *LIST_PUSH(interpreter->look_arena, &interpreter->gil_gates) = address;
}

/* False until the interpreter has set the landmark. */
static bool find_shift(struct layout *layout, struct object *runtime)
{
    remote_addr main = object_pointer(runtime, layout->runtime_main);
    for (int step = 0; main && step * 4 <= LONGEST_SHIFT; step++) {
        int shift = (step + 1) / 2 * (step % 2 ? -8 : 8);
        if (object_pointer(runtime, layout->runtime_landmark + shift) != main)
            continue;
        layout->runtime_gil += shift;
        layout->runtime_gil_holder += shift;
        layout->runtime_landmark = 0;
        return true;
    }
    return false;
}

static void look_in_interpreters(struct interpreter *interpreter)
{
    const struct layout *layout = &interpreter->layout;
    FOR_EACH (address, &interpreter->interps) {
        struct object interp = object_at(interpreter, *address);
        struct object gil = object_follow(&interp, layout->interp_gil);
        if (gil.failed || (layout->free_threaded && !object_int(&gil, layout->gil_enabled)))
            continue;
        add_gate(interpreter, gil.address + (uint64_t)layout->gil_condition);
        if (object_int(&gil, layout->gil_locked) > 0)
            add_holder(interpreter, object_follow(&gil, layout->gil_holder));
    }
}

void gil_look(struct interpreter *interpreter)
{
    struct layout *layout = &interpreter->layout;
    struct object runtime = object_at(interpreter, interpreter->symbols[RUNTIME]);
    struct object current = object_at(interpreter, interpreter->symbols[CURRENT_THREAD]);
    if (layout->gil == GIL_IN_INTERPRETER) {
        look_in_interpreters(interpreter);
    } else if (layout->gil != GIL_IN_RUNTIME) {
        add_holder(interpreter, object_follow(&current, 0));
        FOR_EACH (address, &interpreter->gil_variables) {
            struct object variable = object_at(interpreter, *address);
            add_gate(interpreter,
                     layout->gil == GIL_IS_A_LOCK ? object_pointer(&variable, 0) : *address);
        }
    } else if (!layout->runtime_landmark || find_shift(layout, &runtime)) {
        add_holder(interpreter, object_follow(&runtime, layout->runtime_gil_holder));
        add_gate(interpreter,
                 runtime.address + (uint64_t)(layout->runtime_gil + layout->gil_condition));
    }
}

address_list python_gil_holders(const struct interpreter *interpreter)
{
    return interpreter->gil_holders;
}

bool python_has_several_gils(const struct interpreter *interpreter)
{
    FOR_EACH (gate, &interpreter->gil_gates) {
        if (interpreter->layout.gil == GIL_IN_INTERPRETER && *gate != *interpreter->gil_gates.items)
            return true;
    }
    return false;
}

bool python_awaits_gil(const struct interpreter *interpreter, const struct lwp *lwp)
{
    bool is_lock = interpreter->layout.gil == GIL_IS_A_LOCK;
    uint64_t operation = lwp->arguments[1] & FUTEX_CMD_MASK;
    /* A wait with a timeout goes on under another number after a stop. Of the GIL's own variables,
     * only the one that is waited on for a turn has a timeout. */
    if ((lwp->syscall != SYS_futex && lwp->syscall != SYS_restart_syscall) ||
        (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) ||
        (!is_lock && !lwp->arguments[3]))
        return false;
    FOR_EACH (gate, &interpreter->gil_gates) {
        if (lwp->arguments[0] - *gate < (is_lock ? sizeof(uint64_t) : sizeof(pthread_cond_t)))
            return true;
    }
    return false;
}
