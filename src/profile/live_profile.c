/* Ticks are weighed by the time between them, as the interval can change. */
#include "live_profile.h"

#include <stdlib.h>
#include <utlist.h>

#include "lwpstack/model_progress.h"

/* After a longer gap, a thread that has run may have been anywhere. */
#define LONGEST_TRUSTED_GAP SECOND

struct live_profile *live_profile_new(size_t limit)
{
    struct live_profile *live_profile = must_calloc(sizeof(*live_profile));
    live_profile->limit = live_profile->stack_limit = live_profile->profile_limit = limit;
    live_profile->coarsener =
        (struct stack_copier){.to = &live_profile->profile.stacks, .coarse = true};
    return live_profile;
}

static void dismiss(struct live_profile *live_profile, struct presence *presence)
{
    DL_DELETE(live_profile->presences, presence);
    free(presence->frame_ages);
    free(presence);
}

void live_profile_free(struct live_profile *live_profile)
{
    for (struct presence *presence = live_profile->presences, *next; presence; presence = next) {
        next = presence->next;
        free(presence->frame_ages);
        free(presence);
    }
    stack_copier_clear(&live_profile->coarsener);
    profile_clear(&live_profile->profile);
    stack_table_clear(&live_profile->stacks);
    free(live_profile);
}

struct stack_table *live_profile_stacks(struct live_profile *live_profile)
{
    return &live_profile->stacks;
}

static void begin_profile(struct live_profile *live_profile)
{
    struct profile *profile = &live_profile->profile;
    profile_begin(profile, &live_profile->header, 0, INT64_MAX);
    profile->start = profile->end = live_profile->header.start + live_profile->previous.time;
}

void live_profile_set_header(struct live_profile *live_profile,
                             const struct recording_header *header)
{
    live_profile->header = *header;
    if (!live_profile->profile.recording_count)
        begin_profile(live_profile);
    if (header->interval < live_profile->profile.interval)
        live_profile->profile.interval = header->interval;
}

static void open_account(struct live_profile *live_profile, struct presence *presence)
{
    presence->account = profile_add_track(&live_profile->profile, presence->track);
    presence->account->live = true;
}

static struct presence *presence_of(struct live_profile *live_profile, struct thread_track *track,
                                    int64_t now)
{
    if (track->user)
        return track->user;
    struct presence *presence = track->user = must_calloc(sizeof(*presence));
    presence->track = track;
    presence->weight_before = live_profile->weight;
    /* A thread that was there from the start has a past. */
    for (size_t i = 0; i < MARKS; i++)
        presence->marks[i] =
            (struct mark){.time = live_profile->ticks ? live_profile->previous.time : now,
                          .cpu_time = live_profile->ticks ? 0 : -1,
                          .weight = live_profile->weight};
    open_account(live_profile, presence);
    DL_APPEND(live_profile->presences, presence);
    return presence;
}

static void settle(struct live_profile *live_profile, struct presence *presence)
{
    int64_t time = live_profile->weight - presence->weight_before;
    presence->weight_before = live_profile->weight;
    if (!time || !presence->sample.state)
        return;
    struct sample coarse = presence->sample;
    coarse.stack = stack_copy(&live_profile->coarsener, coarse.stack);
    profile_count(&live_profile->profile, presence->account, &coarse, time);
    presence->gil_time += coarse.holds_gil ? time : 0;
    live_profile->gil_time += coarse.holds_gil ? time : 0;
}

void live_profile_settle(struct live_profile *live_profile)
{
    for (struct presence *presence = live_profile->presences; presence; presence = presence->next)
        settle(live_profile, presence);
}

static size_t unchanged_depth(const struct stack *before, const struct stack *after)
{
    struct progress_state state = {.baseline = {.has_stack = true, .stack = before}};
    return progress_after(&state, &(struct observation){.has_stack = true, .stack = after})
        .unchanged_depth;
}

static void note_move(struct presence *presence, size_t shared, int64_t now)
{
    while (presence->stay_count && presence->frame_ages[presence->stay_count - 1].depth > shared)
        presence->stay_count--;
    if (presence->stay_count == presence->stay_capacity) {
        presence->stay_capacity = presence->stay_capacity * 2 + 2;
        presence->frame_ages = must_have(
            realloc(presence->frame_ages, presence->stay_capacity * sizeof(struct frame_age)));
    }
    presence->frame_ages[presence->stay_count++] = (struct frame_age){shared + 1, now};
}

static void advance(struct live_profile *live_profile, const struct tick *tick)
{
    struct profile *profile = &live_profile->profile;
    uint64_t late = tick->late - live_profile->previous.late,
             lost = tick->lost - live_profile->previous.lost;
    int64_t gap = (int64_t)lost * live_profile->header.interval;
    int64_t seen = tick->time - live_profile->previous.time - gap;
    if (!live_profile->ticks)
        live_profile->first = tick->time;
    else if (seen > 0)
        live_profile->weight += seen;
    profile->end = live_profile->header.start + tick->time;
    profile->slots += late + !tick->last;
    profile->late += late;
    profile->lost += lost;
    if (gap <= LONGEST_TRUSTED_GAP)
        return;
    live_profile->first = tick->time;
    for (struct presence *presence = live_profile->presences; presence; presence = presence->next) {
        if (presence->track->last_ran == tick->time)
            note_move(presence, 0, tick->time);
    }
}

void live_profile_add(struct live_profile *live_profile, const struct tick *tick)
{
    advance(live_profile, tick);
    FOR_EACH (track, &tick->named)
        presence_of(live_profile, *track, tick->time)->account->name =
            stack_table_text(&live_profile->profile.stacks, (*track)->name);
    FOR_EACH (track, &tick->changed) {
        struct presence *presence = presence_of(live_profile, *track, tick->time);
        const struct stack *before = presence->sample.stack, *after = (*track)->sample.stack;
        settle(live_profile, presence);
        if (before != after || !presence->stay_count)
            note_move(presence, unchanged_depth(before, after), tick->time);
        presence->sample = (*track)->sample;
    }
    FOR_EACH (track, &tick->ended) {
        struct presence *presence = presence_of(live_profile, *track, tick->time);
        settle(live_profile, presence);
        presence->account->live = false;
        (*track)->user = NULL;
        dismiss(live_profile, presence);
    }
    live_profile->ticks += !tick->last;
    live_profile->previous =
        (struct tick){.time = tick->time, .late = tick->late, .lost = tick->lost};
}

void live_profile_reset(struct live_profile *live_profile)
{
    live_profile_settle(live_profile);
    stack_copier_clear(&live_profile->coarsener);
    profile_clear(&live_profile->profile);
    begin_profile(live_profile);
    for (struct presence *presence = live_profile->presences; presence; presence = presence->next)
        open_account(live_profile, presence);
}

static size_t size_of_table(const struct stack_table *table)
{
    return table->stacks.count + table->frames.count;
}

static size_t size_of_profile(const struct profile *profile)
{
    return size_of_table(&profile->stacks) + profile->rows.count + profile->threads.count;
}

static void thin_stacks(struct live_profile *live_profile, root_visitor *rescue, void *context)
{
    struct stack_table old = live_profile->stacks;
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &live_profile->stacks};
    live_profile->stacks = (struct stack_table){0};
    rescue(context, &copier);
    for (struct presence *presence = live_profile->presences; presence; presence = presence->next)
        presence->sample = sample_copy(&copier, &presence->sample);
    stack_copier_clear(&live_profile->coarsener);
    stack_table_clear(&old);
    live_profile->stack_limit =
        max_u64(live_profile->limit, 2 * size_of_table(&live_profile->stacks));
}

static void thin_profile(struct live_profile *live_profile)
{
    struct profile old CLEANUP(profile_clear) = live_profile->profile;
    live_profile->profile = (struct profile){0};
    profile_copy_pruned(&live_profile->profile, &old, live_profile->limit / 6);
    for (struct presence *presence = live_profile->presences; presence; presence = presence->next)
        presence->account = presence->account->copy;
    stack_copier_clear(&live_profile->coarsener);
    live_profile->profile_limit =
        max_u64(live_profile->limit, size_of_profile(&live_profile->profile) * 3 / 2);
}

void live_profile_compact(struct live_profile *live_profile, root_visitor *rescue, void *context)
{
    if (size_of_table(&live_profile->stacks) > live_profile->stack_limit)
        thin_stacks(live_profile, rescue, context);
    if (size_of_profile(&live_profile->profile) > live_profile->profile_limit)
        thin_profile(live_profile);
}

void live_profile_get_profile(struct live_profile *live_profile, struct profile *profile)
{
    live_profile_settle(live_profile);
    profile_copy_pruned(profile, &live_profile->profile, SIZE_MAX);
}
