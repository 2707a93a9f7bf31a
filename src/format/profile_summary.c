/* A profile as a few tables. */
#include <inttypes.h>
#include <stdlib.h>

#include "lwpstack/format.h"

#define FUNCTION_ROWS 15
#define LINE_ROWS 10
#define THREAD_ROWS 15

struct page {
    FILE *out;
    const struct profile *profile;
    const struct format_options *options;
    struct arena *arena;
};

static double percent(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void put_heading(const struct page *page, const char *title, const char *columns)
{
    fprintf(page->out, page->options->color ? "\n\033[1m%s\033[0m\n%s" : "\n%s\n%s", title,
            columns);
}

static int by_order(const struct function_total *a, const struct function_total *b)
{
    return compare_u64(stack_table_frame_id(a->frame), stack_table_frame_id(b->frame));
}

static int by_own(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return compare_u64((uint64_t)b->self, (uint64_t)a->self) ?: by_order(a, b);
}

static int by_total(const void *left, const void *right)
{
    const struct function_total *a = left, *b = right;
    return compare_u64((uint64_t)b->total, (uint64_t)a->total) ?: by_order(a, b);
}

static void put_tallies(const struct page *page, const char *title, function_total_list *tallies,
                        bool self, size_t rows)
{
    LIST_SORT(tallies, self ? by_own : by_total);
    size_t shown = 0;
    FOR_EACH (tally, tallies) {
        const struct frame *frame = tally->frame;
        if (shown == rows || !(self ? tally->self : tally->total))
            break;
        if (!shown++)
            put_heading(page, title, "     own   total\n");
        fprintf(page->out, "  %5.1f%%  %5.1f%%  %s ", percent(tally->self, page->profile->total),
                percent(tally->total, page->profile->total),
                frame->kind == FRAME_PYTHON ? "py" : "  ");
        size_t columns = text_print(page->out, frame->function);
        const char *place = label_file_or_module(frame, &page->options->view, page->arena);
        if (place) {
            fprintf(page->out, "%*s", label_padding(columns), "");
            text_print(page->out, place);
        }
        putc('\n', page->out);
    }
}

static void put_kinds(const struct page *page)
{
    struct call_tree mixed CLEANUP(call_tree_clear) =
        call_tree_build(page->profile, &(struct call_tree_options){0});
    enum {
        PYTHON,
        CALLED,
        NATIVE,
        UNKNOWN
    };
    static const char *const meanings[] = {
        [PYTHON] = "Python code",
        [CALLED] = "native code called from Python",
        [NATIVE] = "native code with no Python caller",
        [UNKNOWN] = "not known: the thread was running, and was not stopped",
    };
    int64_t times[COUNT_OF(meanings)] = {0};
    FOR_EACH (row, &page->profile->rows) {
        const struct stack *leaf = mixed.rows[(*row)->index], *stack = leaf;
        while (stack && stack->frame->kind != FRAME_PYTHON)
            stack = stack->caller;
        times[(*row)->read_running ? UNKNOWN
              : stack == leaf      ? PYTHON
              : stack              ? CALLED
                                   : NATIVE] += (*row)->time;
    }
    put_heading(page, "Python against native", "");
    for (size_t kind = 0; kind < COUNT_OF(meanings); kind++) {
        if (kind != UNKNOWN || times[kind])
            fprintf(page->out, "  %5.1f%%  %s\n", percent(times[kind], page->profile->total),
                    meanings[kind]);
    }
}

static int by_activity(const void *left, const void *right)
{
    const struct profile_thread *a = *(struct profile_thread *const *)left;
    const struct profile_thread *b = *(struct profile_thread *const *)right;
    return compare_u64((uint64_t)b->times[MODE_CPU], (uint64_t)a->times[MODE_CPU])
               ?: compare_u64((uint64_t)b->times[MODE_WALL], (uint64_t)a->times[MODE_WALL])
               ?: compare_u64((uint64_t)a->tid, (uint64_t)b->tid);
}

static void put_times(const struct page *page, const int64_t *times, const char *label)
{
    fprintf(page->out, "  %9.2f  %9.2f  %9.2f  ", (double)times[MODE_WALL] / SECOND,
            (double)times[MODE_CPU] / SECOND, (double)times[MODE_GIL] / SECOND);
    text_print(page->out, label);
    putc('\n', page->out);
}

static void put_threads(const struct page *page)
{
    LIST(struct profile_thread *) threads = {0};
    FOR_EACH (thread, &page->profile->threads)
        *LIST_PUSH(page->arena, &threads) = *thread;
    LIST_SORT(&threads, by_activity);
    put_heading(page, "Time by thread, in seconds", "       wall        cpu        gil\n");
    int64_t rest[MODE_GIL + 1] = {0};
    size_t shown =
        page->options->group && threads.count > THREAD_ROWS + 1 ? THREAD_ROWS : threads.count;
    FOR_EACH (item, &threads) {
        const struct profile_thread *thread = *item;
        if ((size_t)(item - threads.items) < shown) {
            put_times(page, thread->times,
                      profile_thread_label(page->profile, thread, page->arena));
            continue;
        }
        for (size_t mode = 0; mode < COUNT_OF(rest); mode++)
            rest[mode] += thread->times[mode];
    }
    if (shown < threads.count)
        put_times(page, rest, arena_printf(page->arena, "%zu more threads", threads.count - shown));
}

static void put_overview(const struct page *page)
{
    static const char *const meanings[] = {
        [MODE_WALL] = "every thread counts, asleep too; --mode cpu leaves the sleepers out",
        [MODE_CPU] = "a thread counts while it runs, or is ready to",
        [MODE_GIL] = "a thread counts while it holds the GIL",
    };
    const struct profile *profile = page->profile;
    fprintf(page->out, "Profile of %s\n", label_profile(profile, page->arena));
    fprintf(page->out, "  %s from %s, %zu thread%s\n",
            clock_format_duration(page->arena, profile->end - profile->start),
            clock_format_local(page->arena, profile->start, profile->utc_offset),
            profile->threads.count, profile->threads.count == 1 ? "" : "s");
    fprintf(page->out, "  %" PRIu64 " ticks, one every %s; %" PRIu64 " late",
            profile->slots - profile->late, clock_format_duration(page->arena, profile->interval),
            profile->late);
    if (profile->lost)
        fprintf(page->out, ", of which %" PRIu64 " count for no stack", profile->lost);
    fprintf(page->out, "\n  %" PRIu64 " samples in %s mode: %s\n",
            profile_samples(profile, profile->total), label_mode(profile->options.mode),
            meanings[profile->options.mode]);
}

void format_summary(FILE *out, const struct profile *profile, const struct format_options *options)
{
    SCOPED_ARENA(arena);
    struct page page = {out, profile, options, &arena};
    put_overview(&page);
    struct call_tree functions CLEANUP(call_tree_clear) =
        call_tree_build(profile, &(struct call_tree_options){.view = options->view});
    function_total_list tallies = call_tree_totals(&functions, false, &arena);
    put_tallies(&page, "Hottest functions, by own time", &tallies, true, FUNCTION_ROWS);
    put_tallies(&page, "Hottest functions, by total time", &tallies, false, FUNCTION_ROWS);

    struct call_tree lines CLEANUP(call_tree_clear) =
        call_tree_build(profile, &(struct call_tree_options){.view = options->view, .lines = true});
    tallies = call_tree_totals(&lines, true, &arena);
    put_tallies(&page, "Hottest Python lines, with the native code that they call", &tallies, true,
                LINE_ROWS);
    if (profile->total)
        put_kinds(&page);
    put_threads(&page);
}
