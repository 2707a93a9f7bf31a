/* One thread over time: whether it needs reading, and what a reading changes. */
#ifndef LWPSTACK_SAMPLER_SAMPLED_THREAD_H
#define LWPSTACK_SAMPLER_SAMPLED_THREAD_H

#include "sampled_process.h"

#define MAX_THREAD_NAME 128
#define FIRST_NAME_WAIT (100 * MILLISECOND)

struct tracked {
    struct track track;
    struct take take; /* its pointers last for one tick */
    int counter;
    uint32_t order;     /* TIDs wrap around, so this counts from the PID */
    bool due;           /* it is read in this tick */
    bool resting;       /* its sample holds for as long as it does not run */
    bool measured;      /* it has not run since its CPU time was read */
    uint64_t user_time; /* when it was last seen in a transfer */
    int64_t birth, name_due, transfers_until;
    char kernel_name[sizeof((struct lwp){0}.name)];
    char python_name[MAX_THREAD_NAME], name[MAX_THREAD_NAME];

    /* For a main thread that is inspected: where it is, and since when. */
    struct place place;
    uint64_t variables;
    int64_t placed_at;

    /* Its calls at the last stop, which spare another while it sleeps in the same place. */
    struct call *exact_calls;
    size_t exact_count;
    const char *exact_cut;
    uint64_t exact_stack, exact_generation;
};

typedef LIST(struct tracked *) tracked_list;

struct tracked *tracked_new(const struct program *program, pid_t tid);
void tracked_free(struct tracked *thread);
/* Sets `due`, and readies the take if so. */
void tracked_check(struct tracked *thread, struct target *target, bool always);
/* Between unwinding and retakes: replaces a guess by what a stop has shown. */
void tracked_recall(struct tracked *thread, const struct modules *modules);
/* Makes the woven take the thread's sample. */
struct sample tracked_sample(struct tracked *thread, const struct thread *woven,
                             const struct subject *subject, struct stack_table *stacks,
                             struct arena *scratch);
/* Updates the track's `cpu_time`. */
void tracked_measure(struct tracked *thread, struct target *target);
void tracked_move_stacks(struct tracked *thread, struct stack_mover *mover);

/* sampled_names.c */

/* Tells the journal if the thread is new, or has another name. Python's name comes first. */
void tracked_rename(struct tracked *thread, struct journal *journal, const char *kernel_name);
/* Asks Python about the threads that are new. */
void tracked_name_newcomers(const tracked_list *threads, const struct subject *subject,
                            struct arena *scratch);
/* Looks again at the few names that are due. */
void tracked_check_names(const tracked_list *threads, const struct subject *subject,
                         struct journal *journal, struct arena *scratch);

#endif
