/* Ticks, samples and tracks, and turning tracks back into a snapshot's threads. */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/model_ticks.h"

const struct module_load *program_find_load(const struct program *program, const char *module)
{
    FOR_EACH (load, &program->loads) {
        if (text_equal(load->module, module))
            return load;
    }
    return NULL;
}

struct job_role job_role_of(const struct process *process)
{
    return (struct job_role){.has_rank = process->has_rank || process->has_parent_rank,
                             .rank = process->has_rank ? process->rank : process->parent_rank,
                             .worker = process->worker};
}

void job_role_apply(const struct job_role *role, struct process *process)
{
    process->worker = role->worker;
    process->has_rank = role->has_rank && !role->worker;
    process->has_parent_rank = role->has_rank && role->worker;
    process->rank = process->has_rank ? role->rank : 0;
    process->parent_rank = process->has_parent_rank ? role->rank : 0;
}

void tick_clear(struct tick *tick)
{
    tick->programs.count = 0;
    tick->loads.count = 0;
    tick->named.count = 0;
    tick->changed.count = 0;
    tick->measured.count = 0;
    tick->ended.count = 0;
    tick->sources.count = 0;
}

bool sample_equal(const struct sample *a, const struct sample *b)
{
    return a->stack == b->stack && a->native_truncated == b->native_truncated &&
           a->python_truncated == b->python_truncated && a->state == b->state &&
           a->holds_gil == b->holds_gil && a->awaits_gil == b->awaits_gil && a->in_gc == b->in_gc &&
           a->approximate == b->approximate && a->read_running == b->read_running &&
           a->wait_class == b->wait_class && a->tasks == b->tasks;
}

int track_compare(const struct thread_track *a, const struct thread_track *b)
{
    return compare_u64(a->program->id, b->program->id) ?: compare_u64(a->id, b->id);
}

static int compare_tracks(const void *left, const void *right)
{
    return track_compare(*(struct thread_track *const *)left, *(struct thread_track *const *)right);
}

struct thread track_to_thread(const struct thread_track *track, struct arena *arena)
{
    const struct sample *sample = &track->sample;
    struct thread thread = {
        .tid = track->tid,
        .name = track->name,
        .state = sample->state,
        .read_method = sample->read_running ? READ_RUNNING : READ_STOPPED_OR_ASLEEP,
        .wait = track->wait,
        .holds_gil = sample->holds_gil,
        .awaits_gil = sample->awaits_gil,
        .in_gc = sample->in_gc,
        .approximate = sample->approximate,
        .native_truncated = sample->native_truncated,
        .python_truncated = sample->python_truncated,
    };
    for (const struct stack *stack = sample->stack; stack; stack = stack->caller) {
        struct frame *frame = LIST_PUSH(arena, &thread.frames);
        *frame = *stack->frame;
        /* Restore the address that was dropped so that processes could share the frame. */
        const struct module_load *load =
            frame->address ? NULL : program_find_load(track->program, frame->module);
        if (load)
            frame->address = frame->offset + load->bias;
    }
    origin_refine(&thread);
    return thread;
}

static void add_tasks(struct process *process, const struct thread_track *track,
                      struct arena *arena)
{
    struct thread task = track_to_thread(track, arena);
    task.loop_tid = task.tid;
    task.tid = 0;
    task.name = NULL;
    task.task_kind = track->task_kind;
    for (size_t i = 0; i < track->sample.tasks && process->tasks.count < MAX_SAMPLED_TASKS; i++) {
        task.task = (int)process->tasks.count + 1;
        *LIST_PUSH(arena, &process->tasks) = task;
    }
}

void snapshot_add_tracks(struct snapshot *snapshot, const track_list *tracks, int64_t time)
{
    struct arena *arena = &snapshot->arena;
    track_list sorted = {0};
    FOR_EACH (track, tracks) {
        if ((*track)->sample.state)
            *LIST_PUSH(arena, &sorted) = *track;
    }
    LIST_SORT(&sorted, compare_tracks);
    struct process *process = NULL;
    FOR_EACH (track, &sorted) {
        if (!process || track[0]->program != track[-1]->program) {
            process = LIST_PUSH(arena, &snapshot->processes);
            *process = (*track)->program->process;
            process->time = time;
            process->pause = -1;
        }
        if ((*track)->task_kind)
            add_tasks(process, *track, arena);
        else
            *LIST_PUSH(arena, &process->threads) = track_to_thread(*track, arena);
    }
}
