/* Makes the lanes of a page's timeline: for each thread and bucket, its share of each kind of time.
 */
#include <math.h>
#include <stdlib.h>

#include "html_profile.h"

#define MAX_LANES 300
/* Idle time is one more kind here. */
#define LANE_KINDS (TIME_KINDS + 1)
/* Shares are counted in this part of a bucket, so that a kind and a share fit in two bytes. */
#define SHARE_STEPS 20

struct lane {
    const struct profile_thread *thread;
    size_t group;
    float (*times)[LANE_KINDS]; /* by bucket */
};

static int64_t busy_time(const struct profile_thread *thread)
{
    return thread->times[MODE_WALL] - thread->idle;
}

static int compare_busy_first(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return compare_u64((uint64_t)busy_time(b->thread), (uint64_t)busy_time(a->thread))
               ?: compare_u64(a->thread->index, b->thread->index);
}

static bool is_mostly_busy(const struct profile_thread *thread)
{
    return busy_time(thread) > thread->idle;
}

/* The main threads of ranks end up side by side. */
static int compare_for_display(const void *left, const void *right)
{
    const struct lane *a = left, *b = right;
    return compare_u64(is_mostly_busy(b->thread), is_mostly_busy(a->thread)) ?: compare_u64(a->group, b->group) ?: compare_u64(a->thread->index, b->thread->index);
}

/* Each bucket is its number of kinds, and then a number for each: its share and the kind. */
static json_t *lane_states(const struct lane *lane, size_t bucket_count, int64_t width)
{
    SCOPED_ARENA(scratch);
    packed_numbers numbers = {0};
    for (size_t bucket = 0; bucket < bucket_count; bucket++) {
        uint64_t parts[LANE_KINDS], count = 0;
        double sum = 0, drawn = 0;
        for (size_t kind = 0; kind < LANE_KINDS; kind++) {
            sum += lane->times[bucket][kind];
            double steps = round(fmin(sum / (double)width, 1) * SHARE_STEPS) - drawn;
            drawn += steps;
            if (steps > 0)
                parts[count++] = (uint64_t)steps * LANE_KINDS + kind;
        }
        packed_add(&numbers, count, &scratch);
        for (size_t i = 0; i < count; i++)
            packed_add(&numbers, parts[i], &scratch);
    }
    return packed_to_json(&numbers, &scratch);
}

void html_add_timeline(json_t *data, struct profile_printer *printer,
                       const struct reduced_profile *reduced)
{
    SCOPED_ARENA(arena);
    const struct profile *profile = printer->profile;
    const struct timeline *timeline = profile->timeline;
    json_t *groups = json_array(), *values = json_array();
    LIST(struct lane) lanes = {0};
    FOR_EACH (thread, &profile->threads) {
        size_t group = reduced->thread_groups[(*thread)->index];
        json_array_append_new(groups, json_integer((json_int_t)group));
        if (!(*thread)->task_kind)
            *LIST_PUSH(&arena, &lanes) = (struct lane){.thread = *thread, .group = group};
    }
    jsonv_set(data, "threadGroups", reduced->merges_threads ? json_null() : json_incref(groups));
    json_decref(groups);
    jsonv_set(data, "threadCount", json_integer((json_int_t)lanes.count));
    jsonv_set(data, "lanes", values);
    jsonv_set(data, "length", json_real((double)(profile->end - profile->start) / SECOND));
    if (!timeline || !timeline->bucket_count)
        return;
    LIST_SORT(&lanes, compare_busy_first);
    lanes.count = min_u64(lanes.count, MAX_LANES);
    LIST_SORT(&lanes, compare_for_display);
    size_t bucket_count = ((timeline->bucket_count - 1) >> reduced->shift) + 1;
    int64_t width = timeline->width << reduced->shift;
    struct lane **by_thread = arena_alloc(&arena, profile->threads.count * sizeof(struct lane *));
    FOR_EACH (lane, &lanes) {
        lane->times = arena_alloc(&arena, bucket_count * sizeof(*lane->times));
        by_thread[lane->thread->index] = lane;
    }
    for (size_t i = 0; i < timeline->cell_count; i++) {
        const struct timeline_cell *cell = &timeline->cells[i];
        const struct profile_row *row = cell->row;
        struct lane *lane = row->thread->is_selected ? by_thread[row->thread->index] : NULL;
        if (lane)
            lane->times[cell->bucket >> reduced->shift][row->is_idle ? TIME_KINDS : row->kind] +=
                cell->wall;
    }
    FOR_EACH (lane, &lanes)
        json_array_append_new(
            values, json_pack("{s:o, s:I, s:I, s:b, s:o}", "label",
                              markup_json_text(profile_thread_label(profile, lane->thread, &arena)),
                              "thread", (json_int_t)lane->thread->index, "group",
                              (json_int_t)lane->group, "idle", profile_thread_is_idle(lane->thread),
                              "states", lane_states(lane, bucket_count, width)));
    jsonv_set(data, "bucketCount", json_integer((json_int_t)bucket_count));
    jsonv_set(data, "bucketWidth", json_real((double)width / SECOND));
    jsonv_set(data, "length", json_real((double)timeline->length / SECOND));
    jsonv_set(data, "offset", json_real((double)profile->from / SECOND));
}
