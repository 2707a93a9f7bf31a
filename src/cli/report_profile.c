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
    bool has_rank = false;
    FOR_EACH (thread, &report->profile.threads)
        has_rank |= (*thread)->role.has_rank;
    if (options->display.by == BY_RANK && !has_rank)
        return error_set_remedy(
            error_new(ERROR_SYSTEM, "no recorded process has a rank"),
            "Record the job with -s, or compare its processes with --by process.");
    return NULL;
}

struct error *report_check_comparison(const struct options *options, const struct format *format)
{
    if (options->baselines.count && options->display.by)
        return error_new(ERROR_USAGE, "give --baseline or --by, not both");
    if (options->baselines.count && !format->for_people)
        return error_new(ERROR_USAGE, "--baseline needs the format text, html or flamegraph");
    if (options->display.by && format->needs_spans)
        return error_new(ERROR_USAGE, "--by does not apply to -f %s, which keeps threads apart",
                         format->name);
    return NULL;
}

/* Adds up `options->files`, and returns whether there is a profile to write. */
static bool read_profile(struct options *options, const struct format *format,
                         struct profile_report *report, int *status)
{
    struct profile *profile = &report->profile;
    profile->options = options->profile;
    profile->options.for_people = format->for_people;
    profile->options.keep_spans = format->needs_spans;
    profile->options.keep_timeline =
        format->for_people &&
        (format->needs_timeline || options->baselines.count || options->display.by);
    profile->sources = LIST_COPY(&profile->arena, options->sources);
    struct recording_input input = {.options = options, .stacks = &profile->stacks};
    recording_input_visit(&input, add_to_profile, report);
    profile_choose(profile);
    struct error *error = input.opened ? check_selection(options, report) : NULL;
    bool is_usable = input.opened && input.status != EXIT_USAGE && !report->bad_range && !error;
    *status = (int)max_i64(*status, error ? print_error(error) : input.status);
    return is_usable;
}

/* PIDs and clock times belong to one run, so the baseline is read without those. */
static bool read_baseline(const struct options *options, const struct format *format,
                          struct profile_report *report, int *status)
{
    struct options own = *options;
    own.arena = (struct arena){0};
    own.files = options->baselines;
    own.inputs = NULL;
    own.profile.filter.pids.count = 0;
    if (own.from.by_clock || own.to.by_clock)
        own.from = own.to = (struct moment){0};
    bool is_usable = read_profile(&own, format, report, status);
    if (is_usable && !report->profile.weight) {
        *status = print_error(error_new(ERROR_SYSTEM, "the baseline has no samples"));
        is_usable = false;
    }
    arena_clear(&own.arena);
    return is_usable;
}

/* A run that was only idle would show its idle time, which the other one does not. */
static void set_idle_aside_alike(struct profile *a, struct profile *b)
{
    if (a->hides_idle == b->hides_idle)
        return;
    a->options.hides_all_idle = b->options.hides_all_idle = true;
    profile_choose(a);
    profile_choose(b);
}

int report_profile(struct options *options, const struct format *format, struct output *output)
{
    struct profile_report report = {0}, baseline = {0};
    int status = 0;
    bool keep = read_profile(options, format, &report, &status);
    if (keep && options->baselines.count) {
        keep = read_baseline(options, format, &baseline, &status);
        options->display.baseline = &baseline.profile;
        set_idle_aside_alike(&report.profile, &baseline.profile);
    }
    if (keep && !report.profile.total && !baseline.profile.total && !options->py_spy)
        print_message("the profile is empty: no sample counts in this mode");
    options->display.color = output_wants_color(output, options->color);
    if (keep)
        format->write_profile(output->stream, &report.profile, &options->display);
    options->display.baseline = NULL;
    struct error *error = output_close(output, keep);
    profile_clear(&report.profile);
    profile_clear(&baseline.profile);
    return error ? print_error(error) : status;
}
