/* Ticks are weighed by the time between them, as the interval can change. */
#include "live_profile.h"

#include <stdlib.h>
#include <utlist.h>

/* After a longer gap, a thread that has run may have been anywhere. */
#define LONGEST_TRUSTED_GAP SECOND

struct ledger *ledger_new(size_t limit)
{
    struct ledger *ledger = must_calloc(sizeof(*ledger));
    ledger->limit = ledger->stack_limit = ledger->profile_limit = limit;
    ledger->coarsener = (struct stack_mover){.to = &ledger->profile.stacks, .coarse = true};
    return ledger;
}

static void dismiss(struct ledger *ledger, struct presence *presence)
{
    DL_DELETE(ledger->presences, presence);
    free(presence->stays);
    free(presence);
}

void ledger_free(struct ledger *ledger)
{
    for (struct presence *presence = ledger->presences, *next; presence; presence = next) {
        next = presence->next;
        free(presence->stays);
        free(presence);
    }
    stack_mover_clear(&ledger->coarsener);
    profile_clear(&ledger->profile);
    stack_table_clear(&ledger->stacks);
    free(ledger);
}

struct stack_table *ledger_stacks(struct ledger *ledger)
{
    return &ledger->stacks;
}

static void begin_profile(struct ledger *ledger)
{
    struct profile *profile = &ledger->profile;
    profile_begin(profile, &ledger->timeline, 0, INT64_MAX);
    profile->start = profile->end = ledger->timeline.start + ledger->previous.time;
}

void ledger_set_timeline(struct ledger *ledger, const struct timeline *timeline)
{
    ledger->timeline = *timeline;
    if (!ledger->profile.timelines)
        begin_profile(ledger);
    if (timeline->interval < ledger->profile.interval)
        ledger->profile.interval = timeline->interval;
}

static void open_account(struct ledger *ledger, struct presence *presence)
{
    presence->account = profile_add_track(&ledger->profile, presence->track);
    presence->account->live = true;
}

static struct presence *presence_of(struct ledger *ledger, struct track *track, int64_t now)
{
    if (track->user)
        return track->user;
    struct presence *presence = track->user = must_calloc(sizeof(*presence));
    presence->track = track;
    presence->weight_before = ledger->weight;
    /* A thread that was there from the start has a past. */
    for (size_t i = 0; i < MARKS; i++)
        presence->marks[i] = (struct mark){.time = ledger->ticks ? ledger->previous.time : now,
                                           .cpu_time = ledger->ticks ? 0 : -1,
                                           .weight = ledger->weight};
    open_account(ledger, presence);
    DL_APPEND(ledger->presences, presence);
    return presence;
}

static void settle(struct ledger *ledger, struct presence *presence)
{
    int64_t time = ledger->weight - presence->weight_before;
    presence->weight_before = ledger->weight;
    if (!time || !presence->sample.state)
        return;
    struct sample coarse = presence->sample;
    coarse.stack = stack_move(&ledger->coarsener, coarse.stack);
    profile_count(&ledger->profile, presence->account, &coarse, time);
    presence->gil_time += coarse.holds_gil ? time : 0;
    ledger->gil_time += coarse.holds_gil ? time : 0;
}

void ledger_settle(struct ledger *ledger)
{
    for (struct presence *presence = ledger->presences; presence; presence = presence->next)
        settle(ledger, presence);
}

static void note_move(struct presence *presence, size_t shared, int64_t now)
{
    while (presence->stay_count && presence->stays[presence->stay_count - 1].depth > shared)
        presence->stay_count--;
    if (presence->stay_count == presence->stay_capacity) {
        presence->stay_capacity = presence->stay_capacity * 2 + 2;
        presence->stays =
            must_have(realloc(presence->stays, presence->stay_capacity * sizeof(struct stay)));
    }
    presence->stays[presence->stay_count++] = (struct stay){shared + 1, now};
}

static void advance(struct ledger *ledger, const struct tick *tick)
{
    struct profile *profile = &ledger->profile;
    uint64_t late = tick->late - ledger->previous.late, lost = tick->lost - ledger->previous.lost;
    int64_t gap = (int64_t)lost * ledger->timeline.interval;
    int64_t seen = tick->time - ledger->previous.time - gap;
    if (!ledger->ticks)
        ledger->first = tick->time;
    else if (seen > 0)
        ledger->weight += seen;
    profile->end = ledger->timeline.start + tick->time;
    profile->slots += late + !tick->last;
    profile->late += late;
    profile->lost += lost;
    if (gap <= LONGEST_TRUSTED_GAP)
        return;
    ledger->first = tick->time;
    for (struct presence *presence = ledger->presences; presence; presence = presence->next) {
        if (presence->track->read_at == tick->time)
            note_move(presence, 0, tick->time);
    }
}

void ledger_add(struct ledger *ledger, const struct tick *tick)
{
    advance(ledger, tick);
    FOR_EACH (track, &tick->named)
        presence_of(ledger, *track, tick->time)->account->name =
            stack_table_text(&ledger->profile.stacks, (*track)->name);
    FOR_EACH (track, &tick->changed) {
        struct presence *presence = presence_of(ledger, *track, tick->time);
        const struct stack *before = presence->sample.stack, *after = (*track)->sample.stack;
        settle(ledger, presence);
        if (before != after || !presence->stay_count)
            note_move(presence, stay_shared_depth(before, after), tick->time);
        presence->sample = (*track)->sample;
    }
    FOR_EACH (track, &tick->ended) {
        struct presence *presence = presence_of(ledger, *track, tick->time);
        settle(ledger, presence);
        presence->account->live = false;
        (*track)->user = NULL;
        dismiss(ledger, presence);
    }
    ledger->ticks += !tick->last;
    ledger->previous = (struct tick){.time = tick->time, .late = tick->late, .lost = tick->lost};
}

void ledger_reset(struct ledger *ledger)
{
    ledger_settle(ledger);
    stack_mover_clear(&ledger->coarsener);
    profile_clear(&ledger->profile);
    begin_profile(ledger);
    for (struct presence *presence = ledger->presences; presence; presence = presence->next)
        open_account(ledger, presence);
}

static size_t size_of_table(const struct stack_table *table)
{
    return table->stacks.count + table->frames.count;
}

static size_t size_of_profile(const struct profile *profile)
{
    return size_of_table(&profile->stacks) + profile->rows.count + profile->threads.count;
}

static void thin_stacks(struct ledger *ledger, stack_rescuer *rescue, void *context)
{
    struct stack_table old = ledger->stacks;
    struct stack_mover mover CLEANUP(stack_mover_clear) = {.to = &ledger->stacks};
    ledger->stacks = (struct stack_table){0};
    rescue(context, &mover);
    for (struct presence *presence = ledger->presences; presence; presence = presence->next)
        presence->sample = sample_move(&mover, &presence->sample);
    stack_mover_clear(&ledger->coarsener);
    stack_table_clear(&old);
    ledger->stack_limit = max_u64(ledger->limit, 2 * size_of_table(&ledger->stacks));
}

static void thin_profile(struct ledger *ledger)
{
    struct profile old CLEANUP(profile_clear) = ledger->profile;
    ledger->profile = (struct profile){0};
    profile_copy(&ledger->profile, &old, ledger->limit / 6);
    for (struct presence *presence = ledger->presences; presence; presence = presence->next)
        presence->account = presence->account->copy;
    stack_mover_clear(&ledger->coarsener);
    ledger->profile_limit = max_u64(ledger->limit, size_of_profile(&ledger->profile) * 3 / 2);
}

void ledger_thin(struct ledger *ledger, stack_rescuer *rescue, void *context)
{
    if (size_of_table(&ledger->stacks) > ledger->stack_limit)
        thin_stacks(ledger, rescue, context);
    if (size_of_profile(&ledger->profile) > ledger->profile_limit)
        thin_profile(ledger);
}

void ledger_take_profile(struct ledger *ledger, struct profile *profile)
{
    ledger_settle(ledger);
    profile_copy(profile, &ledger->profile, SIZE_MAX);
}
