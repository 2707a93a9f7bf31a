/* Compares the reads of a running thread's frames. See stack_vote.h. */
#include "stack_vote.h"

#include "interpreter.h"

static const struct pyframe *frame_at_depth(const struct pystack *stack, size_t depth)
{
    return &stack->frames.items[stack->frames.count - depth];
}

static bool same_code(const struct pystack *a, const struct pystack *b, size_t depth)
{
    return frame_at_depth(a, depth)->code->address == frame_at_depth(b, depth)->code->address;
}

static bool same_call_site(const struct pystack *a, const struct pystack *b, size_t depth)
{
    return depth == 1 ||
           frame_at_depth(a, depth - 1)->position == frame_at_depth(b, depth - 1)->position;
}

size_t pystack_shared_depth(const struct pystack *a, const struct pystack *b)
{
    size_t limit = min_u64(a->frames.count, b->frames.count), depth = 0;
    while (depth < limit && same_code(a, b, depth + 1) && same_call_site(a, b, depth + 1))
        depth++;
    return depth;
}

/* A call is contradicted by one that has the same site and another callee, or the same callee and
 * another site. A call of another function from another site merely came at another time. */
static bool contradict_below(const struct pystack *a, const struct pystack *b, size_t shared)
{
    return shared < min_u64(a->frames.count, b->frames.count) &&
           (same_code(a, b, shared + 1) || same_call_site(a, b, shared + 1));
}

/* Counts what one other read says of `read`. A call that is already confirmed stays so, as the
 * thread may simply have moved on. */
static void count_vote(struct voted_read *read, size_t shared, bool contradicts)
{
    if (contradicts && shared >= read->confirmed)
        read->limit = min_u64(read->limit, shared);
    for (size_t i = 0; i < VOTE_QUORUM; i++) {
        size_t earlier = read->shared[i];
        read->shared[i] = max_u64(earlier, shared);
        shared = min_u64(earlier, shared);
    }
}

static void update_confirmed(struct stack_vote *vote, struct voted_read *read)
{
    size_t depth = min_u64(read->shared[VOTE_QUORUM - 1], read->limit);
    if (depth > read->confirmed) {
        read->confirmed = depth;
        known_stacks_add(vote->known, &read->stack, depth);
    }
}

void stack_vote_begin(struct stack_vote *vote, struct known_stacks *known)
{
    known_stacks_age(known);
    vote->known = known;
    vote->count = 0;
}

void stack_vote_add(struct stack_vote *vote, const struct pystack *stack, bool live)
{
    struct voted_read *read = &vote->reads[vote->count++];
    *read = (struct voted_read){.stack = *stack,
                                .live = live,
                                .confirmed = known_stacks_depth(vote->known, stack),
                                .limit = stack->frames.count};
    for (struct voted_read *other = vote->reads; live && other < read; other++) {
        if (!other->live)
            continue;
        size_t shared = pystack_shared_depth(stack, &other->stack);
        bool contradicts = contradict_below(stack, &other->stack, shared);
        count_vote(read, shared, contradicts);
        count_vote(other, shared, contradicts);
        update_confirmed(vote, other);
    }
    update_confirmed(vote, read);
}

const struct pystack *stack_vote_winner(const struct stack_vote *vote)
{
    for (const struct voted_read *read = vote->reads; read < vote->reads + vote->count; read++) {
        if (read->confirmed == read->stack.frames.count)
            return &read->stack;
        if (read->live && read->limit == read->stack.frames.count)
            break;
    }
    return NULL;
}

static void keep_outermost(struct pystack *stack, size_t depth)
{
    size_t dropped = stack->frames.count - depth;
    stack->frames.items += dropped;
    stack->frames.count = stack->frames.capacity = depth;
}

bool stack_vote_settle(const struct stack_vote *vote, struct pystack *result)
{
    for (const struct voted_read *read = vote->reads; read < vote->reads + vote->count; read++) {
        size_t depth = max_u64(read->confirmed, known_stacks_depth(vote->known, &read->stack));
        if (depth) {
            *result = read->stack;
            keep_outermost(result, depth);
            return true;
        }
    }
    return false;
}
