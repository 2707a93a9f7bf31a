/* Decides which of several reads of a running thread's frames can be trusted, and how far. Nothing
 * here reads the target. A depth counts frames from the outermost, which has depth 1.
 *
 * A read takes longer than a short call does, so it can join a caller of one moment to a callee of
 * another. In a loop, the same torn stack is often read twice. So each call in a read must be
 * confirmed by several other reads before any contradicts it. The earliest read is preferred, as
 * waiting for a stack that holds still would favour long calls. */
#ifndef LWPSTACK_PYTHON_STACK_VOTE_H
#define LWPSTACK_PYTHON_STACK_VOTE_H

#include "known_stacks.h"

#define VOTE_MAX_READS 32
#define VOTE_QUORUM 5

struct stack_vote {
    struct known_stacks *known; /* counts as confirmed, and gains what this vote confirms */
    size_t count;
    struct voted_read {
        struct pystack stack;
        bool live;        /* only live reads judge, and are judged by, each other */
        size_t confirmed; /* the depth down to which its calls are confirmed */
        size_t limit;     /* the depth below which a call is contradicted, or else its length */
        size_t shared[VOTE_QUORUM]; /* the greatest depths that it shares with others, descending */
    } reads[VOTE_MAX_READS];
};

void stack_vote_begin(struct stack_vote *vote, struct known_stacks *known);
/* Adds a read, which must have frames and not be truncated. `live` is from frames_read_running. */
void stack_vote_add(struct stack_vote *vote, const struct pystack *stack, bool live);
/* The earliest read that is wholly confirmed. Returns NULL if there is none, or if an earlier read
 * may yet be confirmed. */
const struct pystack *stack_vote_winner(const struct stack_vote *vote);
/* Ends a vote that has no winner. Sets `*result` to the confirmed outer frames of the earliest read
 * that has any. Returns false if none has. */
bool stack_vote_settle(const struct stack_vote *vote, struct pystack *result);

/* How many of their outermost frames two stacks have in common. The innermost of those may be at
 * different instructions. */
size_t pystack_shared_depth(const struct pystack *a, const struct pystack *b);

#endif
