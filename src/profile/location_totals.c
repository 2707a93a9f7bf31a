/* Adds a profile's time up by location in own code: that of suspended tasks, and that in which a
 * task or a callback kept its thread from the event loop. */
#include <stdlib.h>
#include <uthash.h>

#include "accounting.h"

struct location_entry {
    uint64_t hash;
    size_t index;
    UT_hash_handle hh;
};

struct location_adder {
    struct location_totals totals;
    struct location_entry *index;
    struct arena *arena;
};

static void add_row(struct location_adder *adder, const struct profile_row *row,
                    const struct thread *thread)
{
    struct location location = location_of(thread);
    if (!location.frame)
        return;
    /* Native calls would split one line into many rows. */
    if (location.call && location.call->kind != FRAME_PYTHON)
        location.call = NULL;
    location = (struct location){.frame = location.frame, .call = location.call};
    uint64_t hash = location_hash(&location, true);
    struct location_entry *entry;
    HASH_FIND(hh, adder->index, &hash, sizeof(hash), entry);
    if (!entry) {
        entry = arena_alloc(adder->arena, sizeof(*entry));
        *entry = (struct location_entry){.hash = hash, .index = adder->totals.items.count};
        HASH_ADD(hh, adder->index, hash, sizeof(hash), entry);
        struct frame *frames = arena_alloc(adder->arena, 2 * sizeof(*frames));
        frames[0] = *location.frame;
        if (location.call)
            frames[1] = *location.call;
        LIST_PUSH(adder->arena, &adder->totals.items)->location =
            (struct location){.frame = frames, .call = location.call ? &frames[1] : NULL};
    }
    struct location_total *total = &adder->totals.items.items[entry->index];
    total->time += row->times[MODE_WALL];
    total->asleep += row->flags.state == 'R' || row->flags.awaits_gil ? 0 : row->times[MODE_WALL];
}

static int compare_times(const void *left, const void *right)
{
    const struct location_total *a = left, *b = right;
    return compare_u64((uint64_t)b->time, (uint64_t)a->time)
               ?: compare_u64(location_hash(&a->location, true), location_hash(&b->location, true));
}

static struct location_totals finish(struct location_adder *adder)
{
    HASH_CLEAR(hh, adder->index);
    LIST_SORT(&adder->totals.items, compare_times);
    return adder->totals;
}

struct location_totals profile_task_totals(const struct profile *profile, struct arena *arena)
{
    SCOPED_ARENA(scratch);
    struct location_adder adder = {.arena = arena};
    FOR_EACH (row, &profile->rows) {
        if (!(*row)->thread->task_kind)
            continue;
        arena_reuse(&scratch);
        struct thread thread = profile_row_thread(*row, &scratch);
        adder.totals.whole += (*row)->times[MODE_WALL];
        add_row(&adder, *row, &thread);
    }
    return finish(&adder);
}

/* Returns a flag for each stack ID, set if the stack has the frame of an event loop. */
static const bool *find_loop_stacks(const struct stack_table *table, struct arena *arena)
{
    bool *loop_frames = arena_alloc(arena, table->frames.count + 1);
    bool *loop_stacks = arena_alloc(arena, table->stacks.count + 1);
    FOR_EACH (frame, &table->frames)
        loop_frames[stack_table_frame_id(*frame)] = frame_is_event_loop(*frame);
    FOR_EACH (item, &table->stacks) {
        const struct stack *stack = *item;
        loop_stacks[stack->id] = loop_frames[stack_table_frame_id(stack->frame)] ||
                                 (stack->caller && loop_stacks[stack->caller->id] &&
                                  frame_role(stack->frame) != FRAME_FORKS);
    }
    return loop_stacks;
}

struct location_totals profile_loop_totals(const struct profile *profile, struct arena *arena)
{
    SCOPED_ARENA(flags);
    SCOPED_ARENA(scratch);
    struct location_adder adder = {.arena = arena};
    const bool *in_loop = find_loop_stacks(&profile->stacks, &flags);
    /* Libraries run loops of their own, such as the one for gunicorn's control socket. */
    bool *runs_own_code = arena_alloc(&flags, profile->threads.count);
    FOR_EACH (row, &profile->all_rows)
        runs_own_code[(*row)->thread->index] |= (*row)->own_frame || !profile->has_own_code;
    FOR_EACH (row, &profile->all_rows) {
        if ((*row)->thread->task_kind || !(*row)->stack || !in_loop[(*row)->stack->id] ||
            !runs_own_code[(*row)->thread->index])
            continue;
        arena_reuse(&scratch);
        struct thread thread = profile_row_thread(*row, &scratch);
        adder.totals.whole += (*row)->times[MODE_WALL];
        adder.totals.idle += (*row)->is_idle ? (*row)->times[MODE_WALL] : 0;
        if (thread_holds_event_loop(&thread))
            add_row(&adder, *row, &thread);
    }
    return finish(&adder);
}
