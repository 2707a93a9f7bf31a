/* Counts the suspended tasks by their stacks. See sampled_tasks.h. */
#include "sampled_tasks.h"

#include <uthash.h>

/* Reading takes at most one part in this many of the elapsed time. Between two reads, the samples
 * stand. The second factor is for a program that has no tasks. */
#define COST_FACTOR 5
#define IDLE_COST_FACTOR 200
#define MAX_IDLE_DELAY SECOND
/* With this many tracks, a new stack takes over one that has no tasks. */
#define MAX_TRACKS 2000

/* What makes the tasks of one track alike. */
struct task_key {
    const struct stack *stack;
    const char *truncated;
    pid_t tid;
    enum task_kind kind;
};

struct task_tally {
    struct task_key key;
    size_t count;
    bool has_track;
    UT_hash_handle hh;
};

/* Finds a tally by the target's own code objects and positions, which saves converting frames. */
struct tally_shortcut {
    uint64_t hash;
    struct task_tally *tally;
    UT_hash_handle hh;
};

struct task_census {
    const struct inferior *inferior;
    const sampled_thread_list *threads;
    struct stack_table *stacks;
    struct arena *scratch;
    struct task_tally *tallies;
    struct tally_shortcut *shortcuts;
};

static uint64_t hash_task(const struct pytask *task)
{
    uint64_t hash = text_hash(task->thread_pointer + task->kind, task->stack.truncated);
    FOR_EACH (frame, &task->stack.frames)
        hash = text_hash(text_hash(hash + (uintptr_t)frame->code, NULL) + (uint64_t)frame->position,
                         NULL);
    return hash;
}

/* Stacks are interned, and few tracks share one. */
static unsigned hash_key(const struct task_key *key)
{
    return (unsigned)((uintptr_t)key->stack / sizeof(*key->stack));
}

static pid_t find_tid(const sampled_thread_list *threads, remote_addr thread_pointer)
{
    FOR_EACH (thread, threads) {
        if (thread_pointer && (*thread)->captured.lwp.thread_pointer == thread_pointer)
            return (*thread)->track.tid;
    }
    return 0;
}

static struct task_tally *find_tally(struct task_census *census, const struct pytask *task)
{
    struct thread thread = capture_task_stack(census->inferior, task, census->scratch);
    struct task_key key = {.truncated =
                               stack_table_intern_text(census->stacks, thread.python_truncated),
                           .tid = find_tid(census->threads, task->thread_pointer),
                           .kind = task->kind};
    for (size_t i = thread.frames.count; i-- > 0;)
        key.stack =
            stack_table_push(census->stacks, key.stack,
                             stack_table_intern_frame(census->stacks, &thread.frames.items[i]));
    struct task_tally *tally;
    HASH_FIND_BYHASHVALUE(hh, census->tallies, &key, sizeof(key), hash_key(&key), tally);
    if (!tally) {
        tally = arena_alloc(census->scratch, sizeof(*tally));
        tally->key = key;
        HASH_ADD_BYHASHVALUE(hh, census->tallies, key, sizeof(key), hash_key(&key), tally);
    }
    return tally;
}

static void count_task(struct task_census *census, const struct pytask *task)
{
    uint64_t hash = hash_task(task);
    struct tally_shortcut *shortcut;
    HASH_FIND(hh, census->shortcuts, &hash, sizeof(hash), shortcut);
    if (!shortcut) {
        shortcut = arena_alloc(census->scratch, sizeof(*shortcut));
        shortcut->hash = hash;
        shortcut->tally = find_tally(census, task);
        HASH_ADD(hh, census->shortcuts, hash, sizeof(hash), shortcut);
    }
    shortcut->tally->count++;
}

static struct thread_track *take_track(struct sampled_tasks *tasks, const struct program *program,
                                       const struct task_key *key, struct sampler_context *context)
{
    for (size_t i = 0; tasks->tracks.count >= MAX_TRACKS && i < tasks->tracks.count; i++) {
        struct thread_track *track = tasks->tracks.items[i];
        if (!track->sample.tasks && track->tid == key->tid && track->task_kind == key->kind)
            return track;
    }
    struct thread_track *track = arena_reserve(&tasks->arena, sizeof(*track));
    *track = (struct thread_track){.id = ++context->last_track_id,
                                   .program = program,
                                   .tid = key->tid,
                                   .task_kind = key->kind,
                                   .name = key->kind == TASK_GREENLET ? "greenlets" : "tasks"};
    *LIST_PUSH(&tasks->arena, &tasks->tracks) = track;
    *LIST_PUSH(&context->arena, &context->tick.named) = track;
    return track;
}

static void update_tracks(struct sampled_tasks *tasks, const struct program *program,
                          struct task_census *census, struct sampler_context *context)
{
    struct task_tally *tally;
    FOR_EACH (item, &tasks->tracks) {
        struct thread_track *track = *item;
        struct task_key key = {track->sample.stack, track->sample.python_truncated, track->tid,
                               track->task_kind};
        HASH_FIND_BYHASHVALUE(hh, census->tallies, &key, sizeof(key), hash_key(&key), tally);
        size_t count = tally ? tally->count : 0;
        if (tally)
            tally->has_track = true;
        if (count != track->sample.tasks)
            *LIST_PUSH(&context->arena, &context->tick.changed) = track;
        track->sample.tasks = count;
    }
    for (tally = census->tallies; tally; tally = tally->hh.next) {
        if (tally->has_track)
            continue;
        struct thread_track *track = take_track(tasks, program, &tally->key, context);
        track->sample = (struct sample){.stack = tally->key.stack,
                                        .python_truncated = tally->key.truncated,
                                        .state = 'S',
                                        .tasks = tally->count};
        *LIST_PUSH(&context->arena, &context->tick.changed) = track;
    }
}

/* The hub is the event loop itself, and a task with no loop is what a fork or an exit has left. */
static bool is_sampled(const struct pytask *task)
{
    return !task->is_running && !task->is_hub &&
           (task->thread_pointer || task->kind == TASK_GREENLET);
}

void sampled_tasks_update(struct sampled_tasks *tasks, const struct program *program,
                          const struct inferior *inferior, const sampled_thread_list *threads,
                          struct sampler_context *context, struct arena *scratch)
{
    int64_t start = clock_now();
    thread_capture_list captures = {0};
    FOR_EACH (thread, threads)
        tasks->is_current &= !(*thread)->due;
    if (tasks->is_current || start < tasks->read_due || !threads->count)
        return;
    *LIST_PUSH(scratch, &captures) = &threads->items[0]->captured;
    struct pytasks read;
    error_free(capture_read_tasks(inferior, &captures, TASKS_FOR_SAMPLE,
                                  &(struct capture_options){0}, &read, scratch));
    if (read.problem || read.is_limited)
        sampler_context_warn(context,
                             arena_printf(scratch, "process %d: %s", inferior->pid,
                                          read.problem ?: "it has more tasks than are sampled"));
    struct task_census census = {
        .inferior = inferior, .threads = threads, .stacks = context->stacks, .scratch = scratch};
    FOR_EACH (task, &read.list) {
        if (is_sampled(task))
            count_task(&census, task);
    }
    update_tracks(tasks, program, &census, context);
    HASH_CLEAR(hh, census.shortcuts);
    HASH_CLEAR(hh, census.tallies);

    /* The threads keep their samples meanwhile, so the read is no gap in the profile. The first one
     * searches the whole heap for greenlets. */
    int64_t cost = clock_now() - start;
    context->setup_time += cost;
    tasks->is_current = true;
    if (!tasks->read_due)
        tasks->read_due = start;
    else if (read.list.count)
        tasks->read_due = start + cost * COST_FACTOR;
    else
        tasks->read_due = start + min_i64(cost * IDLE_COST_FACTOR, MAX_IDLE_DELAY);
}

void sampled_tasks_copy_stacks(struct sampled_tasks *tasks, struct stack_copier *copier)
{
    FOR_EACH (track, &tasks->tracks)
        (*track)->sample = sample_copy(copier, &(*track)->sample);
}
