/* What live_profile.c keeps, and thread_table.c reads. */
#ifndef LWPSTACK_PROFILE_LIVE_PROFILE_H
#define LWPSTACK_PROFILE_LIVE_PROFILE_H

#include "lwpstack/profile.h"

/* "Lately" is since the roster that was taken this many before. */
#define HISTORY_LENGTH 4

/* The counts of one thread, or of all, at one moment. */
struct live_counters {
    int64_t time;
    int64_t cpu_time; /* negative if it is not known */
    int64_t weight;   /* the time that samples have counted for */
    int64_t gil_time;
};

struct live_thread {
    struct live_thread *prev, *next;
    struct thread_track *track;
    struct profile_thread *totals;
    struct sample sample;
    int64_t weight_before, gil_time;
    struct frame_age *frame_ages;
    size_t age_count, age_capacity;
    struct live_counters history[HISTORY_LENGTH];
};

struct job_counters {
    struct live_counters counters;
    int64_t paused;
    uint64_t ticks;
    int64_t last_tick;
};

struct live_profile {
    size_t limit, stack_limit, profile_limit;
    struct recording_header header;
    struct stack_table stacks;
    struct profile profile;
    struct stack_copier coarse_copier; /* from `stacks` to the profile's */
    struct live_thread *threads;

    struct tick previous; /* only its numbers are used */
    int64_t first;
    uint64_t ticks;
    int64_t weight, gil_time;
    struct job_counters history[HISTORY_LENGTH];
    size_t tables_taken;
};

/* Counts every thread's sample up to the last tick. */
void live_profile_flush(struct live_profile *live);

#endif
