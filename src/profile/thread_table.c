/* A ledger's threads, copied out with what they have done lately. */
#include <stdlib.h>

#include "live_profile.h"

static double share(int64_t part, int64_t whole, double otherwise)
{
    return whole > 0 ? (double)part / (double)whole : otherwise;
}

static double cpu_share(const struct mark *then, const struct mark *now)
{
    if (then->cpu_time < 0 || now->cpu_time < then->cpu_time)
        return -1;
    return share(now->cpu_time - then->cpu_time, now->time - then->time, -1);
}

static double gil_share(const struct mark *then, const struct mark *now, double otherwise)
{
    return share(now->gil_time - then->gil_time, now->weight - then->weight, otherwise);
}

static struct thread_stats activity_of(struct live_profile *live_profile, struct presence *presence,
                                       int64_t time, struct stack_copier *copier)
{
    const struct thread_track *track = presence->track;
    struct mark now = {time, track->cpu_time, live_profile->weight, presence->gil_time};
    struct mark *oldest = &presence->marks[live_profile->rosters % MARKS];
    double cpu = cpu_share(oldest, &now);
    struct thread_stats activity = {
        .track = *track,
        .cpu = cpu > 1 ? 1 : cpu,
        .gil = gil_share(oldest, &now, presence->sample.holds_gil),
    };
    for (size_t i = 0; i < MARKS; i++) {
        if (&presence->marks[i] == oldest || presence->marks[i].cpu_time < 0)
            presence->marks[i] = now;
    }
    activity.track.user = NULL;
    activity.track.wait = wait_copy(track->wait, &copier->to->texts, &copier->to->arena);
    activity.track.name = stack_table_text(copier->to, track->name);
    activity.track.sample = sample_copy(copier, &presence->sample);
    for (size_t i = 0; i < presence->stay_count; i++)
        *LIST_PUSH(&copier->to->arena, &activity.frame_ages) = presence->frame_ages[i];
    return activity;
}

static const struct program *copy_program(const struct program *program, struct stack_table *table)
{
    struct program *copy = arena_alloc(&table->arena, sizeof(*copy));
    const struct process *process = &program->process;
    copy->id = program->id;
    copy->process = (struct process){
        .host = stack_table_text(table, process->host),
        .pid = process->pid,
        .ppid = process->ppid,
        .inner_pid = process->inner_pid,
        .rank = process->rank,
        .has_rank = process->has_rank,
        .python_version = stack_table_text(table, process->python_version),
        .python_unread = process->python_unread,
    };
    FOR_EACH (word, &process->cmdline)
        *LIST_PUSH(&table->arena, &copy->process.cmdline) = stack_table_text(table, *word);
    FOR_EACH (warning, &process->warnings)
        *LIST_PUSH(&table->arena, &copy->process.warnings) = stack_table_text(table, *warning);
    FOR_EACH (load, &program->loads)
        *LIST_PUSH(&table->arena, &copy->loads) =
            (struct module_load){copy, stack_table_text(table, load->module), load->bias};
    return copy;
}

static int compare_activities(const void *left, const void *right)
{
    return track_compare(&((const struct thread_stats *)left)->track,
                         &((const struct thread_stats *)right)->track);
}

static void take_threads(struct live_profile *live_profile, int64_t now,
                         struct thread_table *thread_table)
{
    struct arena *arena = &thread_table->stacks.arena;
    struct stack_copier copier CLEANUP(stack_copier_clear) = {.to = &thread_table->stacks};
    for (struct presence *presence = live_profile->presences; presence; presence = presence->next) {
        if (presence->sample.state)
            *LIST_PUSH(arena, &thread_table->threads) =
                activity_of(live_profile, presence, now, &copier);
    }
    LIST_SORT(&thread_table->threads, compare_activities);
    const struct program *program = NULL;
    FOR_EACH (thread, &thread_table->threads) {
        if (!program || program->id != thread->track.program->id)
            program = *LIST_PUSH(arena, &thread_table->programs) =
                copy_program(thread->track.program, &thread_table->stacks);
        thread->track.program = program;
    }
}

void live_profile_get_threads(struct live_profile *live_profile, int64_t now,
                              const struct resource_usage *usage, struct thread_table *thread_table)
{
    live_profile_settle(live_profile);
    take_threads(live_profile, now, thread_table);
    struct job_mark mark = {{now, usage->cpu_time, live_profile->weight, live_profile->gil_time},
                            usage->paused,
                            live_profile->ticks,
                            live_profile->previous.time};
    for (size_t i = 0; !live_profile->rosters && i < MARKS; i++)
        live_profile->marks[i] = mark;
    struct job_mark *oldest = &live_profile->marks[live_profile->rosters++ % MARKS];
    int holders = 0;
    FOR_EACH (thread, &thread_table->threads)
        holders += thread->track.sample.holds_gil;
    thread_table->header = live_profile->header;
    thread_table->header.host = stack_table_text(&thread_table->stacks, live_profile->header.host);
    thread_table->first = live_profile->first;
    thread_table->time = live_profile->previous.time;
    thread_table->now = now;
    thread_table->resident = usage->resident;
    thread_table->cpu = cpu_share(&oldest->mark, &mark.mark);
    thread_table->gil = gil_share(&oldest->mark, &mark.mark, holders);
    thread_table->paused = share(mark.paused - oldest->paused, now - oldest->mark.time, -1);
    thread_table->rate = share((int64_t)(mark.ticks - oldest->ticks) * SECOND,
                               mark.last_tick - oldest->last_tick, -1);
    *oldest = mark;
}

void thread_table_add_findings(struct thread_table *thread_table, const finding_list *findings)
{
    struct stack_table *table = &thread_table->stacks;
    FOR_EACH (finding, findings) {
        struct finding *copy = LIST_PUSH(&table->arena, &thread_table->findings);
        *copy = (struct finding){
            finding->kind, finding->inferred, stack_table_text(table, finding->text), {0}};
        FOR_EACH (thread, &finding->threads)
            *LIST_PUSH(&table->arena, &copy->threads) = (struct thread_id){
                stack_table_text(table, thread->host), thread->pid, thread->tid, NULL};
    }
}
