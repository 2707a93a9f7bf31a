/* Copies a profile, and merges its rarest stacks, rows and threads to bound the copy's size. */
#include <stdlib.h>

#include "accounting.h"

/* A thread takes the memory of several stacks, so the limit on threads is lower by this factor. */
#define STACKS_PER_THREAD 8

struct indexed_time {
    int64_t time;
    size_t index;
};

static int compare_longest_first(const void *left, const void *right)
{
    const struct indexed_time *a = left, *b = right;
    return compare_u64((uint64_t)b->time, (uint64_t)a->time) ?: compare_u64(a->index, b->index);
}

const bool *choose_largest(const int64_t *times, size_t count, size_t limit, struct arena *arena)
{
    struct indexed_time *sorted = arena_reserve(arena, count * sizeof(*sorted));
    for (size_t i = 0; i < count; i++)
        sorted[i] = (struct indexed_time){times[i], i};
    if (count > limit)
        qsort(sorted, count, sizeof(*sorted), compare_longest_first);
    bool *chosen = arena_alloc(arena, count);
    for (size_t i = 0; i < min_u64(count, limit); i++)
        chosen[sorted[i].index] = true;
    return chosen;
}

/* Returns a flag for each stack ID, set for the stacks to keep. A caller has at least its callee's
 * time and a lower ID, so the callers of a kept stack are kept too. */
static const bool *choose_stacks(const struct profile *profile, size_t limit, struct arena *arena)
{
    size_t count = profile->stacks.stacks.count + 1;
    int64_t *times = arena_alloc(arena, count * sizeof(*times));
    FOR_EACH (row, &profile->all_rows)
        times[(*row)->stack ? (*row)->stack->id : 0] += (*row)->times[MODE_WALL];
    for (size_t id = count - 1; id > 0; id--) {
        const struct stack *caller = profile->stacks.stacks.items[id - 1]->caller;
        times[caller ? caller->id : 0] += times[id];
    }
    return choose_largest(times, count, limit, arena);
}

static const bool *choose_rows(const struct profile *profile, size_t limit, struct arena *arena)
{
    int64_t *times = arena_reserve(arena, profile->all_rows.count * sizeof(*times));
    for (size_t i = 0; i < profile->all_rows.count; i++)
        times[i] = profile->all_rows.items[i]->times[MODE_WALL];
    return choose_largest(times, profile->all_rows.count, limit, arena);
}

static void add_times(int64_t *to, const int64_t *from)
{
    for (size_t mode = 0; mode < PROFILE_MODES; mode++)
        to[mode] += from[mode];
}

/* `others` has one thread for all pruned threads, and one for all pruned tasks. */
static struct profile_thread *get_others_thread(struct profile *to,
                                                const struct profile_thread *pruned,
                                                struct profile_thread **others)
{
    bool is_task = pruned->task_kind;
    if (!others[is_task]) {
        struct profile_thread prototype = *pruned;
        prototype.tid = 0;
        prototype.role = (struct job_role){0};
        prototype.name = is_task ? "[other tasks]" : "[other threads]";
        others[is_task] = profile_add_thread(to, &prototype);
    }
    return others[is_task];
}

/* Copies every live thread, and at most `limit` ended ones. The rest are merged into `others`. */
static void copy_threads(struct profile *to, struct profile *from, size_t limit,
                         struct profile_thread **others, struct arena *arena)
{
    size_t count = from->threads.count;
    int64_t *times = arena_reserve(arena, count * sizeof(*times));
    for (size_t i = 0; i < count; i++)
        times[i] = from->threads.items[i]->live ? 0 : from->threads.items[i]->times[MODE_WALL];
    const bool *kept = choose_largest(times, count, limit, arena);
    for (size_t i = 0; i < count; i++) {
        struct profile_thread *thread = from->threads.items[i];
        if (thread->tid && (thread->live || kept[i]))
            thread->copy = profile_add_thread(to, thread);
        else
            thread->copy = get_others_thread(to, thread, others);
        thread->copy->live = thread->live;
        add_times(thread->copy->times, thread->times);
        thread->copy->queued += thread->queued;
        if (thread->live) {
            thread->copy->account = thread->account;
            thread->copy->account.spans = (typeof(thread->account.spans)){0};
        }
    }
}

void profile_copy_pruned(struct profile *to, struct profile *from, size_t limit)
{
    SCOPED_ARENA(scratch);
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &to->stacks};
    to->options = from->options;
    profile_begin(to, &from->header, from->from, from->to);
    to->start = from->start;
    to->end = from->end;
    to->interval = from->interval;
    to->task_time = from->task_time;
    to->weight = from->weight;
    to->elapsed = from->elapsed;
    to->sources = LIST_COPY(&to->arena, from->sources);
    to->slots = from->slots;
    to->late = from->late;
    to->lost = from->lost;

    struct profile_thread *others[2] = {NULL};
    copy_threads(to, from, limit / STACKS_PER_THREAD, others, &scratch);
    const bool *kept_stacks = choose_stacks(from, limit, &scratch);
    const bool *kept_rows = choose_rows(from, limit, &scratch);
    for (size_t i = 0; i < from->all_rows.count; i++) {
        const struct profile_row *row = from->all_rows.items[i];
        const struct stack *kept = row->stack;
        while (kept && !kept_stacks[kept->id])
            kept = kept->caller;
        struct profile_row prototype = *row;
        prototype.thread =
            kept_rows[i] ? row->thread->copy : get_others_thread(to, row->thread, others);
        prototype.stack = stack_copy(&copier, kept);
        if (kept != row->stack)
            prototype.stack = stack_table_note(&to->stacks, prototype.stack, "[rare calls]");
        struct profile_row *copy = profile_find_row(to, &prototype);
        add_times(copy->times, row->times);
        if (prototype.thread == row->thread->copy)
            continue;
        /* The row has moved to "[other threads]". Its time moves too, because a thread's time must
         * be the sum of its rows'. */
        for (size_t mode = 0; mode < PROFILE_MODES; mode++)
            row->thread->copy->times[mode] -= row->times[mode];
        add_times(prototype.thread->times, row->times);
    }
}
