/* Finds the thread that runs each thread state, where that is not the one that the state records.
 * uWSGI, for one, has its main thread make the states of all its workers.
 *
 * From 3.10, a state points into the native stack of its thread, which settles the matter. In older
 * versions the evidence goes the other way: the callers of each evaluator keep pointers to the
 * state and to the frame, and those end up on the stack. */
#include <string.h>

#include "interpreter.h"

/* For how long the states are checked after a thread's frames did not fit its native stack. */
#define SUSPICION_TIME (10 * SECOND)
/* No more borrowed states than this are remembered. */
#define MAX_BORROWED 4096
/* A state that is found on the same thread this often, and never on another, is taken to stay. */
#define SETTLED_CONFIRMATIONS 200
#define MAX_CHAIN_STEPS 200000
/* So many of a chain's innermost frames are looked for on a stack, besides its outermost. */
#define SOUGHT_FRAMES 8

/* The best evidence so far of which thread runs one state. */
struct claim {
    const struct pyrunner *runner;
    int score;
    bool contested; /* another thread has the same score */
};

static struct borrowed_state *find_borrowed(const struct interpreter *interpreter,
                                            remote_addr state)
{
    FOR_EACH (borrowed, &interpreter->borrowed) {
        if (borrowed->address == state)
            return borrowed;
    }
    return NULL;
}

remote_addr borrowed_states_runner(const struct interpreter *interpreter, remote_addr state,
                                   remote_addr creator)
{
    const struct borrowed_state *borrowed = find_borrowed(interpreter, state);
    return borrowed && borrowed->creator == creator ? borrowed->thread_pointer : creator;
}

static void set_runner(struct interpreter *interpreter, struct pythread_state *state,
                       remote_addr thread_pointer)
{
    struct borrowed_state *borrowed = find_borrowed(interpreter, state->address);
    bool stays = thread_pointer == state->thread_pointer;
    if (borrowed && borrowed->creator == state->creator && state->thread_pointer && !stays)
        interpreter->states_migrate = true;
    uint64_t confirmations = borrowed && stays ? borrowed->confirmations + 1 : 0;
    state->thread_pointer = thread_pointer;
    if (borrowed)
        *borrowed = interpreter->borrowed.items[--interpreter->borrowed.count];
    if (thread_pointer == state->creator)
        return;
    if (interpreter->borrowed.count == MAX_BORROWED)
        interpreter->borrowed.count /= 2;
    *LIST_PUSH(&interpreter->arena, &interpreter->borrowed) =
        (struct borrowed_state){state->address, state->creator, thread_pointer, confirmations};
}

bool python_may_borrow_states(const struct interpreter *interpreter)
{
    return interpreter->borrowed.count || interpreter->interps.count > 1 ||
           (interpreter->suspect_until && clock_now() < interpreter->suspect_until);
}

bool python_may_switch_states(const struct interpreter *interpreter, remote_addr thread_pointer)
{
    FOR_EACH (borrowed, &interpreter->borrowed) {
        if (borrowed->thread_pointer == thread_pointer &&
            borrowed->confirmations < SETTLED_CONFIRMATIONS)
            return true;
    }
    return interpreter->states_migrate;
}

void python_suspect_borrowed_states(struct interpreter *interpreter)
{
    interpreter->suspect_until = clock_now() + SUSPICION_TIME;
}

/* The address of the state's innermost cframe or entry frame, which is on the native stack. */
static remote_addr anchor_of(struct interpreter *interpreter, const struct pythread_state *state)
{
    if (interpreter->layout.has_cframe)
        return state->cframe;
    struct object frame = object_at(interpreter, state->top);
    for (int steps = 0; !frame.failed && !pyframe_is_entry(&frame) && steps < MAX_CHAIN_STEPS;
         steps++)
        frame = object_follow(&frame, interpreter->layout.frame_back);
    return frame.address;
}

/* Stacks with no guard pages share a mapping, so the ranges of running threads can overlap. The
 * smallest is then the right one. */
static struct claim claim_by_anchor(remote_addr anchor, const pyrunner_list *threads)
{
    struct claim claim = {0};
    FOR_EACH (runner, threads) {
        if (region_contains(&runner->range, anchor, 1) &&
            (!claim.runner || runner->range.size < claim.runner->range.size))
            claim.runner = runner;
    }
    return claim;
}

static bool stack_holds(const struct pyrunner *runner, remote_addr pointer)
{
    return memmem(runner->copy.bytes, runner->copy.size, &pointer, sizeof(pointer));
}

/* Returns 0 unless the stack has a pointer to the state's outermost frame. Frames are reused, and
 * a stack has stale words in it, so pointers to further frames count too. */
static int score_stack(struct interpreter *interpreter, const struct pythread_state *state,
                       const struct pyrunner *runner)
{
    int score = 1;
    remote_addr outermost = 0;
    struct object frame = object_at(interpreter, state->top);
    for (int depth = 0; !frame.failed && depth < MAX_CHAIN_STEPS; depth++) {
        outermost = frame.address;
        score += runner->is_still && depth < SOUGHT_FRAMES && stack_holds(runner, outermost);
        frame = object_follow(&frame, interpreter->layout.frame_back);
    }
    return stack_holds(runner, outermost) ? score : 0;
}

static void add_evidence(struct claim *claim, const struct pythread_state *state,
                         const struct pyrunner *runner, int score)
{
    /* Between equals, the thread that has run the state so far keeps it. */
    score = score ? 2 * score + (runner->thread_pointer == state->thread_pointer) : 0;
    if (score > claim->score)
        *claim = (struct claim){.runner = runner, .score = score};
    else if (score && score == claim->score && runner != claim->runner)
        claim->contested = true;
}

/* Makes one pass over each stack, for the states that it points to. */
static void claim_by_pointers(struct interpreter *interpreter, const pyrunner_list *threads,
                              struct claim *claims)
{
    struct address_table states = {0};
    FOR_EACH (state, &interpreter->states)
        address_table_add(&states, state->address, state, interpreter->read_arena);
    const struct pyrunner **scored =
        arena_alloc(interpreter->read_arena, interpreter->states.count * sizeof(void *));
    FOR_EACH (runner, threads) {
        remote_addr word;
        for (size_t at = 0; at + sizeof(word) <= runner->copy.size; at += sizeof(word)) {
            memcpy(&word, runner->copy.bytes + at, sizeof(word));
            const struct pythread_state *state = word ? address_table_find(&states, word) : NULL;
            size_t index = state ? (size_t)(state - interpreter->states.items) : 0;
            if (!state || scored[index] == runner)
                continue;
            scored[index] = runner;
            add_evidence(&claims[index], state, runner, score_stack(interpreter, state, runner));
        }
    }
}

static const struct pyrunner *find_runner(const pyrunner_list *threads, remote_addr thread_pointer)
{
    FOR_EACH (runner, threads) {
        if (runner->thread_pointer == thread_pointer)
            return runner;
    }
    return NULL;
}

static bool runs_any_state(const struct interpreter *interpreter, remote_addr thread_pointer)
{
    FOR_EACH (state, &interpreter->states) {
        if (state->thread_pointer == thread_pointer &&
            pythread_state_has_frames(&interpreter->layout, state))
            return true;
    }
    return false;
}

void python_assign_states(struct interpreter *interpreter, const pyrunner_list *threads)
{
    const struct layout *layout = &interpreter->layout;
    bool anchored = layout->has_cframe || layout->frames != FRAMES_ARE_OBJECTS;
    struct claim *claims =
        arena_alloc(interpreter->read_arena, interpreter->states.count * sizeof(*claims));
    if (!anchored)
        claim_by_pointers(interpreter, threads, claims);
    for (size_t i = 0; i < interpreter->states.count; i++) {
        struct pythread_state *state = &interpreter->states.items[i];
        struct claim claim =
            anchored ? claim_by_anchor(anchor_of(interpreter, state), threads) : claims[i];
        if (!claim.runner && !state->thread_pointer)
            continue;
        const struct pyrunner *present = find_runner(threads, state->thread_pointer);
        /* A tick leaves out the threads that have not run. Their states are not given away to a
         * thread that has frames of its own, and may merely have looked at theirs. */
        if (!anchored && claim.runner && state->thread_pointer && !present &&
            runs_any_state(interpreter, claim.runner->thread_pointer))
            continue;
        if (claim.runner && !claim.contested)
            set_runner(interpreter, state, claim.runner->thread_pointer);
        else if (present && present->is_whole)
            set_runner(interpreter, state, 0);
    }
    thread_states_sort(interpreter);
    gil_read_state(interpreter);
}
