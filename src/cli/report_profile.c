/* `lwpstack report` for recordings: adds their ticks up into one profile, and writes it. */
#include "recording_input.h"

/* The end of the range when there is no --to. */
#define NO_END (1000 * DAY)

struct profile_report {
    struct profile profile;
    const char *span; /* for messages: when the last recording started and ended */
    bool bad_range;   /* a recording was added before its --from or --to proved to be wrong */
};

static struct error *add_to_profile(struct recording_input *input, struct recording_reader *reader,
                                    void *context)
{
    struct profile_report *report = context;
    struct options *options = input->options;
    const struct recording_header *header = recording_get_header(reader);
    int64_t from = options->from.text ? moment_resolve(&options->from, header, -MINUTE) : 0;
    int64_t to = options->to.text ? moment_resolve(&options->to, header, from) : NO_END;
    int64_t length = 0;
    /* A range of clock times can begin before the recording does. `from` has then resolved to the
     * next day, so move the range back. */
    if (moment_is_time_of_day(&options->from) && moment_is_time_of_day(&options->to) && to > DAY) {
        from -= DAY;
        to -= DAY;
    }
    if (to <= from)
        return error_new(ERROR_USAGE, "--to %s does not come after %s", options->to.text,
                         options->from.text ?: "the start");
    profile_begin(&report->profile, header, (int64_t)(from > 0 ? from : 0), to > 0 ? to : 0);
    for (const struct tick *tick; (tick = recording_next(reader, INT64_MAX)); length = tick->time)
        profile_add(&report->profile, tick);
    report->span = recording_input_describe_span(&options->arena, header, length);
    struct error *error = moment_check(&options->from, header, from, length)
                              ?: moment_check(&options->to, header, to, length);
    report->bad_range |= error != NULL;
    return error;
}

/* Returns an error if the time range or the thread filter left nothing. */
static struct error *check_selection(const struct options *options,
                                     const struct profile_report *report)
{
    const struct thread_filter *filter = &options->profile.filter;
    if (!report->profile.slots && (options->from.text || options->to.text))
        return error_set_remedy(
            error_new(ERROR_SYSTEM, "nothing was recorded in that range of time"), "%s",
            report->span);
    if (!report->profile.threads.count && (filter->pids.count || filter->threads.count))
        return recording_input_no_match_error();
    return NULL;
}

int report_profile(struct options *options, const struct format *format, struct output *output)
{
    struct profile_report report = {.profile.options = options->profile};
    struct profile *profile = &report.profile;
    struct recording_input input = {.options = options, .stacks = &profile->stacks};
    profile->options.keep_spans = format->needs_spans;
    recording_input_visit(&input, add_to_profile, &report);
    profile_finish(profile);
    struct error *error = input.opened ? check_selection(options, &report) : NULL;
    bool keep = input.opened && input.status != EXIT_USAGE && !report.bad_range && !error;
    if (error)
        input.status = print_error(error);
    if (keep && !profile->total)
        print_message("the profile is empty: no sample counts in this mode");
    options->display.color = output_wants_color(output, options->color);
    if (keep)
        format->write_profile(output->stream, profile, &options->display);
    error = output_close(output, keep);
    profile_clear(profile);
    return error ? print_error(error) : input.status;
}
