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

static struct activity activity_of(struct ledger *ledger, struct presence *presence, int64_t time,
                                   struct stack_mover *mover)
{
    const struct track *track = presence->track;
    struct mark now = {time, track->cpu_time, ledger->weight, presence->gil_time};
    struct mark *oldest = &presence->marks[ledger->rosters % MARKS];
    double cpu = cpu_share(oldest, &now);
    struct activity activity = {
        .track = *track,
        .cpu = cpu > 1 ? 1 : cpu,
        .gil = gil_share(oldest, &now, presence->sample.holds_gil),
    };
    for (size_t i = 0; i < MARKS; i++) {
        if (&presence->marks[i] == oldest || presence->marks[i].cpu_time < 0)
            presence->marks[i] = now;
    }
    activity.track.user = NULL;
    activity.track.wait = wait_copy(track->wait, &mover->to->texts, &mover->to->arena);
    activity.track.name = stack_table_text(mover->to, track->name);
    activity.track.sample = sample_move(mover, &presence->sample);
    for (size_t i = 0; i < presence->stay_count; i++)
        *LIST_PUSH(&mover->to->arena, &activity.stays) = presence->stays[i];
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
            (struct load){copy, stack_table_text(table, load->module), load->bias};
    return copy;
}

static int compare_activities(const void *left, const void *right)
{
    return track_compare(&((const struct activity *)left)->track,
                         &((const struct activity *)right)->track);
}

static void take_threads(struct ledger *ledger, int64_t now, struct roster *roster)
{
    struct arena *arena = &roster->stacks.arena;
    struct stack_mover mover CLEANUP(stack_mover_clear) = {.to = &roster->stacks};
    for (struct presence *presence = ledger->presences; presence; presence = presence->next) {
        if (presence->sample.state)
            *LIST_PUSH(arena, &roster->threads) = activity_of(ledger, presence, now, &mover);
    }
    LIST_SORT(&roster->threads, compare_activities);
    const struct program *program = NULL;
    FOR_EACH (thread, &roster->threads) {
        if (!program || program->id != thread->track.program->id)
            program = *LIST_PUSH(arena, &roster->programs) =
                copy_program(thread->track.program, &roster->stacks);
        thread->track.program = program;
    }
}

void ledger_take_roster(struct ledger *ledger, int64_t now, const struct usage *usage,
                        struct roster *roster)
{
    ledger_settle(ledger);
    take_threads(ledger, now, roster);
    struct job_mark mark = {{now, usage->cpu_time, ledger->weight, ledger->gil_time},
                            usage->paused,
                            ledger->ticks,
                            ledger->previous.time};
    for (size_t i = 0; !ledger->rosters && i < MARKS; i++)
        ledger->marks[i] = mark;
    struct job_mark *oldest = &ledger->marks[ledger->rosters++ % MARKS];
    int holders = 0;
    FOR_EACH (thread, &roster->threads)
        holders += thread->track.sample.holds_gil;
    roster->timeline = ledger->timeline;
    roster->timeline.host = stack_table_text(&roster->stacks, ledger->timeline.host);
    roster->first = ledger->first;
    roster->time = ledger->previous.time;
    roster->now = now;
    roster->resident = usage->resident;
    roster->cpu = cpu_share(&oldest->mark, &mark.mark);
    roster->gil = gil_share(&oldest->mark, &mark.mark, holders);
    roster->paused = share(mark.paused - oldest->paused, now - oldest->mark.time, -1);
    roster->rate = share((int64_t)(mark.ticks - oldest->ticks) * SECOND,
                         mark.last_tick - oldest->last_tick, -1);
    *oldest = mark;
}

void roster_add_findings(struct roster *roster, const finding_list *findings)
{
    struct stack_table *table = &roster->stacks;
    FOR_EACH (finding, findings) {
        struct finding *copy = LIST_PUSH(&table->arena, &roster->findings);
        *copy = (struct finding){
            finding->kind, finding->inferred, stack_table_text(table, finding->text), {0}};
        FOR_EACH (thread, &finding->threads)
            *LIST_PUSH(&table->arena, &copy->threads) = (struct party){
                stack_table_text(table, thread->host), thread->pid, thread->tid, NULL};
    }
}
