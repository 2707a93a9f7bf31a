/* lwpstack report */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

/* One run over the files. */
struct reading {
    struct options *options;
    struct stack_table *stacks;
    int status;
    size_t opened;
};

typedef struct error *recording_visitor(struct reading *reading, struct recording_reader *reader,
                                        void *context);

static void note_damage(void *context, const char *message)
{
    report_message(message);
    ((struct reading *)context)->status = EXIT_UNREAD;
}

static void visit_files(struct reading *reading, recording_visitor *visit, void *context)
{
    FOR_EACH (pid, &reading->options->pids)
        *LIST_PUSH(&reading->options->arena, &reading->options->profile.selection.pids) = *pid;
    FOR_EACH (path, &reading->options->files) {
        struct recording_reader *reader;
        struct error *error = recording_open(*path, reading->stacks, note_damage, reading, &reader)
                                  ?: visit(reading, reader, context);
        recording_free(reader);
        reading->opened += !error;
        if (error)
            reading->status =
                (int)max_u64((uint64_t)report_error(error), (uint64_t)reading->status);
    }
}

static bool is_time_of_day(const struct moment *moment)
{
    return moment->by_clock && !moment->reading.has_date;
}

/* A time of day with no date is its first occurrence that is not wholly before `earliest`. A minute
 * that the recording began in is not tomorrow's. */
static int64_t resolve(const struct moment *moment, const struct timeline *timeline,
                       int64_t earliest)
{
    if (!moment->by_clock)
        return moment->offset;
    const struct clock_reading *reading = &moment->reading;
    int64_t time = reading->time -
                   (reading->has_zone ? reading->utc_offset : timeline->utc_offset) -
                   timeline->start;
    if (reading->has_date)
        return time;
    return earliest + ((time - earliest) % DAY + DAY) % DAY;
}

static const char *describe_span(struct arena *arena, const struct timeline *timeline,
                                 int64_t length)
{
    return arena_printf(arena, "It runs for %s, from %s to %s.",
                        clock_format_duration(arena, length),
                        clock_format_local(arena, timeline->start, timeline->utc_offset),
                        clock_format_local(arena, timeline->start + length, timeline->utc_offset));
}

/* With no date, a time can mean two moments of a long recording, or one before its start. */
static struct error *check_moment(const struct moment *moment, const struct timeline *timeline,
                                  int64_t time, int64_t length)
{
    SCOPED_ARENA(arena);
    if (!is_time_of_day(moment))
        return NULL;
    if (time - length > DAY - time && time < DAY)
        return error_advise(error_new(ERROR_SYSTEM, "%s is before the recording", moment->text),
                            "%s", describe_span(&arena, timeline, length));
    if (time + DAY > length)
        return NULL;
    return error_advise(
        error_new(ERROR_USAGE, "'%s' comes more than once in this recording", moment->text),
        "Add the date, as in '%.19s'.",
        clock_format_local(&arena, timeline->start + time, timeline->utc_offset));
}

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
    const struct timeline *timeline = recording_timeline(reader);
    int64_t from = options->from.text ? resolve(&options->from, timeline, -MINUTE) : 0;
    int64_t to = options->to.text ? resolve(&options->to, timeline, from) : 1000 * DAY, length = 0;
    /* A range by the clock can begin before the recording does. */
    if (is_time_of_day(&options->from) && is_time_of_day(&options->to) && to > DAY) {
        from -= DAY;
        to -= DAY;
    }
    if (to <= from)
        return error_new(ERROR_USAGE, "--to %s does not come after %s", options->to.text,
                         options->from.text ?: "the start");
    profile_begin(&summing->profile, timeline, (int64_t)(from > 0 ? from : 0), to > 0 ? to : 0);
    for (const struct tick *tick; (tick = recording_next(reader, INT64_MAX)); length = tick->time)
        profile_add(&summing->profile, tick);
    summing->span = describe_span(&options->arena, timeline, length);
    struct error *error = check_moment(&options->from, timeline, from, length)
                              ?: check_moment(&options->to, timeline, to, length);
    summing->misplaced |= error != NULL;
    return error;
}

static struct error *error_no_match(void)
{
    return error_advise(error_new(ERROR_SYSTEM, "no recorded thread matches"),
                        "`lwpstack report --no-group` lists them all.");
}

static struct error *explain_emptiness(const struct options *options, const struct summing *summing)
{
    const struct selection *selection = &options->profile.selection;
    if (!summing->profile.slots && (options->from.text || options->to.text))
        return error_advise(error_new(ERROR_SYSTEM, "nothing was recorded in that range of time"),
                            "%s", summing->span);
    if (!summing->profile.threads.count && (selection->pids.count || selection->threads.count))
        return error_no_match();
    return NULL;
}

int report_profile(struct options *options, const struct format *format, struct output *output)
{
    struct summing summing = {.profile.options = options->profile};
    struct profile *profile = &summing.profile;
    struct reading reading = {options, &profile->stacks, 0, 0};
    profile->options.keep_spans = format->needs_spans;
    visit_files(&reading, add_to_profile, &summing);
    profile->options.selection = options->profile.selection;
    profile_finish(profile);
    struct error *error = reading.opened ? explain_emptiness(options, &summing) : NULL;
    bool keep = reading.opened && reading.status != EXIT_USAGE && !summing.misplaced && !error;
    if (error)
        reading.status = report_error(error);
    if (keep && !profile->total)
        report_message("the profile is empty: no sample counts in this mode");
    options->layout.color = output_wants_color(output, options->color);
    if (keep)
        format->write_profile(output->stream, profile, &options->layout);
    error = output_close(output, keep);
    profile_clear(profile);
    return error ? report_error(error) : reading.status;
}

bool report_moment(const struct options *options, const struct format *format, FILE *out,
                   const struct timeline *timeline, int64_t time, const track_list *tracks)
{
    struct snapshot snapshot = {0};
    track_list chosen = {0};
    FOR_EACH (item, tracks) {
        const struct track *track = *item;
        if (selection_has(&options->profile.selection, track->program->process.pid, track->tid,
                          track->name))
            *LIST_PUSH(&snapshot.arena, &chosen) = *item;
    }
    snapshot_add_tracks(&snapshot, &chosen, timeline->start + time);
    bool is_text = format->write_snapshot == format_text;
    if (is_text)
        fprintf(out, "At %s, %s into the recording\n",
                clock_format_local(&snapshot.arena, timeline->start + time, timeline->utc_offset),
                clock_format_duration(&snapshot.arena, time));
    format->write_snapshot(out, &snapshot, &options->layout);
    fputs(is_text ? "\n" : "", out);
    arena_clear(&snapshot.arena);
    return chosen.count;
}

struct showing {
    const struct format *format;
    FILE *out;
    bool shown;
};

static struct error *show_moment(struct reading *reading, struct recording_reader *reader,
                                 void *context)
{
    SCOPED_ARENA(arena);
    struct showing *showing = context;
    const struct moment *at = &reading->options->at;
    const struct timeline *timeline = recording_timeline(reader);
    int64_t wanted = resolve(at, timeline, -MINUTE);
    struct tick before = {0};
    for (const struct tick *tick; (tick = recording_next(reader, wanted));)
        before = *tick;
    /* A tick that changed nothing has no line, unless ticks are a second or more apart. */
    int64_t time = timeline->interval < SECOND && wanted > before.time ? wanted : before.time;
    /* The tracks change as the rest is read, so the dump is made first and held back. */
    track_list tracks = recording_tracks(reader, &arena);
    char *text;
    size_t size;
    FILE *held = must_have(open_memstream(&text, &size));
    bool matched = report_moment(reading->options, showing->format, held, timeline, time, &tracks);
    fclose(held);

    bool outside = wanted < -MINUTE || (before.last && wanted > before.time) || !tracks.count;
    const struct tick *after = recording_next(reader, INT64_MAX);
    outside |= after && after->lost > before.lost &&
               wanted / timeline->interval >= (int64_t)(after->slot - (after->lost - before.lost));
    int64_t length = before.time;
    for (; after; after = outside || is_time_of_day(at) ? recording_next(reader, INT64_MAX) : NULL)
        length = after->time;
    struct error *error =
        outside ? error_advise(error_new(ERROR_SYSTEM, "nothing was recorded at %s", at->text),
                               "%s", describe_span(&arena, timeline, length))
                : check_moment(at, timeline, wanted, length);
    if (!error && matched)
        fwrite(text, 1, size, showing->out);
    showing->shown |= !error && matched;
    free(text);
    return error;
}

static int report_at(struct options *options, const struct format *format, struct output *output)
{
    struct stack_table stacks = {0};
    struct reading reading = {options, &stacks, 0, 0};
    options->layout.color = output_wants_color(output, options->color);
    struct showing showing = {format, output->stream, false};
    visit_files(&reading, show_moment, &showing);
    if (reading.opened && !showing.shown)
        reading.status = report_error(error_no_match());
    stack_table_clear(&stacks);
    struct error *error = output_close(output, showing.shown);
    return error ? report_error(error) : reading.status;
}

struct error *report_open_output(const struct options *options, const struct format *format,
                                 struct output *output)
{
    struct stat target, source;
    bool exists = options->output && stat(options->output, &target) == 0;
    FOR_EACH (path, &options->files) {
        if (exists && stat(*path, &source) == 0 && source.st_dev == target.st_dev &&
            source.st_ino == target.st_ino)
            return error_new(ERROR_USAGE, "cannot write %s: it is one of the recordings",
                             options->output);
    }
    if (format->binary && (!options->output || text_equal(options->output, "-")) &&
        isatty(STDOUT_FILENO))
        return error_new(ERROR_USAGE, "%s is not for a terminal: add -o NAME%s", format->name,
                         format->ending);
    return output_open(output, options->output);
}

static struct error *check_usage(const struct options *options, const struct format **format)
{
    TRY(format_choose(options, options->at.text ? FORMATS_SNAPSHOT : FORMATS_PROFILE, "text",
                      format));
    if (!options->files.count)
        return error_new(ERROR_USAGE, "no recording was named");
    if (options->at.text && options->profile_option)
        return error_new(ERROR_USAGE, "--at shows one moment, so %s does not go with it",
                         options->profile_option);
    return NULL;
}

int report_main(struct options *options)
{
    const struct format *format;
    struct output output;
    struct error *error =
        check_usage(options, &format) ?: report_open_output(options, format, &output);
    if (error)
        return report_error(error);
    return (options->at.text ? report_at : report_profile)(options, format, &output);
}
