/* Finds the GIL, the thread that holds it, and the futex on which other threads wait for it. */
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "interpreter.h"

/* How much of a small function is searched for the variables that it uses. */
#define SHORT_SCAN_MAX_BYTES 32
#define LONG_SCAN_MAX_BYTES 128
/* How far the GIL of a patch release of 3.7 can be from the offset in its layout. */
#define GIL_SHIFT_MAX_BYTES 256

/* Keeps those of `references` that can be variables: aligned addresses in writable data. */
static void add_variables(struct interpreter *interpreter, const address_list *references)
{
    FOR_EACH (reference, references) {
        if (*reference % sizeof(remote_addr) == 0 &&
            module_has_data_at(interpreter->module, *reference))
            *LIST_PUSH(&interpreter->arena, &interpreter->gil_variables) = *reference;
    }
}

/* The GIL's variables are static, so a stripped interpreter has no symbols for them. They are found
 * from an exported function that refers to little else: PyEval_ReleaseLock in 2.7, whose first
 * variable points to the lock, and _PyEval_FiniThreads from 3.4 to 3.6. */
void gil_locate(struct interpreter *interpreter)
{
    SCOPED_ARENA(scratch);
    struct target *target = interpreter->target;
    interpreter->gil_variables.count = 0;
    if (interpreter->layout.gil == GIL_IS_A_LOCK) {
        address_list references = target_referenced_addresses(
            target, interpreter->symbols[SYMBOL_RELEASE_LOCK], SHORT_SCAN_MAX_BYTES, &scratch);
        add_variables(interpreter, &references);
        interpreter->gil_variables.count = min_u64(interpreter->gil_variables.count, 1);
    } else if (interpreter->layout.gil == GIL_IN_VARIABLES) {
        /* Most of the function can be in a cold part, to which it jumps near its start. */
        remote_addr start = interpreter->symbols[SYMBOL_FINI_THREADS];
        address_list parts =
            target_referenced_addresses(target, start, SHORT_SCAN_MAX_BYTES, &scratch);
        *LIST_PUSH(&scratch, &parts) = start;
        FOR_EACH (part, &parts) {
            const struct mapping *mapping = target_mapping_at(target, *part);
            size_t size = mapping && mapping->executable ? LONG_SCAN_MAX_BYTES : 0;
            address_list references = target_referenced_addresses(target, *part, size, &scratch);
            add_variables(interpreter, &references);
        }
    }
}

bool python_knows_gil(const struct interpreter *interpreter)
{
    return interpreter->layout.gil >= GIL_IN_RUNTIME || interpreter->symbols[SYMBOL_CURRENT_THREAD];
}

/* Adds the thread that runs `state`. */
static void add_holder(struct interpreter *interpreter, struct object state)
{
    remote_addr pointer = borrowed_states_runner(
        interpreter, state.address, object_pointer(&state, interpreter->layout.thread_id));
    if (pointer)
        *LIST_PUSH(interpreter->read_arena, &interpreter->gil_holders) = pointer;
}

static void add_futex(struct interpreter *interpreter, remote_addr address)
{
    if (address)
        *LIST_PUSH(interpreter->read_arena, &interpreter->gil_futexes) = address;
}

/* Corrects the offsets of 3.7's GIL for the running patch release. The probe is searched for at
 * shifts of 0, -8, 8, -16 and so on, and the GIL has moved by as much. Returns false until the
 * interpreter has set the probe. Clearing the probe's offset marks the layout as corrected. */
static bool correct_gil_offsets(struct layout *layout, struct object *runtime)
{
    remote_addr main_interp = object_pointer(runtime, layout->runtime_main);
    for (int step = 0; main_interp && step * 4 <= GIL_SHIFT_MAX_BYTES; step++) {
        int shift = (step + 1) / 2 * (step % 2 ? -8 : 8);
        if (object_pointer(runtime, layout->runtime_gil_probe + shift) != main_interp)
            continue;
        layout->runtime_gil += shift;
        layout->runtime_gil_holder += shift;
        layout->runtime_gil_probe = 0;
        return true;
    }
    return false;
}

static void read_interpreter_gils(struct interpreter *interpreter)
{
    const struct layout *layout = &interpreter->layout;
    FOR_EACH (address, &interpreter->interps) {
        struct object interp = object_at(interpreter, *address);
        struct object gil = object_follow(&interp, layout->interp_gil);
        if (gil.failed || (layout->free_threaded && !object_int(&gil, layout->gil_enabled)))
            continue;
        add_futex(interpreter, gil.address + (uint64_t)layout->gil_condition);
        if (object_int(&gil, layout->gil_locked) > 0)
            add_holder(interpreter, object_follow(&gil, layout->gil_holder));
    }
}

void gil_read_state(struct interpreter *interpreter)
{
    struct layout *layout = &interpreter->layout;
    struct object runtime = object_at(interpreter, interpreter->symbols[SYMBOL_RUNTIME]);
    struct object current = object_at(interpreter, interpreter->symbols[SYMBOL_CURRENT_THREAD]);
    interpreter->gil_holders = interpreter->gil_futexes = (address_list){0};
    if (layout->gil == GIL_IN_INTERPRETER) {
        read_interpreter_gils(interpreter);
    } else if (layout->gil != GIL_IN_RUNTIME) {
        add_holder(interpreter, object_follow(&current, 0));
        FOR_EACH (address, &interpreter->gil_variables) {
            struct object variable = object_at(interpreter, *address);
            add_futex(interpreter,
                      layout->gil == GIL_IS_A_LOCK ? object_pointer(&variable, 0) : *address);
        }
    } else if (!layout->runtime_gil_probe || correct_gil_offsets(layout, &runtime)) {
        add_holder(interpreter, object_follow(&runtime, layout->runtime_gil_holder));
        add_futex(interpreter,
                  runtime.address + (uint64_t)(layout->runtime_gil + layout->gil_condition));
    }
}

address_list python_gil_holders(const struct interpreter *interpreter)
{
    return interpreter->gil_holders;
}

bool python_has_several_gils(const struct interpreter *interpreter)
{
    FOR_EACH (futex, &interpreter->gil_futexes) {
        if (interpreter->layout.gil == GIL_IN_INTERPRETER &&
            *futex != *interpreter->gil_futexes.items)
            return true;
    }
    return false;
}

bool python_awaits_gil(const struct interpreter *interpreter, const struct lwp *lwp)
{
    bool is_lock = interpreter->layout.gil == GIL_IS_A_LOCK;
    uint64_t operation = lwp->arguments[1] & FUTEX_CMD_MASK;
    /* After a stop, a futex wait with a timeout continues as restart_syscall. From 3.4, a thread
     * that wants the GIL waits on its condition variable with a timeout, which is the fourth
     * argument. Waits on the GIL's other variables have none. */
    if ((lwp->syscall != SYS_futex && lwp->syscall != SYS_restart_syscall) ||
        (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) ||
        (!is_lock && !lwp->arguments[3]))
        return false;
    FOR_EACH (futex, &interpreter->gil_futexes) {
        if (lwp->arguments[0] - *futex < (is_lock ? sizeof(uint64_t) : sizeof(pthread_cond_t)))
            return true;
    }
    return false;
}
