/* Writes the opening of a profile's summary: the lines of own code that cost most, and what the
 * time was spent on. */
#include <string.h>

#include "profile_printer.h"

#define LINE_ROWS 12
#define NOTE_ROWS 4
/* A line, or a kind of wait, with a smaller percentage of the time is not listed. */
#define MIN_PERCENT 0.5
#define MAX_NAME_COLUMNS 48

static bool has_column(const struct line_costs *costs, enum time_kind kind)
{
    return kind <= TIME_NATIVE ||
           percent_of(costs->sum.times[kind], costs->sum.total) >= MIN_PERCENT;
}

static void put_share(FILE *out, int64_t time, int64_t whole)
{
    if (percent_of(time, whole) < 0.05)
        fprintf(out, "%7s", "-");
    else
        fprintf(out, "%6.1f%%", percent_of(time, whole));
}

static void put_table(struct profile_printer *printer, const struct line_costs *costs)
{
    LIST(const struct line_cost *) shown = {0};
    size_t notes = 0, width = 0;
    FOR_EACH (line, &costs->lines) {
        bool is_note = line->frame->kind == FRAME_NOTE;
        if ((shown.count && percent_of(line->total, costs->sum.total) < MIN_PERCENT) ||
            (is_note ? notes++ >= NOTE_ROWS : shown.count >= LINE_ROWS))
            continue;
        *LIST_PUSH(&printer->arena, &shown) = line;
        size_t length = strlen(profile_printer_line_name(printer, line->frame));
        if (!is_note && length <= MAX_NAME_COLUMNS)
            width = max_u64(width, length);
    }
    profile_printer_heading(
        printer,
        printer->profile->has_own_code
            ? "Your lines that cost most, with what they call"
            : "The lines that cost most (none is yours; --own names your package)",
        "   total");
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        if (has_column(costs, kind))
            fprintf(printer->out, "%7s", time_kind_wordings[kind].name);
    }
    putc('\n', printer->out);
    FOR_EACH (item, &shown) {
        const struct line_cost *line = *item;
        putc(' ', printer->out);
        put_share(printer->out, line->total, costs->sum.total);
        for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
            if (has_column(costs, kind))
                put_share(printer->out, line->times[kind], costs->sum.total);
        }
        fputs("  ", printer->out);
        profile_printer_put_line(printer, line->frame, width);
    }
    profile_printer_put_source_notes(printer);
}

static void put_kinds(struct profile_printer *printer, const struct line_costs *costs)
{
    profile_printer_heading(printer, "What the time was spent on", "");
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        double share = percent_of(costs->sum.times[kind], costs->sum.total);
        if (kind <= TIME_NATIVE || share >= 0.05)
            fprintf(printer->out, "  %5.1f%%  %s\n", share, time_kind_wordings[kind].meaning);
    }
    int64_t unread = 0;
    FOR_EACH (row, &printer->profile->rows)
        unread += (*row)->flags.read_running && (*row)->kind <= TIME_NATIVE ? (*row)->time : 0;
    if (percent_of(unread, costs->sum.total) >= MIN_PERCENT)
        fprintf(
            printer->out,
            "  For %.1f%% the native frames were not read. That counts as Python unless the GIL "
            "was released.\n",
            percent_of(unread, costs->sum.total));
}

void summary_put_lines(struct profile_printer *printer)
{
    struct line_costs costs CLEANUP(line_costs_clear) =
        line_costs_build(printer->profile, &printer->options.view);
    if (!costs.sum.total)
        return;
    put_table(printer, &costs);
    put_kinds(printer, &costs);
}
