/* The interpreter's lists of thread states. */
#include <stdlib.h>

#include "interpreter.h"

/* A corrupt list can loop, so all of them together get this many steps. */
#define MAX_STEPS 200000

static void list_interp(struct interpreter *interpreter, struct object *interp, size_t *steps)
{
    const struct layout *layout = interpreter->layout;
    for (remote_addr at = object_pointer(interp, layout->interp_threads); at;) {
        struct object object = object_at(interpreter, at);
        struct thread_state state = {
            .address = at,
            .interp = object_pointer(&object, layout->thread_interp),
            .thread_pointer = object_pointer(&object, layout->thread_id),
            .top = object_pointer(&object, layout->thread_top),
            .order = ++*steps,
        };
        if (state.interp != interp->address || *steps > MAX_STEPS) {
            interpreter->states_cut = true;
            return;
        }
        /* A state made for a thread that is yet to start bears its maker's ID, but has no frame. */
        if (state.top && !(layout->has_cframe && state.top == at + layout->thread_root_cframe))
            *LIST_PUSH(interpreter->look_arena, &interpreter->states) = state;
        at = object_pointer(&object, layout->thread_next);
    }
}

static int compare_states(const void *left, const void *right)
{
    const struct thread_state *a = left, *b = right;
    return compare_u64(a->thread_pointer, b->thread_pointer) ?: compare_u64(a->order, b->order);
}

static remote_addr read_variable(struct interpreter *interpreter, remote_addr address)
{
    struct object variable = object_at(interpreter, address);
    return object_pointer(&variable, 0);
}

void python_end_look(struct interpreter *interpreter)
{
    page_cache_flush(interpreter->pages);
    HASH_CLEAR(hh, interpreter->codes);
    interpreter->states = (typeof(interpreter->states)){0};
    interpreter->states_cut = false;
}

void python_rehearse(struct interpreter *interpreter)
{
    page_cache_flush(interpreter->pages);
    page_cache_prefetch(interpreter->pages);
}

void python_look(struct interpreter *interpreter, struct arena *arena)
{
    const struct layout *layout = interpreter->layout;
    python_end_look(interpreter);
    page_cache_prefetch(interpreter->pages);
    interpreter->look_arena = arena;

    struct object holder =
        object_at(interpreter, read_variable(interpreter, interpreter->gil_holder_variable));
    interpreter->gil_holder = object_pointer(&holder, layout->thread_id);

    size_t steps = 0;
    for (remote_addr at = read_variable(interpreter, interpreter->list_head); at;) {
        struct object interp = object_at(interpreter, at);
        list_interp(interpreter, &interp, &steps);
        at = ++steps > MAX_STEPS ? 0 : object_pointer(&interp, layout->interp_next);
        interpreter->states_cut |= interp.failed;
    }
    LIST_SORT(&interpreter->states, compare_states);
}

remote_addr python_gil_holder(const struct interpreter *interpreter)
{
    return interpreter->gil_holder;
}

const struct thread_state *thread_states_of(const struct interpreter *interpreter,
                                            remote_addr thread_pointer, size_t *count)
{
    const struct thread_state *states = interpreter->states.items;
    size_t low = 0, high = interpreter->states.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (states[middle].thread_pointer < thread_pointer)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < interpreter->states.count && states[high].thread_pointer == thread_pointer)
        high++;
    *count = thread_pointer ? high - low : 0;
    return *count ? &states[low] : NULL;
}

uint64_t python_fingerprint(const struct interpreter *interpreter, remote_addr thread_pointer)
{
    size_t count;
    const struct thread_state *states = thread_states_of(interpreter, thread_pointer, &count);
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < count; i++)
        fingerprint = (fingerprint + states[i].address) * 31 + states[i].top;
    return fingerprint;
}
