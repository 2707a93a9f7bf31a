/* Decides which signs of life count as progress for each thread of a job, by the rule under STALLS
 * in lwpstack-watch(1). These are pure functions of a diagnosed snapshot. Reading the threads, and
 * keeping their history, is left to stall_detector.c. */
#ifndef LWPSTACK_DUMP_STALL_RULE_H
#define LWPSTACK_DUMP_STALL_RULE_H

#include "lwpstack/dump.h"

/* A thread that computes uses more than one part in this many of a processor. */
#define WORKER_CPU_DIVISOR 20

struct stall_rule {
    /* A new place or variable is progress, and so is the return of its call unless it polls. */
    bool by_place;
    /* If it is not judged by place, it makes progress when it uses more than one part in this many
     * of a processor. 0 means never. */
    int cpu_divisor;
    /* It does the job's work for certain, so one sight of it counts. Any other thread may be a
     * timer that was caught awake, and must be judged by place twice in a row. */
    bool is_certain;
    enum {
        POLLS_NEVER,
        POLLS_UNLESS_BUSY,     /* its wait only times out, unless it computes in between */
        POLLS_UNLESS_IT_READS, /* the same, unless it has read anything */
        POLLS_ALWAYS,
    } polls;
    bool wait_uses_cpu;         /* as in struct observation */
    remote_addr return_address; /* where its current call returns to the code at its place, or 0 */
    int64_t sleep_left;         /* if it is at work in a short sleep, the time that is left */
};

/* Returns the rule of each thread of each process, in the snapshot's order. `interval` is the time
 * since the last check. */
struct stall_rule *stall_rules_of(const struct snapshot *snapshot, int64_t interval,
                                  struct arena *arena);
/* Whether the job is suspended, as by Ctrl-Z, so that the time does not count. A single rank that
 * is stopped holds up the others instead. */
bool stall_job_is_suspended(const struct snapshot *snapshot);

#endif
