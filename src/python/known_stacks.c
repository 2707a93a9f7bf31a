/* A table of the hashes of confirmed stacks. See known_stacks.h. */
#include "known_stacks.h"

#include "interpreter.h"

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Extends the hash of the outermost `depth` frames by the next frame. */
static uint64_t hash_next_call(uint64_t hash, const struct pystack *stack, size_t depth)
{
    const struct pyframe *callee = &stack->frames.items[stack->frames.count - 1 - depth];
    uint64_t site = depth ? (uint64_t)callee[1].position : 0;
    return mix(mix(hash, site), callee->code->address);
}

void known_stacks_add(struct known_stacks *known, const struct pystack *stack, size_t depth)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < depth; i++) {
        hash = hash_next_call(hash, stack, i);
        struct known_stack *slot = &known->slots[hash % KNOWN_STACK_SLOTS];
        if (slot->hash != hash)
            *slot = (struct known_stack){.hash = hash, .first_vote = (uint32_t)known->votes};
        slot->is_trusted |= slot->first_vote != (uint32_t)known->votes;
    }
}

size_t known_stacks_depth(const struct known_stacks *known, const struct pystack *stack)
{
    uint64_t hash = 0;
    size_t depth = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        hash = hash_next_call(hash, stack, i);
        const struct known_stack *slot = &known->slots[hash % KNOWN_STACK_SLOTS];
        if (slot->hash == hash && slot->is_trusted)
            depth = i + 1;
    }
    return depth;
}

void known_stacks_age(struct known_stacks *known)
{
    known->slots[known->votes++ % KNOWN_STACK_SLOTS] = (struct known_stack){0};
}
