/* Rates and their errors. See rates.h. */
#include "rates.h"

#include <math.h>

/* A comparison tests hundreds of rates, so the noise is taken as this many standard errors. */
#define STANDARD_ERRORS 4
/* However long the runs are, a smaller difference is of no interest: in seconds for each second,
 * and as a part of the greater rate. */
#define MIN_CHANGE 0.005
#define MIN_RELATIVE_CHANGE 0.05

static double time_in_mode(const struct timeline_cell *cell, enum profile_mode mode)
{
    return mode == MODE_CPU ? cell->cpu : cell->wall;
}

struct batches batches_of(const struct profile *profile, struct arena *arena)
{
    const struct timeline *timeline = profile->timeline;
    size_t count = timeline->bucket_count;
    struct batches batches = {
        .interval = (double)profile->weight / (double)max_u64(profile->slots - profile->late, 1),
        .rows = arena_alloc(arena, profile->rows.count * sizeof(*batches.rows))};
    for (size_t i = 0; i < count; i++)
        batches.shares[i * BATCH_COUNT / count] +=
            (double)timeline->lengths[i] / (double)max_i64(profile->weight, 1);
    for (size_t i = 0; count && i < timeline->cell_count; i++) {
        const struct timeline_cell *cell = &timeline->cells[i];
        if (cell->row->time)
            batches.rows[cell->row->index].times[(size_t)cell->bucket * BATCH_COUNT / count] +=
                (float)time_in_mode(cell, profile->options.mode);
    }
    return batches;
}

void batched_time_add(struct batched_time *sum, const struct batched_time *time)
{
    for (size_t i = 0; i < BATCH_COUNT; i++)
        sum->times[i] += time->times[i];
}

struct rate rate_of(const struct batches *batches, const struct batched_time *time, int64_t length)
{
    double run = (double)max_i64(length, 1), mean = 0, squares = 0, count = 0;
    for (size_t i = 0; i < BATCH_COUNT; i++)
        mean += time->times[i] / run;
    for (size_t i = 0; i < BATCH_COUNT; i++) {
        double deviation = time->times[i] / run - mean * batches->shares[i];
        squares += deviation * deviation;
        count += batches->shares[i] > 0;
    }
    double of_batches = count > 1 ? squares * count / (count - 1) : 0;
    /* Few batches can agree by chance, so the variance is at least that of independent samples. One
     * more sample is assumed, for a thing that had none. */
    double sample = batches->interval / run;
    double of_samples = (mean * fmax(1 - mean, 0) + sample) * sample;
    return (struct rate){mean, fmax(of_batches, of_samples)};
}

struct change change_between(const struct frame *frame, struct rate before, struct rate after)
{
    return (struct change){.frame = frame,
                           .before = before.mean,
                           .after = after.mean,
                           .noise = STANDARD_ERRORS * sqrt(before.variance + after.variance)};
}

double change_size(const struct change *change)
{
    return fabs(change->after - change->before);
}

bool change_is_real(const struct change *change)
{
    double size = change_size(change);
    return size > change->noise && size >= MIN_CHANGE &&
           size >= MIN_RELATIVE_CHANGE * fmax(change->before, change->after);
}
