/* Decides whether a thread has moved. The progress checks of a dump, `watch --stall` and the live
 * view all ask progress_after, which is a pure function. Reading the thread is left to them. */
#ifndef LWPSTACK_MODEL_PROGRESS_H
#define LWPSTACK_MODEL_PROGRESS_H

#include "lwpstack/model_ticks.h"

/* What a hardware breakpoint on the return address of the thread's current call has shown. */
enum return_breakpoint {
    RETURN_NOT_WATCHED,
    RETURN_NOT_HIT,
    RETURN_HIT,
};

/* What was seen of a thread at one time. A caller fills in the parts that it has read, and leaves
 * the others zero. */
struct observation {
    int64_t time;

    bool has_place;
    struct place place;                 /* its frames are not read, so they may have been freed */
    bool asleep, awaits_gil, holds_gil; /* with `has_place`: what the thread was doing there */
    bool in_bytecode; /* with `has_place`: it ran Python code, and was in no builtin */
    bool has_variables;
    uint64_t variables; /* from python_hash_variables */
    bool has_stack;
    const struct stack *stack; /* in the same stack table as the last one */

    /* A loop around one long call is seen in that call each time, and need not have a variable.
     * These three tell it from a single call that never returns. */
    enum return_breakpoint breakpoint; /* since the last observation */
    bool used_cpu;                     /* since the last observation */
    bool wait_uses_cpu; /* it is in a wait that spins or wakes often, so CPU time proves nothing */
};

/* In order of how much was shown. */
enum movement {
    MOVEMENT_UNKNOWN,
    MOVEMENT_NONE,
    MOVEMENT_CALL_REPEATED, /* it is where it was, but has returned from its call and made it again
                             */
    MOVEMENT_MOVED,
};

enum progress_rule {
    /* For a thread that is followed for long. Each observation is compared with the one before, any
     * difference is a move, and so is the first observation. */
    PROGRESS_SINCE_LAST,
    /* For the few observations of a dump. Each place is compared with the first, and a thread
     * with no frames gives MOVEMENT_UNKNOWN. A variable that changes is a move only once the thread
     * has been seen inside a call, because a busy wait that counts its turns changes one too. */
    PROGRESS_SINCE_FIRST,
};

/* A thread's history. Zeroed, it is empty and has the rule PROGRESS_SINCE_LAST. */
struct progress_state {
    enum progress_rule rule;
    struct observation baseline; /* what the next observation is compared with */
    bool seen_in_call;
    bool seen_in_bytecode;         /* at this place */
    int seen_asleep, seen_running; /* how often at this place, not counting waits for the GIL */
    int seen_awaiting_gil, seen_holding_gil; /* how often at this place */

    /* The results. */
    enum movement movement; /* what the latest observation showed */
    int64_t moved_at;       /* the time of the latest MOVEMENT_MOVED */
    bool variables_changed; /* at some time, while the place stayed the same */
    /* If the latest observation had a stack: how many frames, from the outermost, it shares with
     * the one before. Plumbing frames are not counted. */
    size_t unchanged_depth;
};

/* The history once `seen` has been added to it. */
struct progress_state progress_after(const struct progress_state *before,
                                     const struct observation *seen);

/* How a thread that has woken, and has not moved, spent its time: polling, starved or spinning. */
enum thread_progress progress_in_one_place(const struct progress_state *state);
/* Returns an observation of the thread's place. */
struct observation progress_observe(const struct thread *thread, int64_t time);

/* The number of frames in the stack that are not plumbing. */
size_t stack_depth_without_plumbing(const struct stack *stack);

#endif
