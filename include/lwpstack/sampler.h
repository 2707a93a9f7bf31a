/* Taking a process's stacks: holding its threads, copying, and weaving what was copied into
 * the model. It prints nothing. */
#ifndef LWPSTACK_SAMPLER_H
#define LWPSTACK_SAMPLER_H

#include <signal.h>

#include "lwpstack/model.h"
#include "lwpstack/target.h"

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

struct wanted_process {
    pid_t pid;
    bool found; /* by a search, so that it is no failure if it has exited since */
};

typedef LIST(struct wanted_process) wanted_list;

/* Adds the processes whose command line matches the extended regular expression, but never an
 * lwpstack, nor one that started this one. */
struct error *sampler_match(const char *pattern, wanted_list *wanted, struct arena *arena);

/* Fills the empty `snapshot`: each process goes to its processes or to its failures. */
void sampler_dump(const wanted_list *wanted, const struct sampler_plan *plan,
                  struct snapshot *snapshot);

/* The same for a core file, or a crash. */
void sampler_dump_remains(const struct remains *remains, const struct sampler_options *options,
                          struct snapshot *snapshot);

/* It is called with the new process, before that becomes the command. */
typedef void launch_hook(void *context, pid_t pid);

struct launch {
    char *const *command;
    const sigset_t *mask;
    int terminal; /* unless -1, it takes the place of each standard stream that is a terminal */
    launch_hook *hook; /* or NULL */
    void *context;
};

/* Returns once the command's program is in place. If there is no such program, the error is
 * ERROR_NO_PROCESS. */
struct error *sampler_launch(const struct launch *launch, pid_t *pid);

/* Has the watcher watch the descendants that `pids` have now. Those that it cannot are added to the
 * snapshot's failures. */
void sampler_watch_descendants(struct watcher *watcher, const tid_list *pids,
                               struct snapshot *snapshot);

/* Stalls. lwpstack(1) has the rule. */

struct stall;

/* `plan` and `wanted` must outlive it. */
struct stall *stall_new(const struct sampler_plan *plan, const wanted_list *wanted, int64_t limit);
void stall_free(struct stall *stall);
/* When the next look is due, by clock_now. */
int64_t stall_next_look(const struct stall *stall);
/* True once for each stall, and the empty `snapshot` then has its dump. */
bool stall_look(struct stall *stall, struct snapshot *snapshot);

/* Repeated sampling. Only the threads that have run since the last tick are read again. */

struct sampler;

/* It may be called in the tracer, and must not block. */
typedef void tick_handler(void *context, const struct tick *tick);

/* Stacks go into `stacks`, which must outlive the sampler. */
struct sampler *sampler_new(const struct sampler_plan *plan, struct stack_table *stacks);
void sampler_free(struct sampler *sampler);
struct error *sampler_add(struct sampler *sampler, pid_t pid);
/* Starts the clock. */
struct timeline sampler_start(struct sampler *sampler);
/* The next tick is due at once, and slots are numbered by the new interval. */
void sampler_set_interval(struct sampler *sampler, int64_t interval);
/* Times are since the start. */
int64_t sampler_now(const struct sampler *sampler);
int64_t sampler_next_tick(const struct sampler *sampler);
/* Takes the ticks that are due before `until`. Signals wait meanwhile, so keep that near. */
struct error *sampler_run(struct sampler *sampler, int64_t until, tick_handler *handler,
                          void *context);
/* The tick that marks the end. */
struct tick sampler_stop(const struct sampler *sampler);
/* Whether any of its processes is left. */
bool sampler_has_work(struct sampler *sampler);
/* Whether its processes have children that it does not follow. It reads all of /proc. */
bool sampler_misses_children(struct sampler *sampler);
track_list sampler_tracks(const struct sampler *sampler, struct arena *arena);
/* Asks the kernel what the processes have used, and updates each track's `cpu_time`. */
struct usage sampler_measure(struct sampler *sampler);
/* Gives the tracks their waits, and returns the findings, which last until the next call. Where
 * that is costly, it returns those of an earlier call. */
const finding_list *sampler_inspect(struct sampler *sampler);
/* A stack_rescuer, whose context is the sampler. */
void sampler_move_stacks(void *context, struct stack_mover *mover);
/* Each thing that the user should know, once; then NULL. */
const char *sampler_next_warning(struct sampler *sampler);

#endif
