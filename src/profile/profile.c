/* Adds the ticks of recordings up into a profile. A sample is counted only when it ends, so the
 * cost of a tick depends on how many threads changed, not on how many there are. */
#include <string.h>
#include <uthash.h>

#include "lwpstack/profile.h"

/* The time of tasks stops counting here, at 146 years, so that no sum overflows. */
#define MAX_TASK_TIME (INT64_MAX / 2)

struct profile_row_key {
    const struct profile_thread *thread;
    const struct stack *stack;
    bool native_truncated, python_truncated, read_running;
};

struct indexed_row {
    struct profile_row_key key;
    struct profile_row row;
    UT_hash_handle hh;
};

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : min_i64(value, high);
}

void profile_begin(struct profile *profile, const struct recording_header *header, int64_t from,
                   int64_t to)
{
    profile->header = *header;
    profile->header.host = stack_table_intern_text(&profile->stacks, header->host);
    profile->from = from;
    profile->to = to;
    profile->previous = (struct tick){0};
    if (!profile->recording_count++)
        profile->utc_offset = header->utc_offset;
    if (!profile->interval || header->interval < profile->interval)
        profile->interval = header->interval;
}

struct profile_row *profile_find_row(struct profile *profile, const struct profile_row *prototype)
{
    struct profile_row_key key;
    memset(&key, 0, sizeof(key));
    key.thread = prototype->thread;
    key.stack = prototype->stack;
    key.native_truncated = prototype->native_truncated;
    key.python_truncated = prototype->python_truncated;
    key.read_running = prototype->read_running;
    struct indexed_row *kept;
    HASH_FIND(hh, profile->row_index, &key, sizeof(key), kept);
    if (!kept) {
        kept = arena_alloc(&profile->arena, sizeof(*kept));
        memcpy(&kept->key, &key, sizeof(key));
        kept->row = (struct profile_row){.thread = prototype->thread,
                                         .stack = key.stack,
                                         .native_truncated = key.native_truncated,
                                         .python_truncated = key.python_truncated,
                                         .read_running = key.read_running};
        *LIST_PUSH(&profile->arena, &profile->rows) = &kept->row;
        HASH_ADD(hh, profile->row_index, key, sizeof(key), kept);
    }
    return &kept->row;
}

struct profile_row *profile_count(struct profile *profile, struct profile_thread *thread,
                                  const struct sample *sample, int64_t time)
{
    if (thread->task_kind) {
        if (__builtin_mul_overflow(time, sample->tasks, &time) ||
            time > MAX_TASK_TIME - profile->task_time)
            return NULL;
        profile->task_time += time;
    }
    const int64_t times[] = {[MODE_WALL] = time,
                             [MODE_CPU] = sample->state == 'R' ? time : 0,
                             [MODE_GIL] = sample->holds_gil ? time : 0};
    for (size_t mode = 0; mode < COUNT_OF(times); mode++)
        thread->times[mode] += times[mode];
    if (!times[profile->options.mode])
        return NULL;
    struct profile_row *row = profile_find_row(
        profile, &(struct profile_row){.thread = thread,
                                       .stack = sample->stack,
                                       .native_truncated = sample->native_truncated,
                                       .python_truncated = sample->python_truncated,
                                       .read_running = sample->read_running});
    row->time += time;
    row->asleep += sample->state == 'R' || sample->awaits_gil ? 0 : time;
    for (size_t mode = 0; mode < COUNT_OF(times); mode++)
        row->times[mode] += times[mode];
    return row;
}

/* Counts the thread's current sample from its last flush up to `now`. */
static void flush_sample(struct profile *profile, struct profile_thread *thread, int64_t now)
{
    int64_t weight = profile->weight - thread->weight_before, since = thread->since;
    thread->weight_before = profile->weight;
    thread->since = now;
    if (!thread->live)
        return;
    struct profile_row *row = profile_count(profile, thread, &thread->sample, weight);
    weight *= row && thread->task_kind ? (int64_t)thread->sample.tasks : 1;
    if (row && profile->options.keep_spans)
        *LIST_PUSH(&profile->arena, &thread->spans) =
            (struct profile_span){.row = row, .start = since, .end = now, .weight = weight};
}

static void flush_all_samples(struct profile *profile, int64_t now)
{
    FOR_EACH (thread, &profile->threads)
        flush_sample(profile, *thread, now);
}

/* Clamps a time in the recording to the range that counts, and converts it to time since the
 * epoch. */
static int64_t wall_time(const struct profile *profile, int64_t time)
{
    return profile->header.start + clamp(time, profile->from, profile->to);
}

/* Adds the slots since the previous tick to the profile's counts and to its `weight`. */
static void advance_clock(struct profile *profile, const struct tick *tick)
{
    const struct tick *previous = &profile->previous;
    int64_t interval = profile->header.interval;
    /* A slot counts if its start is between `from` and `to`. */
    int64_t first = (profile->from + interval - 1) / interval;
    int64_t last = (profile->to - 1) / interval + 1;
    int64_t lost = (int64_t)(tick->lost - previous->lost);
    int64_t start = clamp((int64_t)previous->slot, first, last);
    int64_t counted = clamp((int64_t)tick->slot - lost, first, last) - start;
    int64_t slots = clamp((int64_t)tick->slot, first, last) - start;
    if (slots > 0) {
        int64_t began = wall_time(profile, previous->time), ended = wall_time(profile, tick->time);
        if (!profile->slots || began < profile->start)
            profile->start = began;
        if (ended > profile->end)
            profile->end = ended;
        profile->slots += (uint64_t)slots;
        profile->late += min_u64(tick->late - previous->late, (uint64_t)slots);
        profile->lost += (uint64_t)(slots - counted);
        profile->weight += counted * interval;
        /* With a long interval, a recording can end long before its last slot does. The rest of
         * that slot does not count. */
        int64_t unused = (int64_t)tick->slot * interval - tick->time;
        if (tick->last && counted && (int64_t)tick->slot <= last && unused > SECOND &&
            unused < interval)
            profile->weight -= unused;
    }
    /* Nothing is known about the lost time, so the spans are split around it. The span between the
     * two flushes has a weight of 0. */
    if (lost && profile->options.keep_spans) {
        int64_t gap_start =
            clamp(((int64_t)tick->slot - lost) * interval, previous->time, tick->time);
        flush_all_samples(profile, wall_time(profile, gap_start));
        flush_all_samples(profile, wall_time(profile, tick->time));
    }
    profile->previous = (struct tick){
        .slot = tick->slot, .time = tick->time, .late = tick->late, .lost = tick->lost};
}

struct profile_thread *profile_add_thread(struct profile *profile,
                                          const struct profile_thread *prototype)
{
    struct profile_thread *thread = arena_reserve(&profile->arena, sizeof(*thread));
    *thread = (struct profile_thread){
        .host = stack_table_intern_text(&profile->stacks, prototype->host),
        .command = stack_table_intern_text(&profile->stacks, prototype->command),
        .name = stack_table_intern_text(&profile->stacks, prototype->name),
        .recording = prototype->recording,
        .pid = prototype->pid,
        .tid = prototype->tid,
        .task_kind = prototype->task_kind,
    };
    *LIST_PUSH(&profile->arena, &profile->threads) = thread;
    return thread;
}

struct profile_thread *profile_add_track(struct profile *profile, const struct thread_track *track)
{
    SCOPED_ARENA(scratch);
    const struct process *process = &track->program->process;
    struct profile_thread prototype = {
        .host = profile->header.host,
        .command = process_command(process, &scratch),
        .name = track->name,
        .recording = profile->recording_count - 1,
        .pid = process->pid,
        .tid = track->tid,
        .task_kind = track->task_kind,
    };
    return profile_add_thread(profile, &prototype);
}

static struct profile_thread *thread_for_track(struct profile *profile, struct thread_track *track)
{
    if (!track->user)
        track->user = profile_add_track(profile, track);
    return track->user;
}

void profile_add(struct profile *profile, const struct tick *tick)
{
    advance_clock(profile, tick);
    int64_t now = wall_time(profile, tick->time);
    FOR_EACH (track, &tick->named)
        thread_for_track(profile, *track)->name =
            stack_table_intern_text(&profile->stacks, (*track)->name);
    FOR_EACH (track, &tick->changed) {
        struct profile_thread *thread = thread_for_track(profile, *track);
        flush_sample(profile, thread, now);
        thread->sample = (*track)->sample;
        thread->live = true;
    }
    FOR_EACH (track, &tick->ended) {
        flush_sample(profile, thread_for_track(profile, *track), now);
        thread_for_track(profile, *track)->live = false;
    }
    if (tick->last) {
        flush_all_samples(profile, now);
        FOR_EACH (thread, &profile->threads)
            (*thread)->live = false;
    }
}

static bool is_selected(const struct profile *profile, const struct profile_thread *thread)
{
    return thread->times[MODE_WALL] &&
           thread_filter_matches(&profile->options.filter, thread->pid, thread->tid, thread->name);
}

void profile_finish(struct profile *profile)
{
    size_t kept = 0;
    FOR_EACH (item, &profile->threads) {
        struct profile_thread *thread = *item;
        if (!is_selected(profile, thread))
            continue;
        profile->threads.items[kept++] = thread;
        const struct profile_thread *first = profile->threads.items[0];
        profile->many_processes |= thread->pid != first->pid || thread->host != first->host;
    }
    profile->threads.count = kept;
    kept = 0;
    FOR_EACH (item, &profile->rows) {
        struct profile_row *row = *item;
        if (!row->time || !is_selected(profile, row->thread))
            continue;
        row->index = kept;
        profile->rows.items[kept++] = row;
        profile->total += row->time;
    }
    profile->rows.count = kept;
}

void profile_choose_mode(struct profile *profile, enum profile_mode mode)
{
    profile->options.mode = mode;
    profile->rows.count = 0;
    profile->total = 0;
    for (struct indexed_row *kept = profile->row_index; kept; kept = kept->hh.next) {
        kept->row.time = kept->row.times[mode];
        *LIST_PUSH(&profile->arena, &profile->rows) = &kept->row;
    }
    profile_finish(profile);
}

void profile_clear(struct profile *profile)
{
    HASH_CLEAR(hh, profile->row_index);
    stack_table_clear(&profile->stacks);
    arena_clear(&profile->arena);
    *profile = (struct profile){0};
}

uint64_t profile_samples(const struct profile *profile, int64_t time)
{
    return (uint64_t)((time + profile->interval - 1) / profile->interval);
}

const char *profile_thread_label(const struct profile *profile, const struct profile_thread *thread,
                                 struct arena *arena)
{
    if (!thread->tid)
        return thread->name;
    const char *label = arena_printf(arena, "%d \"%s\"", thread->tid, thread->name);
    if (profile->many_processes)
        label = arena_printf(arena, "%s of process %d", label, thread->pid);
    if (thread->host != profile->threads.items[0]->host)
        label = arena_printf(arena, "%s on %s", label, thread->host);
    return label;
}
