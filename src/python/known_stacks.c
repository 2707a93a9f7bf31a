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
        known->hashes[hash % KNOWN_STACK_SLOTS] = hash;
    }
}

size_t known_stacks_depth(const struct known_stacks *known, const struct pystack *stack)
{
    uint64_t hash = 0;
    size_t depth = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        hash = hash_next_call(hash, stack, i);
        if (known->hashes[hash % KNOWN_STACK_SLOTS] == hash)
            depth = i + 1;
    }
    return depth;
}

void known_stacks_age(struct known_stacks *known)
{
    known->hashes[known->next_to_forget++ % KNOWN_STACK_SLOTS] = 0;
}
