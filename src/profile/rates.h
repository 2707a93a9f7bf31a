/* Estimates rates with their sampling errors, by the method of batch means. A run is cut into
 * batches of equal length, and the spread of a rate over those gives its error. Unlike a count of
 * samples, that also covers a job whose phases last for many samples. */
#ifndef LWPSTACK_PROFILE_RATES_H
#define LWPSTACK_PROFILE_RATES_H

#include "lwpstack/profile_costs.h"

#define BATCH_COUNT 16

/* The time of one thing in each batch. */
struct batched_time {
    float times[BATCH_COUNT];
};

struct batches {
    double shares[BATCH_COUNT]; /* each batch's share of the run */
    double interval;            /* the mean time between the ticks that were taken */
    struct batched_time *rows;  /* by the index of the profile's row */
};

struct rate {
    double mean, variance;
};

struct batches batches_of(const struct profile *profile, struct arena *arena);
void batched_time_add(struct batched_time *sum, const struct batched_time *time);
/* `length` is that of the run, or of the part of it for which the thing could have had time. */
struct rate rate_of(const struct batches *batches, const struct batched_time *time, int64_t length);
struct change change_between(const struct frame *frame, struct rate before, struct rate after);
double change_size(const struct change *change);

#endif
