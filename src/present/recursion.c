/* Finds recursion in a stack, so that the repeated frames can be shown once. */
#include "lwpstack/present.h"

/* The longest cycle of frames that is recognized. */
#define MAX_PERIOD 128
/* A recursion below either of these limits is easier to read in full. */
#define MIN_TIMES 4
#define MIN_FRAMES_SAVED 8

struct recursion recursion_find(const struct view *view, const frame_refs *frames, size_t from)
{
    const struct frame **items = frames->items + from;
    size_t count = frames->count - from;
    struct recursion best = {0};
    for (size_t period = 1; period <= MAX_PERIOD && period * MIN_TIMES <= count; period++) {
        /* A multiple of the best period cannot cover more frames, unless it is at least as long as
         * the whole recursion found so far. */
        if (best.times && period % best.period == 0 && period < best.period * best.times)
            continue;
        size_t end = period;
        while (end < count && view_frames_equal(view, items[end], items[end - period]))
            end++;
        size_t times = end / period;
        if (times >= MIN_TIMES && (times - 1) * period >= MIN_FRAMES_SAVED &&
            times * period > best.times * best.period)
            best = (struct recursion){.period = period, .times = times};
    }
    return best;
}
