/* Chooses the threads and rows of a profile that count, by its filter, its mode and --idle. */
#include "accounting.h"

/* A thread is idle if all but one part in this many of its time is. */
#define BUSY_PART 100
/* Fewer samples of work than this, in a job that is otherwise idle, say nothing about it. */
#define MIN_WORK_SAMPLES 10

static void select_threads(struct profile *profile)
{
    size_t kept = 0;
    FOR_EACH (item, &profile->threads) {
        struct profile_thread *thread = *item;
        thread->idle = 0;
        thread->is_selected =
            thread->times[MODE_WALL] &&
            thread_filter_matches(&profile->options.filter, thread->pid, thread->tid, thread->name);
        if (!thread->is_selected)
            continue;
        thread->index = kept;
        profile->threads.items[kept++] = thread;
        const struct profile_thread *first = profile->threads.items[0];
        profile->many_processes |= thread->pid != first->pid || thread->host != first->host;
    }
    profile->threads.count = kept;
    kept = 0;
    FOR_EACH (row, &profile->all_rows) {
        (*row)->position = kept;
        if ((*row)->thread->is_selected)
            profile->all_rows.items[kept++] = *row;
    }
    profile->all_rows.count = kept;
}

static int64_t time_in_mode(const struct profile_row *row, const struct profile_options *options)
{
    /* A profile that was added up for people still has what a program is to get. */
    if (options->mode == MODE_CPU && !options->for_people && row->flags.state)
        return row->flags.state == 'R' ? row->times[MODE_WALL] : 0;
    return row->times[options->mode];
}

void profile_choose(struct profile *profile)
{
    const struct profile_options *options = &profile->options;
    select_threads(profile);
    if (options->for_people && !profile->is_classified)
        rows_classify(profile);
    int64_t work = 0;
    FOR_EACH (item, &profile->all_rows) {
        struct profile_row *row = *item;
        row->time = time_in_mode(row, options);
        row->thread->idle += row->is_idle ? row->times[MODE_WALL] : 0;
        work += row->is_idle ? 0 : max_i64(row->time, 0);
    }
    bool has_work =
        work && (options->mode != MODE_WALL || work / MIN_WORK_SAMPLES >= profile->interval ||
                 work > profile->weight / MIN_WORK_SAMPLES);
    profile->hides_idle =
        options->for_people && !options->shows_idle && (has_work || options->hides_all_idle);
    profile->rows.count = 0;
    profile->total = 0;
    FOR_EACH (item, &profile->all_rows) {
        struct profile_row *row = *item;
        if (row->time <= 0 || (row->is_idle && profile->hides_idle)) {
            row->time = 0;
            continue;
        }
        row->index = profile->rows.count;
        *LIST_PUSH(&profile->arena, &profile->rows) = row;
        profile->total += row->time;
    }
}

bool profile_thread_is_idle(const struct profile_thread *thread)
{
    return thread->times[MODE_WALL] - thread->idle <= thread->times[MODE_WALL] / BUSY_PART;
}

bool profile_row_collects_garbage(const struct profile_row *row)
{
    return row->flags.in_gc && (row->kind == TIME_PYTHON || row->kind == TIME_PROCESSOR);
}
