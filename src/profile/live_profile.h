/* What live_profile.c keeps, and thread_table.c reads. */
#ifndef LWPSTACK_PROFILE_LIVE_PROFILE_H
#define LWPSTACK_PROFILE_LIVE_PROFILE_H

#include "lwpstack/profile.h"

/* "Lately" is since the roster that was taken this many before. */
#define MARKS 4

/* The counts of one thread, or of all, at one moment. */
struct mark {
    int64_t time;
    int64_t cpu_time; /* negative if it is not known */
    int64_t weight;   /* the time that samples have counted for */
    int64_t gil_time;
};

struct presence {
    struct presence *prev, *next;
    struct thread_track *track;
    struct profile_thread *account;
    struct sample sample;
    int64_t weight_before, gil_time;
    struct frame_age *frame_ages;
    size_t stay_count, stay_capacity;
    struct mark marks[MARKS];
};

struct job_mark {
    struct mark mark;
    int64_t paused;
    uint64_t ticks;
    int64_t last_tick;
};

struct live_profile {
    size_t limit, stack_limit, profile_limit;
    struct recording_header header;
    struct stack_table stacks;
    struct profile profile;
    struct stack_copier coarsener; /* from `stacks` to the profile's */
    struct presence *presences;

    struct tick previous; /* only its numbers are used */
    int64_t first;
    uint64_t ticks;
    int64_t weight, gil_time;
    struct job_mark marks[MARKS];
    size_t rosters;
};

/* Counts every thread's sample up to the last tick. */
void live_profile_settle(struct live_profile *live_profile);

#endif
