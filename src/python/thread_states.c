/* Begins and ends read sessions, and lists the target's interpreters and their thread states. */
#include <stdlib.h>

#include "interpreter.h"

/* A corrupt list can loop, so all lists of thread states together get this many steps. */
#define MAX_STEPS 200000
#define MAX_INTERPRETERS 10000
/* _Py_THREAD_ATTACHED */
#define THREAD_ATTACHED 1

static void list_interps(struct interpreter *interpreter)
{
    struct object head = object_at(interpreter, interpreter->interp_list_head);
    struct object interp = object_follow(&head, 0);
    while (interp.address && !interpreter->states_truncated) {
        *LIST_PUSH(interpreter->read_arena, &interpreter->interps) = interp.address;
        struct object next = object_follow(&interp, interpreter->layout.interp_next);
        interpreter->states_truncated = interp.failed ||
                                        interpreter->interps.count > MAX_INTERPRETERS ||
                                        address_list_has(&interpreter->interps, next.address);
        interp = next;
    }
}

struct pythread_state pythread_state_read(struct object *object)
{
    const struct layout *layout = &object->interpreter->layout;
    remote_addr creator = object_pointer(object, layout->thread_id);
    return (struct pythread_state){
        .address = object->address,
        .interp = object_pointer(object, layout->thread_interp),
        .creator = creator,
        .thread_pointer = borrowed_states_runner(object->interpreter, object->address, creator),
        .top = object_pointer(object, layout->thread_top),
        .cframe = layout->has_cframe ? object_pointer(object, layout->thread_cframe) : 0,
    };
}

bool pythread_state_has_frames(const struct layout *layout, const struct pythread_state *state)
{
    return state->top && state->top != state->address + (uint64_t)layout->thread_root_cframe;
}

remote_addr pythread_state_top_pointer(const struct layout *layout,
                                       const struct pythread_state *state)
{
    if (layout->has_cframe && layout->frames != FRAMES_ARE_OBJECTS)
        return state->cframe + (uint64_t)layout->cframe_frame;
    return state->address + (uint64_t)layout->thread_top;
}

static void list_states(struct interpreter *interpreter, struct object interp, size_t *steps)
{
    const struct layout *layout = &interpreter->layout;
    for (remote_addr address = object_pointer(&interp, layout->interp_threads); address;) {
        struct object object = object_at(interpreter, address);
        struct pythread_state state = pythread_state_read(&object);
        state.order = ++*steps;
        if (state.interp != interp.address || *steps > MAX_STEPS) {
            interpreter->states_truncated = true;
            return;
        }
        /* States without frames are left out. One that was made for a thread that has not started
         * yet has the thread pointer of the thread that made it. */
        if (pythread_state_has_frames(layout, &state))
            *LIST_PUSH(interpreter->read_arena, &interpreter->states) = state;
        else
            *LIST_PUSH(interpreter->read_arena, &interpreter->frameless_threads) =
                state.thread_pointer;
        address = object_pointer(&object, layout->thread_next);
    }
}

/* Without anchors, a thread's states are taken to be in this order, innermost first. */
static int compare_states(const void *left, const void *right)
{
    const struct pythread_state *a = left, *b = right;
    return compare_u64(a->thread_pointer, b->thread_pointer)
               ?: compare_u64(a->creator == a->thread_pointer, b->creator == b->thread_pointer)
               ?: compare_u64(a->order, b->order);
}

void thread_states_sort(struct interpreter *interpreter)
{
    LIST_SORT(&interpreter->states, compare_states);
    interpreter->thread_pointers = (address_list){0};
}

void thread_states_list(struct interpreter *interpreter)
{
    size_t steps = 0;
    if (interpreter->states.count)
        return;
    FOR_EACH (interp, &interpreter->interps)
        list_states(interpreter, object_at(interpreter, *interp), &steps);
    thread_states_sort(interpreter);
}

void python_end_read(struct interpreter *interpreter)
{
    page_cache_flush(interpreter->pages);
    interpreter->pages = interpreter->session_pages;
    interpreter->read_arena = interpreter->session_arena = NULL;
    interpreter->codes = interpreter->type_names = interpreter->type_slots =
        interpreter->wait_rules = interpreter->code_tables = (struct address_table){0};
    locals_reset(interpreter);
    interpreter->states = (typeof(interpreter->states)){0};
    interpreter->states_truncated = false;
    interpreter->read_cost = 0;
    interpreter->interps = (address_list){0};
    interpreter->frameless_threads = (address_list){0};
    interpreter->thread_pointers = (address_list){0};
    interpreter->gil_holders = (address_list){0};
    interpreter->gil_futexes = (address_list){0};
}

void python_prefetch(struct interpreter *interpreter)
{
    python_end_read(interpreter);
    page_cache_prefetch(interpreter->pages);
}

void python_begin_read(struct interpreter *interpreter, struct arena *arena)
{
    python_end_read(interpreter);
    page_cache_prefetch(interpreter->pages);
    interpreter->read_arena = interpreter->session_arena = arena;
    list_interps(interpreter);
    thread_states_list(interpreter);
    gil_read_state(interpreter);
}

void python_adopt_stack(struct interpreter *interpreter, const struct region *copy)
{
    if (interpreter->layout.has_cframe || interpreter->layout.frames != FRAMES_ARE_OBJECTS)
        page_cache_adopt(interpreter->pages, copy);
}

void side_read_begin(struct interpreter *interpreter, struct arena *arena)
{
    python_end_read(interpreter);
    interpreter->pages = interpreter->side_pages;
    interpreter->read_arena = interpreter->session_arena = arena;
    list_interps(interpreter);
}

address_list python_thread_pointers(struct interpreter *interpreter)
{
    for (size_t i = interpreter->thread_pointers.count; i < interpreter->states.count; i++)
        *LIST_PUSH(interpreter->read_arena, &interpreter->thread_pointers) =
            interpreter->states.items[i].thread_pointer;
    return interpreter->thread_pointers;
}

const struct pythread_state *thread_states_of(const struct interpreter *interpreter,
                                              remote_addr thread_pointer, size_t *count)
{
    const struct pythread_state *states = interpreter->states.items;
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
    const struct pythread_state *states = thread_states_of(interpreter, thread_pointer, &count);
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < count; i++)
        fingerprint = (fingerprint + states[i].address) * 31 + states[i].top;
    return fingerprint;
}

remote_addr python_finalizing_thread(struct interpreter *interpreter)
{
    const struct layout *layout = &interpreter->layout;
    enum python_symbol symbol = layout->runtime_finalizing ? SYMBOL_RUNTIME : SYMBOL_FINALIZING;
    struct object variable = object_at(interpreter, interpreter->symbols[symbol]);
    struct object state = object_follow(&variable, layout->runtime_finalizing);
    return borrowed_states_runner(interpreter, state.address,
                                  object_pointer(&state, layout->thread_id));
}

address_list python_attached_threads(struct interpreter *interpreter)
{
    address_list attached = {0};
    int offset = interpreter->layout.thread_attachment;
    FOR_EACH (state, &interpreter->states) {
        struct object object = object_at(interpreter, state->address);
        if (offset && object_int(&object, offset) == THREAD_ATTACHED)
            *LIST_PUSH(interpreter->read_arena, &attached) = state->thread_pointer;
    }
    return attached;
}
