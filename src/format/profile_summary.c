/* Writes a profile as tables for people: the hottest functions and Python lines, the shares of
 * Python and native code, what blocks an event loop, what tasks await, and the time of each thread.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "lwpstack/format.h"

#define FUNCTION_ROWS 15
#define LINE_ROWS 10
#define THREAD_ROWS 15
#define LOCATION_ROWS 10
/* A call that kept an event loop for a smaller percentage of its time is not listed. */
#define MIN_LOOP_PERCENT 1

struct profile_summary {
    FILE *out;
    const struct profile *profile;
    const struct format_options *options;
    struct arena *arena;
    /* The tables of threads leave the tasks out. */
    int64_t thread_time;
    LIST(struct profile_thread *) threads;
};

static double percent(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void put_heading(const struct profile_summary *summary, const char *title,
                        const char *columns)
{
    fprintf(summary->out, summary->options->color ? "\n\033[1m%s\033[0m\n%s" : "\n%s\n%s", title,
            columns);
}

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
static void put_functions(const struct profile_summary *summary, const char *title,
                          function_total_list *totals, bool by_self, size_t max_rows)
{
    LIST_SORT(totals, by_self ? compare_self_times : compare_total_times);
    size_t shown = 0;
    FOR_EACH (entry, totals) {
        const struct frame *frame = entry->frame;
        int64_t time = by_self ? entry->self : entry->total;
        if (shown == max_rows || !time)
            break;
        if (!shown)
            put_heading(summary, title, "     own   total\n");
        shown++;
        fprintf(summary->out, "  %5.1f%%  %5.1f%%  %s ", percent(entry->self, summary->thread_time),
                percent(entry->total, summary->thread_time),
                frame->kind == FRAME_PYTHON ? "py" : "  ");
        size_t columns = text_print(summary->out, frame->function);
        const char *where = label_file_or_module(frame, &summary->options->view, summary->arena);
        if (where) {
            fprintf(summary->out, "%*s", label_padding(columns), "");
            text_print(summary->out, where);
        }
        putc('\n', summary->out);
    }
}

/* The kind of code that a sample's self time belongs to. */
enum running_code {
    CODE_PYTHON,
    CODE_CALLED_FROM_PYTHON,
    CODE_NATIVE,
    CODE_UNKNOWN,
};

/* `mixed` is the call tree with both Python and native frames, and without plumbing. */
static enum running_code classify_row(const struct profile_row *row, const struct call_tree *mixed)
{
    /* A thread that was read without being stopped has no native frames. */
    if (row->read_running)
        return CODE_UNKNOWN;
    const struct stack *leaf = mixed->rows[row->index];
    for (const struct stack *stack = leaf; stack; stack = stack->caller) {
        if (stack->frame->kind == FRAME_PYTHON)
            return stack == leaf ? CODE_PYTHON : CODE_CALLED_FROM_PYTHON;
    }
    return CODE_NATIVE;
}

static void put_python_and_native(const struct profile_summary *summary)
{
    struct call_tree mixed CLEANUP(call_tree_clear) =
        call_tree_build(summary->profile, &(struct call_tree_options){.without_tasks = true});
    static const char *const meanings[] = {
        [CODE_PYTHON] = "Python code",
        [CODE_CALLED_FROM_PYTHON] = "native code called from Python",
        [CODE_NATIVE] = "native code with no Python caller",
        [CODE_UNKNOWN] = "not known: the thread was running, and was not stopped",
    };
    int64_t times[COUNT_OF(meanings)] = {0};
    FOR_EACH (row, &summary->profile->rows) {
        if (!(*row)->thread->task_kind)
            times[classify_row(*row, &mixed)] += (*row)->time;
    }
    put_heading(summary, "Python against native", "");
    for (size_t kind = 0; kind < COUNT_OF(meanings); kind++) {
        if (kind != CODE_UNKNOWN || times[kind])
            fprintf(summary->out, "  %5.1f%%  %s\n", percent(times[kind], summary->thread_time),
                    meanings[kind]);
    }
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

static void put_times(const struct profile_summary *summary, const int64_t *times,
                      const char *label)
{
    fprintf(summary->out, "  %9.2f  %9.2f  %9.2f  ", (double)times[MODE_WALL] / SECOND,
            (double)times[MODE_CPU] / SECOND, (double)times[MODE_GIL] / SECOND);
    text_print(summary->out, label);
    putc('\n', summary->out);
}

static void put_threads(const struct profile_summary *summary)
{
    typeof(summary->threads) threads = summary->threads;
    LIST_SORT(&threads, compare_threads);
    put_heading(summary, "Time by thread, in seconds", "       wall        cpu        gil\n");
    int64_t rest[MODE_GIL + 1] = {0};
    size_t shown = threads.count;
    /* The threads beyond the limit share one row, unless that row would stand for only one. */
    if (summary->options->group && threads.count > THREAD_ROWS + 1)
        shown = THREAD_ROWS;
    FOR_EACH (item, &threads) {
        const struct profile_thread *thread = *item;
        if ((size_t)(item - threads.items) < shown) {
            put_times(summary, thread->times,
                      profile_thread_label(summary->profile, thread, summary->arena));
            continue;
        }
        for (size_t mode = 0; mode < COUNT_OF(rest); mode++)
            rest[mode] += thread->times[mode];
    }
    if (shown < threads.count)
        put_times(summary, rest,
                  arena_printf(summary->arena, "%zu more threads", threads.count - shown));
}

static void put_location(const struct profile_summary *summary, const struct location *location)
{
    text_print(summary->out, location_text(location, false, summary->arena));
    putc('\n', summary->out);
}

static void put_blocked_loop(const struct profile_summary *summary)
{
    struct location_totals totals = profile_loop_totals(summary->profile, summary->arena);
    for (size_t i = 0; i < min_u64(totals.items.count, LOCATION_ROWS); i++) {
        const struct location_total *total = &totals.items.items[i];
        if (percent(total->time, totals.whole) < MIN_LOOP_PERCENT)
            break;
        if (!i)
            put_heading(summary, "Calls that blocked the event loop, as a share of its time",
                        "   total  asleep\n");
        fprintf(summary->out, "  %5.1f%%  %5.1f%%  ", percent(total->time, totals.whole),
                percent(total->asleep, totals.whole));
        put_location(summary, &total->location);
    }
}

static void put_tasks(const struct profile_summary *summary)
{
    const struct profile *profile = summary->profile;
    struct location_totals totals = profile_task_totals(profile, summary->arena);
    for (size_t i = 0; i < min_u64(totals.items.count, LOCATION_ROWS); i++) {
        const struct location_total *total = &totals.items.items[i];
        if (!i)
            put_heading(summary, "Where tasks were suspended, and how many on average",
                        "   share    tasks\n");
        fprintf(summary->out, "  %5.1f%%  %7.1f  ", percent(total->time, totals.whole),
                (double)total->time / (double)max_i64(profile->end - profile->start, 1));
        put_location(summary, &total->location);
    }
}

static void put_overview(const struct profile_summary *summary)
{
    static const char *const meanings[] = {
        [MODE_WALL] = "every thread counts, asleep too; --mode cpu leaves the sleepers out",
        [MODE_CPU] = "a thread counts while it runs, or is ready to",
        [MODE_GIL] = "a thread counts while it holds the GIL",
    };
    const struct profile *profile = summary->profile;
    fprintf(summary->out, "Profile of %s\n", label_profile(profile, summary->arena));
    fprintf(summary->out, "  %s from %s, %zu thread%s\n",
            clock_format_duration(summary->arena, profile->end - profile->start),
            clock_format_local(summary->arena, profile->start, profile->utc_offset),
            summary->threads.count, summary->threads.count == 1 ? "" : "s");
    fprintf(summary->out, "  %" PRIu64 " ticks, one every %s; %" PRIu64 " late",
            profile->slots - profile->late,
            clock_format_duration(summary->arena, profile->interval), profile->late);
    if (profile->lost)
        fprintf(summary->out, ", of which %" PRIu64 " count for no stack", profile->lost);
    fprintf(summary->out, "\n  %" PRIu64 " samples in %s mode: %s\n",
            profile_samples(profile, summary->thread_time), label_mode(profile->options.mode),
            meanings[profile->options.mode]);
}

void format_summary(FILE *out, const struct profile *profile, const struct format_options *options)
{
    const struct format_options for_people = format_options_for_people(options);
    options = &for_people;
    SCOPED_ARENA(arena);
    struct profile_summary summary = {
        .out = out, .profile = profile, .options = options, .arena = &arena};
    FOR_EACH (thread, &profile->threads) {
        if (!(*thread)->task_kind)
            *LIST_PUSH(&arena, &summary.threads) = *thread;
    }
    FOR_EACH (row, &profile->rows)
        summary.thread_time += (*row)->thread->task_kind ? 0 : (*row)->time;
    put_overview(&summary);
    if (profile->options.mode == MODE_WALL) {
        put_blocked_loop(&summary);
        put_tasks(&summary);
    }
    struct call_tree functions CLEANUP(call_tree_clear) = call_tree_build(
        profile, &(struct call_tree_options){.view = options->view, .without_tasks = true});
    function_total_list totals = call_tree_totals(&functions, false, &arena);
    put_functions(&summary, "Hottest functions, by own time", &totals, true, FUNCTION_ROWS);
    put_functions(&summary, "Hottest functions, by total time", &totals, false, FUNCTION_ROWS);

    struct call_tree lines CLEANUP(call_tree_clear) = call_tree_build(
        profile,
        &(struct call_tree_options){.view = options->view, .lines = true, .without_tasks = true});
    totals = call_tree_totals(&lines, true, &arena);
    put_functions(&summary, "Hottest Python lines, with the native code that they call", &totals,
                  true, LINE_ROWS);
    if (summary.thread_time)
        put_python_and_native(&summary);
    put_threads(&summary);
}
