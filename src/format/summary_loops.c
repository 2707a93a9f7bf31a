/* Writes the sections of a profile's summary that are about event loops and their tasks. */
#include "profile_printer.h"

#define LOCATION_ROWS 10

static void put_location(struct profile_printer *printer, const struct location *location)
{
    text_print(printer->out, location_text(location, false, &printer->arena));
    putc('\n', printer->out);
}

static void put_blocked_loop(struct profile_printer *printer, struct location_totals totals)
{
    for (size_t i = 0; i < min_u64(totals.items.count, LOCATION_ROWS); i++) {
        const struct location_total *total = &totals.items.items[i];
        if (percent_of(total->time, totals.whole) < MIN_LOOP_PERCENT)
            break;
        if (!i)
            profile_printer_heading(printer,
                                    "Calls that blocked the event loop, as a share of its time",
                                    "   total  asleep\n");
        fprintf(printer->out, "  %5.1f%%  %5.1f%%  ", percent_of(total->time, totals.whole),
                percent_of(total->asleep, totals.whole));
        put_location(printer, &total->location);
    }
}

static void put_tasks(struct profile_printer *printer)
{
    const struct profile *profile = printer->profile;
    struct location_totals totals = profile_task_totals(profile, &printer->arena);
    for (size_t i = 0; i < min_u64(totals.items.count, LOCATION_ROWS); i++) {
        const struct location_total *total = &totals.items.items[i];
        if (!i)
            profile_printer_heading(printer, "Where tasks were suspended, and how many on average",
                                    "   share    tasks\n");
        fprintf(printer->out, "  %5.1f%%  %7.1f  ", percent_of(total->time, totals.whole),
                (double)total->time / (double)max_i64(profile->end - profile->start, 1));
        put_location(printer, &total->location);
    }
}

void summary_put_costs(struct profile_printer *printer)
{
    if (printer->profile->options.mode != MODE_WALL) {
        summary_put_lines(printer);
        return;
    }
    struct location_totals loops = profile_loop_totals(printer->profile, &printer->arena);
    /* If the loop mostly waits, the time goes into what its tasks await. */
    bool awaits_come_first = loops.idle > loops.whole / 2;
    if (awaits_come_first)
        put_tasks(printer);
    summary_put_lines(printer);
    put_blocked_loop(printer, loops);
    if (!awaits_come_first)
        put_tasks(printer);
}
