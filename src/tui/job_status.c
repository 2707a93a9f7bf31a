#include "job_status.h"

#define LATELY (2 * SECOND)
/* The first ticks read every thread, and may stop a sleeper to spare a guess. */
#define SETTLING SECOND
/* Shares of a core. Many threads can keep a job busy with a small turn each. */
#define BUSY_THREAD 0.05
#define BUSY_JOB 0.3
#define A_TURN 0.001

const struct stack *telling_frame(const struct stack *stack, const struct view *view)
{
    const struct stack *best = NULL;
    for (enum origin best_origin = ORIGINS; stack && best_origin != OWN_PYTHON;
         stack = stack->caller) {
        enum origin origin = view_shows(view, stack->frame) ? frame_origin(stack->frame) : ORIGINS;
        if (origin < best_origin) {
            best_origin = origin;
            best = stack;
        }
    }
    return best;
}

int64_t telling_since(const struct thread_stats *thread, const struct view *view)
{
    const struct stack *innermost = thread->track.sample.stack, *place = innermost;
    while (place && !(place->frame->kind == FRAME_PYTHON && view_shows(view, place->frame)))
        place = place->caller;
    place = place ?: telling_frame(innermost, view) ?: innermost;
    return thread_stats_unchanged_since(thread, place ? place->depth : 1);
}

struct pulse pulse_of(const struct thread_table *thread_table)
{
    struct pulse pulse = {0};
    double cpu = 0;
    FOR_EACH (thread, &thread_table->threads)
        cpu += thread->cpu > 0 ? thread->cpu : 0;
    bool crowded = cpu >= BUSY_JOB;
    FOR_EACH (thread, &thread_table->threads) {
        int64_t since = telling_since(thread, &(struct view){0}), woke = thread->track.last_ran;
        pulse.since = since > pulse.since ? since : pulse.since;
        pulse.moved += since > thread_table->first && thread_table->time - since < LATELY;
        pulse.woke += woke > thread_table->first + SETTLING && thread_table->time - woke < LATELY;
        /* One that waits for the GIL is now and then caught running. */
        pulse.running += thread->cpu < 0 ? thread->track.sample.state == 'R'
                                         : thread->cpu >= (crowded ? A_TURN : BUSY_THREAD);
    }
    pulse.kind = pulse.moved                                           ? PULSE_WORKING
                 : thread_table->time - thread_table->first < SETTLING ? PULSE_UNKNOWN
                 : pulse.running                                       ? PULSE_BUSY
                                                                       : PULSE_STILL;
    return pulse;
}
