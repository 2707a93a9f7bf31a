/* Writes a profile as tables for people. This file has the order of the sections, and those on
 * functions, threads and the sampling itself. */
#include <inttypes.h>
#include <stdlib.h>

#include "profile_printer.h"

#define FUNCTION_ROWS 15
#define THREAD_ROWS 15
/* A function has time of its own if that is over one part in this many of its total. */
#define OWN_TIME_PART 10

static int compare_frame_ids(const struct function_total *a, const struct function_total *b)
{
    return compare_u64(stack_table_frame_id(a->frame), stack_table_frame_id(b->frame));
}

static int compare_self_times(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return compare_u64((uint64_t)b->self, (uint64_t)a->self) ?: compare_frame_ids(a, b);
}

static int compare_total_times(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return compare_u64((uint64_t)b->total, (uint64_t)a->total) ?: compare_frame_ids(a, b);
}

/* Sorts `totals` by self time or by total time, and writes a table of the largest. Writes nothing
 * if all of those times are 0. */
static void put_functions(struct profile_printer *printer, const char *title,
                          function_total_list *totals, bool by_self)
{
    LIST_SORT(totals, by_self ? compare_self_times : compare_total_times);
    for (size_t i = 0; i < min_u64(totals->count, FUNCTION_ROWS); i++) {
        const struct function_total *entry = &totals->items[i];
        if (!(by_self ? entry->self : entry->total))
            break;
        if (!i)
            profile_printer_heading(printer, title, "     own   total\n");
        fprintf(printer->out, "  %5.1f%%  %5.1f%%  ", percent_of(entry->self, printer->thread_time),
                percent_of(entry->total, printer->thread_time));
        profile_printer_put_function(printer, entry->frame, entry->certainty == FOUND_BY_GUESS);
    }
}

/* A deep library would fill the table of total times with functions that only pass a call on. This
 * keeps own functions, those that they call, and those that have time of their own. */
static void drop_inner_calls(function_total_list *totals, const struct call_tree *tree,
                             struct arena *arena)
{
    bool *is_near = arena_alloc(arena, tree->table.frames.count + 1);
    FOR_EACH (item, &tree->table.stacks) {
        const struct stack *stack = *item;
        is_near[stack_table_frame_id(stack->frame)] |= !stack->caller ||
                                                       stack->frame->origin == OWN_PYTHON ||
                                                       stack->caller->frame->origin == OWN_PYTHON;
    }
    size_t kept = 0;
    FOR_EACH (total, totals) {
        if (is_near[stack_table_frame_id(total->frame)] ||
            total->self > total->total / OWN_TIME_PART)
            totals->items[kept++] = *total;
    }
    totals->count = kept;
}

static int compare_threads(const void *left, const void *right)
{
    const struct profile_thread *a = *(struct profile_thread *const *)left;
    const struct profile_thread *b = *(struct profile_thread *const *)right;
    if (a->times[MODE_CPU] != b->times[MODE_CPU])
        return compare_u64((uint64_t)b->times[MODE_CPU], (uint64_t)a->times[MODE_CPU]);
    if (a->times[MODE_WALL] != b->times[MODE_WALL])
        return compare_u64((uint64_t)b->times[MODE_WALL], (uint64_t)a->times[MODE_WALL]);
    return compare_u64((uint64_t)a->tid, (uint64_t)b->tid);
}

static void put_times(struct profile_printer *printer, const struct profile_thread *thread,
                      const char *label)
{
    const int64_t times[] = {thread->times[MODE_WALL], thread->times[MODE_CPU],
                             thread->times[MODE_GIL], thread->queued, thread->idle};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        fprintf(printer->out, "  %9.2f", (double)times[i] / SECOND);
    fputs("  ", printer->out);
    text_print(printer->out, label);
    putc('\n', printer->out);
}

static void put_threads(struct profile_printer *printer)
{
    const struct profile *profile = printer->profile;
    bool may_omit = printer->options.group;
    LIST(struct profile_thread *) threads = {0};
    FOR_EACH (thread, &profile->threads) {
        /* A thread that works in short bursts is idle nearly all the time, and still uses CPU. */
        bool is_left_out = may_omit && profile->hides_idle && profile_thread_is_idle(*thread) &&
                           (*thread)->times[MODE_CPU] <= (*thread)->times[MODE_WALL] / 200;
        if (!(*thread)->task_kind && !is_left_out)
            *LIST_PUSH(&printer->arena, &threads) = *thread;
    }
    LIST_SORT(&threads, compare_threads);
    profile_printer_heading(printer, "Time by thread, in seconds",
                            "       wall        cpu        gil     no CPU       idle\n");
    /* The threads beyond the limit share one row, unless that row would stand for only one. */
    size_t shown = may_omit && threads.count > THREAD_ROWS + 1 ? THREAD_ROWS : threads.count;
    struct profile_thread rest = {0};
    for (size_t i = 0; i < threads.count; i++) {
        const struct profile_thread *thread = threads.items[i];
        if (i < shown) {
            put_times(printer, thread, profile_thread_label(profile, thread, &printer->arena));
            continue;
        }
        for (size_t mode = 0; mode < PROFILE_MODES; mode++)
            rest.times[mode] += thread->times[mode];
        rest.queued += thread->queued;
        rest.idle += thread->idle;
    }
    if (shown < threads.count)
        put_times(printer, &rest,
                  arena_printf(&printer->arena, "%zu more threads", threads.count - shown));
}

static void put_sampling(struct profile_printer *printer)
{
    static const char *const meanings[] = {
        [MODE_WALL] = "a thread counts whether it runs or waits; --mode cpu leaves waits out",
        [MODE_CPU] = "a thread counts while it is on a processor",
        [MODE_GIL] = "a thread counts while it holds the GIL",
    };
    const struct profile *profile = printer->profile;
    profile_printer_heading(printer, "Sampling", "");
    fprintf(printer->out, "  %" PRIu64 " ticks, one every %s; %" PRIu64 " late",
            profile->slots - profile->late,
            clock_format_duration(&printer->arena, profile->interval), profile->late);
    if (profile->lost)
        fprintf(printer->out, ", of which %" PRIu64 " count for no stack", profile->lost);
    fprintf(printer->out, "\n  %" PRIu64 " samples in %s mode: %s\n",
            profile_samples(profile, printer->thread_time), label_mode(profile->options.mode),
            meanings[profile->options.mode]);
    bool is_measured = false;
    FOR_EACH (thread, &profile->threads)
        is_measured |= (*thread)->account.is_measured;
    if (!is_measured && profile->threads.count)
        fputs("  The recording has no CPU times, so cpu includes waiting for a processor.\n",
              printer->out);
}

static void put_overview(struct profile_printer *printer)
{
    const struct profile *profile = printer->profile;
    struct arena *arena = &printer->arena;
    size_t threads = 0;
    FOR_EACH (thread, &profile->threads)
        threads += !(*thread)->task_kind;
    fprintf(printer->out, "Profile of %s\n  %s, %zu thread%s", label_profile(profile, arena),
            profile_period_text(profile, arena), threads, threads == 1 ? "" : "s");
    if (profile->options.mode != MODE_WALL)
        fprintf(printer->out, ", %s time", label_mode(profile->options.mode));
    const char *accuracy = label_accuracy(profile, arena);
    if (accuracy)
        fprintf(printer->out, "; %s", accuracy);
    putc('\n', printer->out);
    const char *idle = label_idle_time(profile, "--idle", arena);
    if (idle)
        fprintf(printer->out, "  %s\n", idle);
    text_list warnings = label_warnings(profile, arena);
    FOR_EACH (warning, &warnings)
        fprintf(printer->out, "  %s\n", *warning);
}

void format_summary(FILE *out, const struct profile *profile, const struct format_options *options)
{
    struct profile_printer printer CLEANUP(profile_printer_clear);
    profile_printer_init(&printer, out, profile, options);
    if (options->baseline) {
        summary_put_changes(&printer);
        return;
    }
    put_overview(&printer);
    if (options->by) {
        summary_put_peers(&printer, options->by);
        return;
    }
    summary_put_costs(&printer);
    struct call_tree functions CLEANUP(call_tree_clear) = call_tree_build(
        profile, &(struct call_tree_options){.view = printer.options.view, .without_tasks = true});
    function_total_list totals = call_tree_totals(&functions, &printer.arena);
    put_functions(&printer, "Hottest functions, by own time", &totals, true);
    if (profile->has_own_code && options->view.frames <= FRAMES_PYTHON)
        drop_inner_calls(&totals, &functions, &printer.arena);
    put_functions(&printer, "Hottest functions, by total time", &totals, false);
    put_threads(&printer);
    put_sampling(&printer);
}
