/* lwpstack report, for recordings added up. */
#include "recording_input.h"

struct summing {
    struct profile profile;
    const char *span; /* of the last recording */
    bool misplaced;   /* a recording was added with a range that was not the one meant */
};

static struct error *add_to_profile(struct reading *reading, struct recording_reader *reader,
                                    void *context)
{
    struct summing *summing = context;
    struct options *options = reading->options;
    const struct recording_header *header = recording_get_header(reader);
    int64_t from = options->from.text ? moment_resolve(&options->from, header, -MINUTE) : 0;
    int64_t to = options->to.text ? moment_resolve(&options->to, header, from) : 1000 * DAY,
            length = 0;
    /* A range by the clock can begin before the recording does. */
    if (moment_is_time_of_day(&options->from) && moment_is_time_of_day(&options->to) && to > DAY) {
        from -= DAY;
        to -= DAY;
    }
    if (to <= from)
        return error_new(ERROR_USAGE, "--to %s does not come after %s", options->to.text,
                         options->from.text ?: "the start");
    profile_begin(&summing->profile, header, (int64_t)(from > 0 ? from : 0), to > 0 ? to : 0);
    for (const struct tick *tick; (tick = recording_next(reader, INT64_MAX)); length = tick->time)
        profile_add(&summing->profile, tick);
    summing->span = reading_describe_span(&options->arena, header, length);
    struct error *error = moment_check(&options->from, header, from, length)
                              ?: moment_check(&options->to, header, to, length);
    summing->misplaced |= error != NULL;
    return error;
}

static struct error *explain_emptiness(const struct options *options, const struct summing *summing)
{
    const struct thread_filter *filter = &options->profile.filter;
    if (!summing->profile.slots && (options->from.text || options->to.text))
        return error_advise(error_new(ERROR_SYSTEM, "nothing was recorded in that range of time"),
                            "%s", summing->span);
    if (!summing->profile.threads.count && (filter->pids.count || filter->threads.count))
        return reading_error_no_match();
    return NULL;
}

int report_profile(struct options *options, const struct format *format, struct output *output)
{
    struct summing summing = {.profile.options = options->profile};
    struct profile *profile = &summing.profile;
    struct reading reading = {options, &profile->stacks, 0, 0};
    profile->options.keep_spans = format->needs_spans;
    reading_visit(&reading, add_to_profile, &summing);
    profile_finish(profile);
    struct error *error = reading.opened ? explain_emptiness(options, &summing) : NULL;
    bool keep = reading.opened && reading.status != EXIT_USAGE && !summing.misplaced && !error;
    if (error)
        reading.status = print_error(error);
    if (keep && !profile->total)
        print_message("the profile is empty: no sample counts in this mode");
    options->display.color = output_wants_color(output, options->color);
    if (keep)
        format->write_profile(output->stream, profile, &options->display);
    error = output_close(output, keep);
    profile_clear(profile);
    return error ? print_error(error) : reading.status;
}
