/* Adds ticks to a live profile, and compacts it to stay within its limit. Unlike profile.c, this
 * weights samples by the time between ticks rather than by slots, because the interval can
 * change. */
#include "live_profile.h"

#include <stdlib.h>
#include <utlist.h>

#include "accounting.h"
#include "lwpstack/model_progress.h"

/* After a longer gap in sampling, a thread that has run may have moved and come back, so its frame
 * ages start again. */
#define MAX_TRUSTED_GAP SECOND

struct live_profile *live_profile_new(size_t limit)
{
    struct live_profile *live = must_calloc(sizeof(*live));
    live->limit = live->profile_limit = limit;
    live->coarse_copier = (struct stack_copier){.to = &live->profile.stacks, .coarse = true};
    return live;
}

static void remove_thread(struct live_profile *live, struct live_thread *thread)
{
    DL_DELETE(live->threads, thread);
    free(thread->frame_ages);
    free(thread);
}

void live_profile_free(struct live_profile *live)
{
    for (struct live_thread *thread = live->threads, *next; thread; thread = next) {
        next = thread->next;
        free(thread->frame_ages);
        free(thread);
    }
    stack_copier_clear(&live->coarse_copier);
    profile_clear(&live->profile);
    stack_table_clear(&live->stacks);
    free(live);
}

struct stack_table *live_profile_stacks(struct live_profile *live)
{
    return &live->stacks;
}

static void begin_profile(struct live_profile *live)
{
    struct profile *profile = &live->profile;
    profile->options.for_people = true;
    profile_begin(profile, &live->header, 0, INT64_MAX);
    profile->start = profile->end = live->header.start + live->previous.time;
}

void live_profile_set_header(struct live_profile *live, const struct recording_header *header)
{
    live->header = *header;
    if (!live->profile.recording_count)
        begin_profile(live);
    live->profile.header.interval = header->interval;
    if (header->interval < live->profile.interval)
        live->profile.interval = header->interval;
}

static void start_totals(struct live_profile *live, struct live_thread *thread)
{
    thread->totals = profile_add_track(&live->profile, thread->track);
    thread->totals->live = true;
}

static struct live_thread *thread_for_track(struct live_profile *live, struct thread_track *track,
                                            int64_t now)
{
    if (track->user)
        return track->user;
    struct live_thread *thread = must_calloc(sizeof(*thread));
    track->user = thread;
    thread->track = track;
    thread->weight_before = live->weight;
    /* A thread in the first tick has used an unknown amount of CPU time before sampling began. A
     * thread that appears later has used all of its CPU time since the previous tick. */
    struct live_counters start = {.time = now, .cpu_time = -1, .weight = live->weight};
    if (live->ticks) {
        start.time = live->previous.time;
        start.cpu_time = 0;
    }
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        thread->history[i] = start;
    start_totals(live, thread);
    DL_APPEND(live->threads, thread);
    return thread;
}

/* Adds the time since the thread's last flush to the profile, under its current sample. */
static void flush_sample(struct live_profile *live, struct live_thread *thread)
{
    int64_t time = live->weight - thread->weight_before;
    thread->weight_before = live->weight;
    if (!time || !thread->sample.state)
        return;
    struct sample coarse = thread->sample;
    coarse.stack = stack_copy(&live->coarse_copier, coarse.stack);
    profile_count(&live->profile, thread->totals, &coarse, time);
    if (coarse.holds_gil) {
        thread->gil_time += time;
        live->gil_time += time;
    }
}

void live_profile_flush(struct live_profile *live)
{
    for (struct live_thread *thread = live->threads; thread; thread = thread->next)
        flush_sample(live, thread);
}

static size_t unchanged_depth(const struct stack *before, const struct stack *after)
{
    struct progress_state state = {.baseline = {.has_stack = true, .stack = before}};
    return progress_after(&state, &(struct observation){.has_stack = true, .stack = after})
        .unchanged_depth;
}

static size_t count_python_frames(const struct stack *stack)
{
    size_t count = 0;
    for (; stack; stack = stack->caller)
        count += stack->frame->kind == FRAME_PYTHON;
    return count;
}

/* Records that all but the outermost `shared_depth` frames changed at `now`. */
static void record_move(struct live_thread *thread, size_t shared_depth, int64_t now)
{
    while (thread->age_count && thread->frame_ages[thread->age_count - 1].depth > shared_depth)
        thread->age_count--;
    if (thread->age_count == thread->age_capacity) {
        thread->age_capacity = thread->age_capacity * 2 + 2;
        thread->frame_ages = check_allocation(
            realloc(thread->frame_ages, thread->age_capacity * sizeof(struct frame_age)));
    }
    thread->frame_ages[thread->age_count++] =
        (struct frame_age){.depth = shared_depth + 1, .since = now};
}

static void advance_clock(struct live_profile *live, const struct tick *tick)
{
    struct profile *profile = &live->profile;
    uint64_t late = tick->late - live->previous.late, lost = tick->lost - live->previous.lost;
    int64_t gap = (int64_t)lost * live->header.interval;
    int64_t counted = tick->time - live->previous.time - gap;
    if (!live->ticks) {
        live->first = tick->time;
    } else if (counted > 0) {
        live->weight += counted;
        profile->weight += counted;
    }
    profile->elapsed += live->ticks ? tick->time - live->previous.time : 0;
    profile->end = live->header.start + tick->time;
    profile->slots += late;
    if (!tick->last)
        profile->slots++;
    profile->late += late;
    profile->lost += lost;
    if (gap <= MAX_TRUSTED_GAP)
        return;
    live->first = tick->time;
    for (struct live_thread *thread = live->threads; thread; thread = thread->next) {
        if (thread->track->last_ran == tick->time)
            record_move(thread, 0, tick->time);
    }
}

void live_profile_add(struct live_profile *live, const struct tick *tick)
{
    advance_clock(live, tick);
    FOR_EACH (track, &tick->named)
        thread_for_track(live, *track, tick->time)->totals->name =
            stack_table_intern_text(&live->profile.stacks, (*track)->name);
    profile_add_facts(&live->profile, tick);
    FOR_EACH (track, &tick->measured) {
        struct live_thread *thread = thread_for_track(live, *track, tick->time);
        flush_sample(live, thread);
        cpu_account_settle(&live->profile, thread->totals, (*track)->usage);
    }
    FOR_EACH (track, &tick->changed) {
        struct live_thread *thread = thread_for_track(live, *track, tick->time);
        const struct stack *before = thread->sample.stack, *after = (*track)->sample.stack;
        flush_sample(live, thread);
        if (before != after || !thread->age_count)
            record_move(thread, unchanged_depth(before, after), tick->time);
        if (before != after && count_python_frames(after) < count_python_frames(before))
            thread->python_returned = tick->time;
        thread->sample = (*track)->sample;
    }
    FOR_EACH (track, &tick->ended) {
        struct live_thread *thread = thread_for_track(live, *track, tick->time);
        flush_sample(live, thread);
        cpu_account_close(&live->profile, thread->totals);
        thread->totals->live = false;
        (*track)->user = NULL;
        remove_thread(live, thread);
    }
    if (!tick->last)
        live->ticks++;
    live->previous = (struct tick){.time = tick->time, .late = tick->late, .lost = tick->lost};
}

void live_profile_reset(struct live_profile *live)
{
    live_profile_flush(live);
    stack_copier_clear(&live->coarse_copier);
    struct profile old CLEANUP(profile_clear) = live->profile;
    live->profile = (struct profile){0};
    begin_profile(live);
    live->profile.sources = LIST_COPY(&live->profile.arena, old.sources);
    for (struct live_thread *thread = live->threads; thread; thread = thread->next) {
        const struct cpu_account *before = &thread->totals->account;
        start_totals(live, thread);
        thread->totals->account = (struct cpu_account){.is_measured = before->is_measured,
                                                       .skips_reading = before->is_measured,
                                                       .queued_share = before->queued_share};
    }
}

static size_t size_of_profile(const struct profile *profile)
{
    return stack_table_size(&profile->stacks) + profile->all_rows.count + profile->threads.count;
}

struct live_roots {
    struct live_profile *live;
    root_visitor *visit_others;
    void *context;
};

static void copy_roots(void *context, struct stack_copier *copier)
{
    const struct live_roots *roots = context;
    roots->visit_others(roots->context, copier);
    for (struct live_thread *thread = roots->live->threads; thread; thread = thread->next)
        thread->sample = sample_copy(copier, &thread->sample);
}

static void estimate_cpu_time(struct live_profile *live)
{
    for (struct live_thread *thread = live->threads; thread; thread = thread->next)
        cpu_account_estimate(&live->profile, thread->totals);
}

static void compact_profile(struct live_profile *live)
{
    estimate_cpu_time(live);
    struct profile old CLEANUP(profile_clear) = live->profile;
    live->profile = (struct profile){0};
    profile_copy_pruned(&live->profile, &old, live->limit / 6);
    for (struct live_thread *thread = live->threads; thread; thread = thread->next)
        thread->totals = thread->totals->copy;
    stack_copier_clear(&live->coarse_copier);
    live->profile_limit = max_u64(live->limit, size_of_profile(&live->profile) * 3 / 2);
}

void live_profile_compact(struct live_profile *live, root_visitor *visit_roots, void *context)
{
    struct live_roots roots = {live, visit_roots, context};
    if (stack_table_compact(&live->stacks, live->limit, copy_roots, &roots))
        stack_copier_clear(&live->coarse_copier);
    if (size_of_profile(&live->profile) > live->profile_limit)
        compact_profile(live);
}

void live_profile_get_profile(struct live_profile *live, struct profile *profile)
{
    live_profile_flush(live);
    estimate_cpu_time(live);
    profile_copy_pruned(profile, &live->profile, SIZE_MAX);
}
