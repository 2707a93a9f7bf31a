/* lwpstack report --at */
#include <stdlib.h>

#include "recording_input.h"

bool report_moment(const struct options *options, const struct format *format, FILE *out,
                   const struct recording_header *header, int64_t time, const track_list *tracks)
{
    struct snapshot snapshot = {0};
    track_list chosen = {0};
    FOR_EACH (item, tracks) {
        const struct thread_track *track = *item;
        if (thread_filter_matches(&options->profile.filter, track->program->process.pid, track->tid,
                                  track->name))
            *LIST_PUSH(&snapshot.arena, &chosen) = *item;
    }
    snapshot_add_tracks(&snapshot, &chosen, header->start + time);
    bool is_text = format->write_snapshot == format_text || format->write_snapshot == format_tree;
    if (is_text)
        fprintf(out, "At %s, %s into the recording\n",
                clock_format_local(&snapshot.arena, header->start + time, header->utc_offset),
                clock_format_duration(&snapshot.arena, time));
    format->write_snapshot(out, &snapshot, &options->display);
    fputs(is_text ? "\n" : "", out);
    snapshot_clear(&snapshot);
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
    const struct recording_header *header = recording_get_header(reader);
    int64_t wanted = moment_resolve(at, header, -MINUTE);
    struct tick before = {0};
    for (const struct tick *tick; (tick = recording_next(reader, wanted));)
        before = *tick;
    /* A tick that changed nothing has no line, unless ticks are a second or more apart. */
    int64_t time = header->interval < SECOND && wanted > before.time ? wanted : before.time;
    /* The tracks change as the rest is read, so the dump is made first and held back. */
    track_list tracks = recording_tracks(reader, &arena);
    char *text;
    size_t size;
    FILE *held = must_have(open_memstream(&text, &size));
    bool matched = report_moment(reading->options, showing->format, held, header, time, &tracks);
    fclose(held);

    bool outside = wanted < -MINUTE || (before.last && wanted > before.time) || !tracks.count;
    const struct tick *after = recording_next(reader, INT64_MAX);
    outside |= after && after->lost > before.lost &&
               wanted / header->interval >= (int64_t)(after->slot - (after->lost - before.lost));
    int64_t length = before.time;
    for (; after;
         after = outside || moment_is_time_of_day(at) ? recording_next(reader, INT64_MAX) : NULL)
        length = after->time;
    struct error *error =
        outside ? error_advise(error_new(ERROR_SYSTEM, "nothing was recorded at %s", at->text),
                               "%s", reading_describe_span(&arena, header, length))
                : moment_check(at, header, wanted, length);
    if (!error && matched)
        fwrite(text, 1, size, showing->out);
    showing->shown |= !error && matched;
    free(text);
    return error;
}

int report_at(struct options *options, const struct format *format, struct output *output)
{
    struct stack_table stacks = {0};
    struct reading reading = {options, &stacks, 0, 0};
    options->display.color = output_wants_color(output, options->color);
    struct showing showing = {format, output->stream, false};
    reading_visit(&reading, show_moment, &showing);
    if (reading.opened && !showing.shown)
        reading.status = print_error(reading_error_no_match());
    stack_table_clear(&stacks);
    struct error *error = output_close(output, showing.shown);
    return error ? print_error(error) : reading.status;
}
