/* Visits the recordings that `report` reads, and resolves the values of --from, --to and --at. */
#include "recording_input.h"

static void warn_of_damage(void *context, const char *message)
{
    print_message(message);
    ((struct recording_input *)context)->status = EXIT_ERROR;
}

void recording_input_visit(struct recording_input *input, recording_visitor *visit, void *context)
{
    for (size_t i = 0; i < input->options->files.count; i++) {
        struct input_file *source;
        struct error *error = report_open_input(input->options, i, &source);
        if (!error) {
            struct recording_reader *reader;
            error = recording_open(source, input->stacks, warn_of_damage, input, &reader)
                        ?: visit(input, reader, context);
            recording_free(reader);
        }
        if (!error) {
            input->opened++;
            continue;
        }
        int status = print_error(error);
        if (status > input->status)
            input->status = status;
    }
}

struct error *recording_input_no_match_error(void)
{
    return error_set_remedy(error_new(ERROR_SYSTEM, "no recorded thread matches"),
                            "`lwpstack report --no-group` lists them all.");
}

bool moment_is_time_of_day(const struct moment *moment)
{
    return moment->by_clock && !moment->time_of_day.has_date;
}

int64_t moment_resolve(const struct moment *moment, const struct recording_header *header,
                       int64_t earliest)
{
    if (!moment->by_clock)
        return moment->offset;
    const struct time_of_day *time_of_day = &moment->time_of_day;
    int64_t utc_offset = time_of_day->has_zone ? time_of_day->utc_offset : header->utc_offset;
    int64_t time = time_of_day->time - utc_offset - header->start;
    if (time_of_day->has_date)
        return time;
    return earliest + ((time - earliest) % DAY + DAY) % DAY;
}

const char *recording_input_describe_span(struct arena *arena,
                                          const struct recording_header *header, int64_t length)
{
    return arena_printf(arena, "It runs for %s, from %s to %s.",
                        clock_format_duration(arena, length),
                        clock_format_local(arena, header->start, header->utc_offset),
                        clock_format_local(arena, header->start + length, header->utc_offset));
}

struct error *moment_check(const struct moment *moment, const struct recording_header *header,
                           int64_t time, int64_t length)
{
    SCOPED_ARENA(arena);
    if (!moment_is_time_of_day(moment))
        return NULL;
    /* `time` is further past the end than the same time on the day before is ahead of the start, so
     * the user probably meant the earlier one. */
    if (time - length > DAY - time && time < DAY)
        return error_set_remedy(error_new(ERROR_SYSTEM, "%s is before the recording", moment->text),
                                "%s", recording_input_describe_span(&arena, header, length));
    if (time + DAY > length)
        return NULL;
    return error_set_remedy(
        error_new(ERROR_USAGE, "'%s' comes more than once in this recording", moment->text),
        "Add the date, as in '%.19s'.",
        clock_format_local(&arena, header->start + time, header->utc_offset));
}
