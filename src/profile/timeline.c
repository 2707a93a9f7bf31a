/* Keeps when each row had its time, in buckets that widen as the recording goes on. */
#include <stdlib.h>

#include "accounting.h"

/* With more cells than this, buckets are merged too, as long as enough of them are left. */
#define MAX_CELLS ((size_t)4 << 20)
#define MIN_BUCKETS 100
#define FIRST_CAPACITY 1024

struct timeline *timeline_new(int64_t width)
{
    struct timeline *timeline = must_calloc(sizeof(*timeline));
    timeline->width = width;
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (timeline)
        free(timeline->cells);
    free(timeline);
}

/* A row's time comes in order, so only its latest cell can be of the same bucket. */
static bool merge_cell(struct timeline *timeline, const struct timeline_cell *cell)
{
    struct timeline_cell *last =
        cell->row->last_cell ? &timeline->cells[cell->row->last_cell - 1] : NULL;
    if (!last || last->bucket != cell->bucket)
        return false;
    last->wall += cell->wall;
    last->cpu += cell->cpu;
    return true;
}

static void append_cell(struct timeline *timeline, const struct timeline_cell *cell)
{
    if (timeline->cell_count == timeline->capacity) {
        timeline->capacity = timeline->capacity * 2 ?: FIRST_CAPACITY;
        timeline->cells =
            check_allocation(realloc(timeline->cells, timeline->capacity * sizeof(*cell)));
    }
    timeline->cells[timeline->cell_count++] = *cell;
    cell->row->last_cell = timeline->cell_count;
}

static void double_width(struct timeline *timeline)
{
    timeline->width *= 2;
    for (size_t i = 0; i < timeline->bucket_count; i++) {
        int64_t length = timeline->lengths[i];
        timeline->lengths[i] = 0;
        timeline->lengths[i / 2] += length;
    }
    timeline->bucket_count = (timeline->bucket_count + 1) / 2;
    size_t count = timeline->cell_count;
    for (size_t i = 0; i < count; i++)
        timeline->cells[i].row->last_cell = 0;
    timeline->cell_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct timeline_cell cell = timeline->cells[i];
        cell.bucket /= 2;
        if (!merge_cell(timeline, &cell))
            append_cell(timeline, &cell);
    }
}

static int64_t overlap(const struct timeline *timeline, const struct row_span *span, int64_t bucket)
{
    return min_i64(span->end, (bucket + 1) * timeline->width) -
           max_i64(span->start, bucket * timeline->width);
}

void timeline_advance(struct timeline *timeline, const struct row_span *stretch)
{
    if (!timeline || stretch->end <= stretch->start)
        return;
    while ((stretch->end - 1) / MAX_BUCKETS >= timeline->width ||
           (timeline->cell_count > MAX_CELLS && timeline->bucket_count >= (size_t)2 * MIN_BUCKETS))
        double_width(timeline);
    int64_t last = (stretch->end - 1) / timeline->width;
    for (int64_t bucket = stretch->start / timeline->width; bucket <= last; bucket++)
        timeline->lengths[bucket] += overlap(timeline, stretch, bucket);
    timeline->length = max_i64(timeline->length, stretch->end);
    timeline->bucket_count = max_u64(timeline->bucket_count, (uint64_t)last + 1);
}

void timeline_add(struct timeline *timeline, const struct row_span *span, int64_t cpu)
{
    if (!timeline || !timeline->bucket_count || (!span->time && !cpu))
        return;
    int64_t last =
        min_i64(max_i64(span->end - 1, 0) / timeline->width, (int64_t)timeline->bucket_count - 1);
    int64_t first = min_i64(span->start / timeline->width, last);
    for (int64_t bucket = first; bucket <= last; bucket++) {
        double part = first == last ? 1
                                    : (double)overlap(timeline, span, bucket) /
                                          (double)(span->end - span->start);
        struct timeline_cell cell = {span->row, (uint32_t)bucket,
                                     (float)((double)span->time * part),
                                     (float)((double)cpu * part)};
        if (!merge_cell(timeline, &cell))
            append_cell(timeline, &cell);
    }
}
