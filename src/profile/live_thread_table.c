/* Copies a live profile's threads into a self-contained thread table, with their recent use of the
 * CPU and the GIL. */
#include <stdlib.h>

#include "live_profile.h"

#define HELD_UP_TIME (2 * SECOND)

static double share(int64_t part, int64_t whole, double fallback)
{
    return whole > 0 ? (double)part / (double)whole : fallback;
}

static double cpu_share(const struct live_counters *then, const struct live_counters *now)
{
    if (then->cpu_time < 0 || now->cpu_time < then->cpu_time)
        return -1;
    return share(now->cpu_time - then->cpu_time, now->time - then->time, -1);
}

static double gil_share(const struct live_counters *then, const struct live_counters *now,
                        double fallback)
{
    return share(now->gil_time - then->gil_time, now->weight - then->weight, fallback);
}

static struct thread_stats make_thread_stats(struct live_profile *live, struct live_thread *thread,
                                             int64_t time, struct stack_copier *copier)
{
    const struct thread_track *track = thread->track;
    struct live_counters now = {
        .time = time,
        .cpu_time = track->cpu_time,
        .weight = live->weight,
        .gil_time = thread->gil_time,
    };
    struct live_counters *oldest = &thread->history[live->tables_taken % HISTORY_LENGTH];
    double cpu = cpu_share(oldest, &now);
    struct thread_stats stats = {
        .track = *track,
        .python_returned = thread->python_returned,
        .cpu = cpu > 1 ? 1 : cpu,
        .gil = gil_share(oldest, &now, thread->sample.holds_gil),
    };
    /* Replace the oldest entry, and any entry from before the thread's CPU time was known. */
    for (size_t i = 0; i < HISTORY_LENGTH; i++) {
        if (&thread->history[i] == oldest || thread->history[i].cpu_time < 0)
            thread->history[i] = now;
    }
    stats.track.user = NULL;
    stats.track.wait = wait_copy(track->wait, &copier->to->texts, &copier->to->arena);
    stats.track.name = stack_table_intern_text(copier->to, track->name);
    stats.track.sample = sample_copy(copier, &thread->sample);
    for (size_t i = 0; i < thread->age_count; i++)
        *LIST_PUSH(&copier->to->arena, &stats.frame_ages) = thread->frame_ages[i];
    return stats;
}

static const struct program *copy_program(const struct program *program, struct stack_table *stacks)
{
    struct program *copy = arena_alloc(&stacks->arena, sizeof(*copy));
    const struct process *process = &program->process;
    copy->id = program->id;
    copy->role = program->role;
    copy->process = (struct process){
        .host = stack_table_intern_text(stacks, process->host),
        .pid = process->pid,
        .ppid = process->ppid,
        .inner_pid = process->inner_pid,
        .rank = process->rank,
        .has_rank = process->has_rank,
        .python_version = stack_table_intern_text(stacks, process->python_version),
        .python_unread = process->python_unread,
    };
    FOR_EACH (argument, &process->cmdline)
        *LIST_PUSH(&stacks->arena, &copy->process.cmdline) =
            stack_table_intern_text(stacks, *argument);
    FOR_EACH (warning, &process->warnings)
        *LIST_PUSH(&stacks->arena, &copy->process.warnings) =
            stack_table_intern_text(stacks, *warning);
    FOR_EACH (load, &program->loads)
        *LIST_PUSH(&stacks->arena, &copy->loads) =
            (struct module_load){copy, stack_table_intern_text(stacks, load->module), load->bias};
    return copy;
}

static int compare_thread_stats(const void *left, const void *right)
{
    return track_compare(&((const struct thread_stats *)left)->track,
                         &((const struct thread_stats *)right)->track);
}

static void copy_threads(struct live_profile *live, int64_t now, struct thread_table *table)
{
    struct arena *arena = &table->stacks.arena;
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &table->stacks};
    for (struct live_thread *thread = live->threads; thread; thread = thread->next) {
        table->tasks += thread->sample.tasks;
        if (thread->sample.state && !thread->track->task_kind)
            *LIST_PUSH(arena, &table->threads) = make_thread_stats(live, thread, now, &copier);
    }
    LIST_SORT(&table->threads, compare_thread_stats);
    const struct program *program = NULL;
    FOR_EACH (thread, &table->threads) {
        if (!program || program->id != thread->track.program->id) {
            program = copy_program(thread->track.program, &table->stacks);
            *LIST_PUSH(arena, &table->programs) = program;
        }
        thread->track.program = program;
    }
}

void live_profile_get_threads(struct live_profile *live, int64_t now,
                              const struct resource_usage *usage, struct thread_table *table)
{
    live_profile_flush(live);
    copy_threads(live, now, table);
    struct job_counters current = {
        .counters = {.time = now,
                     .cpu_time = usage->cpu_time,
                     .weight = live->weight,
                     .gil_time = live->gil_time},
        .paused = usage->paused,
        .ticks = live->ticks,
        .last_tick = live->previous.time,
    };
    for (size_t i = 0; !live->tables_taken && i < HISTORY_LENGTH; i++)
        live->history[i] = current;
    struct job_counters *oldest = &live->history[live->tables_taken % HISTORY_LENGTH];
    live->tables_taken++;
    int gil_holders = 0;
    FOR_EACH (thread, &table->threads)
        gil_holders += thread->track.sample.holds_gil;
    table->header = live->header;
    table->header.host = stack_table_intern_text(&table->stacks, live->header.host);
    table->first = live->first;
    table->time = live->previous.time;
    table->now = now;
    table->resident = usage->resident;
    table->cpu = cpu_share(&oldest->counters, &current.counters);
    table->gil = gil_share(&oldest->counters, &current.counters, gil_holders);
    table->paused = share(current.paused - oldest->paused, now - oldest->counters.time, -1);
    table->rate = share((int64_t)(current.ticks - oldest->ticks) * SECOND,
                        current.last_tick - oldest->last_tick, -1);
    *oldest = current;
}

/* Whether the summary's first entry is worth a banner: it is a root blocker, and has lasted. */
static bool is_held_up(const struct snapshot *snapshot, const struct summary_entry *first)
{
    FOR_EACH (process, &snapshot->processes) {
        const struct restraints *restraints = &process->restraints;
        FOR_EACH (thread, &process->threads) {
            if (thread->entry || first->activity >= ACTIVITY_RUNNING)
                continue;
            const struct wait *wait = thread->wait;
            bool is_awaited_or_outside =
                wait && (first->behind || wait->role || wait->socket || wait->kind == WAIT_WRITE);
            if (thread->keeps_gil || restraints->quota_percent || restraints->memory_pressure ||
                (is_awaited_or_outside &&
                 (wait->age >= HELD_UP_TIME || thread->progress == PROGRESS_POLLING)))
                return true;
        }
        FOR_EACH (task, &process->tasks) {
            if (!task->entry && task->activity == ACTIVITY_BLOCKED && task->wait->socket &&
                task->wait->socket->silence >= HELD_UP_TIME)
                return true;
        }
    }
    return false;
}

void thread_table_add_verdict(struct thread_table *table, const struct snapshot *snapshot)
{
    struct stack_table *stacks = &table->stacks;
    if (snapshot->summary.count && is_held_up(snapshot, snapshot->summary.items))
        table->blocker = stack_table_intern_text(stacks, snapshot->summary.items->text);
    FOR_EACH (finding, &snapshot->findings) {
        struct finding *copy = LIST_PUSH(&stacks->arena, &table->findings);
        *copy = (struct finding){
            .kind = finding->kind,
            .inferred = finding->inferred,
            .text = stack_table_intern_text(stacks, finding->text),
            .advice = stack_table_intern_text(stacks, finding->advice),
        };
        FOR_EACH (thread, &finding->threads)
            *LIST_PUSH(&stacks->arena, &copy->threads) = (struct thread_id){
                .host = stack_table_intern_text(stacks, thread->host),
                .pid = thread->pid,
                .tid = thread->tid,
            };
    }
}
