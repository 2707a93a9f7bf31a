/* The internals of struct live_profile, which live_profile.c maintains and live_thread_table.c
 * reads. The public interface is in lwpstack/profile.h.
 *
 * A live profile owns its stack table, its profile and its live threads. Each live thread borrows a
 * track from the producer of the ticks, and is freed in the tick in which that track ends. */
#ifndef LWPSTACK_PROFILE_LIVE_PROFILE_H
#define LWPSTACK_PROFILE_LIVE_PROFILE_H

#include "lwpstack/profile.h"

/* Recent activity is measured from the thread table that was taken this many tables earlier. */
#define HISTORY_LENGTH 4

/* The cumulative counters of one thread, or of the whole job, at one moment. */
struct live_counters {
    int64_t time;
    int64_t cpu_time; /* negative if it is not known */
    int64_t weight;   /* the live profile's `weight` */
    int64_t gil_time;
};

struct live_thread {
    struct live_thread *prev, *next;
    struct thread_track *track;
    struct profile_thread *totals; /* the thread's entry in the live profile's `profile` */
    struct sample sample;          /* the current sample */
    /* The live profile's `weight` up to which `sample` has been counted, and the thread's total
     * time with the GIL. */
    int64_t weight_before, gil_time;
    struct frame_age *frame_ages;
    size_t age_count, age_capacity;
    int64_t python_returned; /* as in struct thread_stats */
    /* The counters at the last few thread tables, in a ring buffer indexed by `tables_taken`. */
    struct live_counters history[HISTORY_LENGTH];
};

struct job_counters {
    struct live_counters counters;
    int64_t paused; /* as in struct resource_usage */
    uint64_t ticks;
    int64_t last_tick; /* the time of the latest tick */
};

struct live_profile {
    /* The requested limit, and the size above which `profile` is next compacted. That size exceeds
     * `limit` if a compaction leaves many items, so that it does not recur at once. */
    size_t limit, profile_limit;
    struct recording_header header;
    struct stack_table stacks;         /* the ticks' stacks, in full detail */
    struct profile profile;            /* the totals, in MODE_WALL and with coarse stacks */
    struct stack_copier coarse_copier; /* copies from `stacks` to `profile.stacks` */
    struct live_thread *threads;

    struct tick previous; /* the latest tick; only `time`, `late` and `lost` are set */
    int64_t first;        /* as in struct thread_table */
    uint64_t ticks;
    /* The time that samples have counted for, which is the elapsed time less the lost time, and the
     * sum of all threads' time with the GIL. */
    int64_t weight, gil_time;
    struct job_counters history[HISTORY_LENGTH]; /* a ring buffer, as in struct live_thread */
    size_t tables_taken;
};

/* Adds every thread's current sample to the profile, up to the latest tick. */
void live_profile_flush(struct live_profile *live);

#endif
