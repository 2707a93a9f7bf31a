/* Holding threads and copying what will have changed once they run again. */
#ifndef LWPSTACK_SAMPLER_CAPTURE_H
#define LWPSTACK_SAMPLER_CAPTURE_H

#include "lwpstack/sampler.h"
#include "subject.h"

/* One thread, on its way from the target to the model. */
struct take {
    struct lwp lwp;
    enum {
        TAKE_WANTED,
        TAKE_READY, /* it stands still, or is to be read running */
        TAKE_COPIED,
    } stage;
    enum thread_reading reading;
    uint32_t order; /* TIDs wrap around, so this counts from the PID */
    int attempts;
    bool was_running;
    bool transfers; /* it was seen in a call that a stop cuts short, and may be in it still */
    bool holds_gil, awaits_gil;
    text_list kernel_stack;
    int64_t sleep_length;
    const char *python_name;
    struct region stack;
    struct pystack python;
    struct call_stack native;
};

typedef LIST(struct take *) take_list;

struct capture {
    struct subject *subject;
    struct sampler_options options;
    struct arena *arena;
    take_list takes;
    /* `takes` is the whole process: it is filled from the thread list, main thread first. */
    bool everyone;
    /* Read even those sleepers asleep that would not notice a stop. */
    bool spare_sleepers;
    /* Unwind before letting go, for a stack that the copy does not serve. */
    bool in_place;
    /* Before that, reread the mappings. */
    bool remap;

    struct module_proofs proofs;
    module_list refuted;
    address_list gil_holders; /* their thread pointers */
    bool kernel_hidden;
    /* Threads were born faster than they could be stopped, so one may be missing. */
    bool outrun;
    int64_t pause;
    int64_t retaken; /* the sum of the pauses of its retakes */
    /* A thread could not be released. The tracer must exit at once. */
    bool tracer_spent;
};

static inline bool take_is_whole(const struct take *take)
{
    return take->stage == TAKE_COPIED && !take->lwp.gone;
}

/* Whether its stack is that of the call that it was seen asleep in. */
static inline bool take_is_in_call(const struct take *take)
{
    return take->reading == READ_ASLEEP ||
           (take->reading == READ_STOPPED && take->lwp.stopped_asleep);
}

bool capture_holds_gil(const struct capture *capture, const struct take *take);

/* For work that runs in a tracer. */
struct error *capture_run(struct tracer *tracer, struct capture *capture);
/* The same in a tracer of its own. */
struct error *capture_run_apart(struct capture *capture);

/* retake.c: what follows the release. */

void capture_unwind(struct capture *capture);
/* Takes again each thread whose copy did not serve. A `thorough` look also rereads the mappings
 * without cause, and tries several times for a whole stack. */
struct error *capture_retake(struct capture *capture, bool thorough);

#endif
