/* Threads in, merged stacks out: what all commands share. */
#ifndef LWPSTACK_CAPTURE_H
#define LWPSTACK_CAPTURE_H

#include "lwpstack/python.h"
#include "lwpstack/trace.h"

enum stop_mode {
    STOP_SAFE, /* every thread but those that would notice, or cannot stop */
    STOP_ALL,
    STOP_NONE,
};

struct sampler_options {
    enum stop_mode stop;
    int64_t timeout; /* the longest wait for threads to stop */
    bool lines;      /* native source lines and inlined frames */
    /* For a dump only. */
    bool locals, tasks, kernel, details;
    bool spare_sleepers; /* read them where they sleep, where that serves */
};

struct sampler_plan {
    struct sampler_options options;
    int64_t interval;
    bool jitter; /* a tick comes at a random point of its slot, so that no period can match it */
    bool subprocesses;
    /* For a dump only. */
    int samples;
    bool for_merging; /* with the dumps of other hosts, so a rank's progress is always wanted */
};

struct subject {
    pid_t pid;
    const struct remains *remains; /* or NULL */
    struct source_pool *pool;
    struct target *target;
    struct modules *modules;
    struct unwinder *unwinder;
    struct interpreter *found;  /* the interpreter, readable or not, or NULL */
    struct interpreter *python; /* the same if its frames can be read, else NULL */
    uint64_t searched;          /* the generation of `modules` that `found` is from */
};

/* These three start a tracer of their own. `subject` must be closed even after an error. */
struct error *subject_open(struct subject *subject, pid_t pid, struct source_pool *pool,
                           int64_t timeout);
struct error *subject_open_remains(struct subject *subject, const struct remains *remains,
                                   struct source_pool *pool, int64_t timeout);
struct error *subject_reread_mappings(struct subject *subject, int64_t timeout);
void subject_close(struct subject *subject);

/* These two are for work that runs in a tracer. */
struct error *subject_refresh(struct subject *subject);
/* Follows an interpreter that was loaded, started or unloaded since. True if `python` changed. */
bool subject_follow_interpreter(struct subject *subject);

/* Fills in what does not depend on the threads. */
void subject_describe(const struct subject *subject, struct process *process, struct arena *arena);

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

/* recapture.c: what follows the release. */

void capture_unwind(struct capture *capture);
/* Takes again each thread whose copy did not serve. A `thorough` look also rereads the mappings
 * without cause, and tries several times for a whole stack. */
struct error *capture_retake(struct capture *capture, bool thorough);

/* Sets each take's `python_name`, which is in `arena`. Nothing is held. */
void name_takes(const struct subject *subject, const take_list *takes, struct arena *arena);

/* The names of its calls must have been resolved. `python` may be NULL. The thread's texts are
 * borrowed from the take and the modules. */
struct thread weave(const struct take *take, const struct interpreter *python, struct arena *arena);

#endif
