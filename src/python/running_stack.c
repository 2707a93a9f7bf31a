/* Reads the Python frames of a thread that is not stopped, and so can call and return during a
 * read.
 *
 * The frames alone are read several times in quick succession, and the reads vote (stack_vote.h).
 * If inner frames come and go too fast to be confirmed, they are left out. What remains is the
 * stack that the thread has just before and after those calls. */
#include <string.h>

#include "interpreter.h"
#include "stack_vote.h"

#define MAX_VOTES 3
/* A vote ends early once its reads have cost this much of READ_BUDGET, about 4,000 frames. */
#define VOTE_MAX_COST 25000
/* A thread can rest with a frame that does not look live, as in a trace function or a long
 * deallocation. That is believed if this many reads in a row are identical. */
#define RESTING_READS 16
#define MAX_LOCALS_READS 4

/* Reads the frames until the vote has a winner, or the limits are reached. Returns false if nothing
 * was confirmed, and `*stack` is then the last read. */
static bool hold_vote(struct interpreter *interpreter, remote_addr thread_pointer,
                      struct pystack *stack)
{
    struct stack_vote vote;
    stack_vote_begin(&vote, &interpreter->known_stacks);
    uint64_t session_cost = interpreter->read_cost, cost = 0;
    for (size_t reads = 1, identical = 1; reads <= VOTE_MAX_READS; reads++) {
        bool live;
        struct pystack read = frames_read_running(interpreter, thread_pointer, &live);
        identical = reads > 1 && python_stacks_agree(stack, &read, false) ? identical + 1 : 1;
        *stack = read;
        cost += interpreter->read_cost - session_cost;
        interpreter->read_cost = session_cost;
        if (read.frames.count && !read.truncated)
            stack_vote_add(&vote, &read, live);
        const struct pystack *winner = stack_vote_winner(&vote);
        if (winner)
            *stack = *winner;
        if (winner || identical == RESTING_READS)
            return true;
        if (cost > VOTE_MAX_COST && reads > VOTE_QUORUM && identical != reads)
            break;
    }
    return stack_vote_settle(&vote, stack);
}

static bool is_same_code(const struct pycode *a, const struct pycode *b)
{
    return b && text_equal(a->name, b->name) && text_equal(a->qualname, b->qualname) &&
           text_equal(a->file, b->file) && a->first_line == b->first_line &&
           a->lines.size == b->lines.size &&
           memcmp(a->lines.bytes, b->lines.bytes, a->lines.size) == 0;
}

/* A code object can be freed, and another put in its place, between the read of a frame and that of
 * its code. So the code objects are compared with those of a later session. */
static bool has_same_codes(struct interpreter *interpreter, const struct pystack *stack)
{
    struct address_table checked = {0};
    FOR_EACH (frame, &stack->frames) {
        const struct pycode *code = frame->code;
        if (address_table_find(&checked, code->address))
            continue;
        if (!is_same_code(code, pycode_read(interpreter, code->address)))
            return false;
        address_table_add(&checked, code->address, code, interpreter->read_arena);
    }
    return true;
}

/* Gives the frames their locals. Reading those is too slow for a vote, so they come from later
 * reads, and a frame that is in none of these gets none. */
static void add_locals(struct interpreter *interpreter, remote_addr thread_pointer,
                       struct pystack *stack, struct arena *arena)
{
    size_t done = 0;
    for (int reads = 0; reads < MAX_LOCALS_READS && done < stack->frames.count; reads++) {
        if (reads)
            python_begin_read(interpreter, arena);
        struct pystack later = python_read_stack(interpreter, thread_pointer, true);
        for (size_t shared = pystack_shared_depth(stack, &later); done < shared; done++)
            stack->frames.items[stack->frames.count - 1 - done].locals =
                later.frames.items[later.frames.count - 1 - done].locals;
    }
}

static bool has_frames(const struct interpreter *interpreter, remote_addr thread_pointer)
{
    size_t count;
    return thread_states_of(interpreter, thread_pointer, &count);
}

struct pystack python_read_running_stack(struct interpreter *interpreter,
                                         remote_addr thread_pointer, bool with_locals,
                                         struct arena *arena)
{
    struct pystack stack = {0};
    bool trusted = false;
    for (int votes = 0; votes < MAX_VOTES && !trusted; votes++) {
        /* A vote reads only the states that had frames when its session began. */
        bool had_frames = has_frames(interpreter, thread_pointer);
        stack = (struct pystack){0};
        trusted = had_frames && hold_vote(interpreter, thread_pointer, &stack);
        python_begin_read(interpreter, arena);
        if (!had_frames && !has_frames(interpreter, thread_pointer))
            return python_read_stack(interpreter, thread_pointer, false);
        trusted = trusted && has_same_codes(interpreter, &stack);
    }
    if (with_locals)
        add_locals(interpreter, thread_pointer, &stack, arena);
    if (!trusted)
        stack.truncated = "they changed during each read, so those above may mix two moments";
    else if (python_may_switch_states(interpreter, thread_pointer))
        stack.truncated = "it runs a borrowed thread state, so those above may be another thread's";
    return stack;
}
