/* Remembers the stacks that votes have confirmed (stack_vote.h), so that a later read of one of
 * them needs no vote. A stack here is the addresses of its code objects and the position of each
 * call. It is kept only as a hash, so no frame is ever named from this table. */
#ifndef LWPSTACK_PYTHON_KNOWN_STACKS_H
#define LWPSTACK_PYTHON_KNOWN_STACKS_H

#include "lwpstack/python.h"

#define KNOWN_STACK_SLOTS 16384

/* A vote can err, and every later read of the same torn stack would then pass. So a stack is
 * trusted only once two votes have confirmed it. */
struct known_stack {
    uint64_t hash;
    uint32_t first_vote;
    bool is_trusted;
};

struct known_stacks {
    struct known_stack slots[KNOWN_STACK_SLOTS]; /* each stack has one slot that it can go into */
    size_t votes;                                /* how many have begun */
};

/* Adds the stacks that consist of the outermost 1 to `depth` frames. */
void known_stacks_add(struct known_stacks *known, const struct pystack *stack, size_t depth);
/* The greatest number of outermost frames that make up a known stack. */
size_t known_stacks_depth(const struct known_stacks *known, const struct pystack *stack);
/* Begins a vote. It empties one slot, and at each later call the next, so that no error lasts. */
void known_stacks_age(struct known_stacks *known);

#endif
