/* Adds the ticks of recordings up into a profile. A sample is counted only when it ends, so the
 * cost of a tick depends on how many threads changed, not on how many there are. */
#include <string.h>

#include "accounting.h"

/* The time of tasks stops counting here, at 146 years, so that no sum overflows. */
#define MAX_TASK_TIME (INT64_MAX / 2)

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
    profile->position = 0;
    if (profile->options.keep_timeline && !profile->timeline)
        profile->timeline = timeline_new(header->interval);
    if (!profile->recording_count++)
        profile->utc_offset = header->utc_offset;
    if (!profile->interval || header->interval < profile->interval)
        profile->interval = header->interval;
}

struct profile_row *profile_find_row(struct profile *profile, const struct profile_row *prototype)
{
    uint64_t hash = hash_bytes(&prototype->flags, sizeof(prototype->flags));
    hash = hash_mix(hash_mix(hash, (uintptr_t)prototype->thread), (uintptr_t)prototype->stack);
    FOR_EACH_MATCH (struct profile_row, row, &profile->row_index, hash) {
        if (row->thread == prototype->thread && row->stack == prototype->stack &&
            memcmp(&row->flags, &prototype->flags, sizeof(row->flags)) == 0)
            return row;
    }
    struct profile_row *row = arena_reserve(&profile->arena, sizeof(*row));
    *row = (struct profile_row){
        .thread = prototype->thread, .stack = prototype->stack, .flags = prototype->flags};
    *LIST_PUSH(&profile->arena, &profile->all_rows) = row;
    hash_index_add(&profile->row_index, hash, row);
    return row;
}

static struct row_flags flags_of(const struct sample *sample, bool for_people)
{
    struct row_flags flags = {.native_truncated = sample->native_truncated,
                              .python_truncated = sample->python_truncated,
                              .read_running = sample->read_running};
    if (for_people) {
        flags.state = sample->state;
        flags.holds_gil = sample->holds_gil;
        flags.awaits_gil = sample->awaits_gil;
        flags.in_gc = sample->in_gc;
        flags.wait_class = (uint8_t)sample->wait_class;
    }
    return flags;
}

static bool counts_in_mode(const struct profile *profile, const struct sample *sample,
                           enum profile_mode mode)
{
    bool runs = sample->state == 'R';
    if (mode == MODE_GIL)
        return sample->holds_gil && (runs || !profile->options.gil_needs_running);
    return mode == MODE_WALL || runs;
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
                             [MODE_CPU] = counts_in_mode(profile, sample, MODE_CPU) ? time : 0,
                             [MODE_GIL] = counts_in_mode(profile, sample, MODE_GIL) ? time : 0};
    struct profile_row *row = profile_find_row(
        profile, &(struct profile_row){.thread = thread,
                                       .stack = sample->stack,
                                       .flags = flags_of(sample, profile->options.for_people)});
    for (size_t mode = 0; mode < PROFILE_MODES; mode++) {
        thread->times[mode] += times[mode];
        row->times[mode] += times[mode];
    }
    struct row_span span = {row, thread->position_before, profile->position, time};
    if (thread->account.is_measured && sample->state == 'R')
        cpu_account_add_span(profile, thread, &span);
    else
        timeline_add(profile->timeline, &span, times[MODE_CPU]);
    return row;
}

/* Counts the thread's current sample from its last flush up to `now`. */
static void flush_sample(struct profile *profile, struct profile_thread *thread, int64_t now)
{
    int64_t weight = profile->weight - thread->weight_before, since = thread->since;
    thread->weight_before = profile->weight;
    thread->since = now;
    if (thread->live && thread->sample.state == 'R')
        thread->account.runnable += profile->elapsed - thread->elapsed_before;
    thread->elapsed_before = profile->elapsed;
    struct profile_row *row =
        thread->live && weight ? profile_count(profile, thread, &thread->sample, weight) : NULL;
    thread->position_before = profile->position;
    weight *= row && thread->task_kind ? (int64_t)thread->sample.tasks : 1;
    if (row && weight && profile->options.keep_spans &&
        counts_in_mode(profile, &thread->sample, profile->options.mode))
        *LIST_PUSH(&profile->arena, &thread->spans) =
            (struct profile_span){.row = row, .start = since, .end = now, .weight = weight};
}

static void flush_all_samples(struct profile *profile, int64_t now)
{
    size_t kept = 0;
    FOR_EACH (thread, &profile->recent_threads) {
        flush_sample(profile, *thread, now);
        if ((*thread)->live)
            profile->recent_threads.items[kept++] = *thread;
    }
    profile->recent_threads.count = kept;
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
    int64_t weight_before = profile->weight;
    profile->elapsed += (int64_t)(tick->slot - previous->slot) * interval;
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
    struct row_span stretch = {.start = profile->position,
                               .end = profile->position + profile->weight - weight_before,
                               .time = profile->weight - weight_before};
    timeline_advance(profile->timeline, &stretch);
    profile->position = stretch.end;
    /* Nothing is known about the lost time, so the spans are split around it. */
    if (lost && (profile->options.keep_spans || profile->timeline)) {
        int64_t gap_start =
            clamp(((int64_t)tick->slot - lost) * interval, previous->time, tick->time);
        flush_all_samples(profile, wall_time(profile, gap_start));
        profile->position += (slots - counted) * interval;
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
        .ppid = prototype->ppid,
        .first_weight = profile->weight,
        .task_kind = prototype->task_kind,
        .program = prototype->program,
        .role = prototype->role,
        .quota_percent = prototype->quota_percent,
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
        .command = profile->options.whole_commands ? text_join(&scratch, &process->cmdline)
                                                   : process_command(process, &scratch),
        .name = track->name,
        .recording = profile->recording_count - 1,
        .pid = process->pid,
        .tid = track->tid,
        .ppid = process->ppid,
        .task_kind = track->task_kind,
        .program = track->program->id,
        .role = track->program->role,
        .quota_percent = track->program->quota_percent,
    };
    return profile_add_thread(profile, &prototype);
}

static struct profile_thread *thread_for_track(struct profile *profile, struct thread_track *track)
{
    if (!track->user)
        track->user = profile_add_track(profile, track);
    return track->user;
}

void profile_add_facts(struct profile *profile, const struct tick *tick)
{
    FOR_EACH (file, &tick->sources)
        *LIST_PUSH(&profile->arena, &profile->sources) = *file;
    FOR_EACH (item, &tick->programs) {
        const struct program *program = *item;
        if (!program->role.has_rank && !program->role.worker && !program->quota_percent)
            continue;
        FOR_EACH (thread, &profile->threads) {
            if ((*thread)->program == program->id &&
                (*thread)->recording == profile->recording_count - 1) {
                (*thread)->role = program->role;
                (*thread)->quota_percent = program->quota_percent;
            }
        }
    }
}

static void end_thread(struct profile *profile, struct profile_thread *thread, int64_t now)
{
    flush_sample(profile, thread, now);
    cpu_account_close(profile, thread);
    thread->live = false;
}

void profile_add(struct profile *profile, const struct tick *tick)
{
    advance_clock(profile, tick);
    int64_t now = wall_time(profile, tick->time);
    FOR_EACH (track, &tick->named)
        thread_for_track(profile, *track)->name =
            stack_table_intern_text(&profile->stacks, (*track)->name);
    profile_add_facts(profile, tick);
    FOR_EACH (track, &tick->ended)
        thread_for_track(profile, *track)->account.is_ending = true;
    for (size_t i = 0; profile->options.for_people && i < tick->measured.count; i++) {
        struct profile_thread *thread = thread_for_track(profile, tick->measured.items[i]);
        flush_sample(profile, thread, now);
        cpu_account_settle(profile, thread, tick->measured.items[i]->usage);
    }
    FOR_EACH (track, &tick->changed) {
        struct profile_thread *thread = thread_for_track(profile, *track);
        flush_sample(profile, thread, now);
        thread->sample = (*track)->sample;
        if (!thread->live)
            *LIST_PUSH(&profile->arena, &profile->recent_threads) = thread;
        thread->live = true;
    }
    FOR_EACH (track, &tick->ended)
        end_thread(profile, thread_for_track(profile, *track), now);
    if (!tick->last)
        return;
    profile->ends_with_exit = true;
    FOR_EACH (thread, &profile->recent_threads) {
        profile->ends_with_exit &= !(*thread)->live;
        end_thread(profile, *thread, now);
    }
    profile->recent_threads.count = 0;
}

void profile_clear(struct profile *profile)
{
    hash_index_clear(&profile->row_index);
    timeline_free(profile->timeline);
    stack_table_clear(&profile->stacks);
    arena_clear(&profile->arena);
    *profile = (struct profile){0};
}

uint64_t profile_samples(const struct profile *profile, int64_t time)
{
    return (uint64_t)((time + profile->interval - 1) / profile->interval);
}
