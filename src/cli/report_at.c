/* `lwpstack report --at`: replays a recording up to one moment, and writes that moment as a dump.
 */
#include <stdlib.h>

#include "lwpstack/diagnose.h"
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
    diagnose_summarize(&snapshot);
    bool is_text = format->write_snapshot == format_text || format->write_snapshot == format_tree;
    if (is_text)
        fprintf(out, "At %s, %s into the recording\n",
                clock_format_local(&snapshot.arena, header->start + time, header->utc_offset),
                clock_format_duration(&snapshot.arena, time));
    format->write_snapshot(out, &snapshot, &options->display);
    if (is_text)
        fputs("\n", out);
    snapshot_clear(&snapshot);
    return chosen.count;
}

struct moment_output {
    const struct format *format;
    FILE *out;
    bool shown;
};

static struct error *show_moment(struct recording_input *input, struct recording_reader *reader,
                                 void *context)
{
    SCOPED_ARENA(arena);
    struct moment_output *destination = context;
    const struct moment *at = &input->options->at;
    const struct recording_header *header = recording_get_header(reader);
    int64_t requested = moment_resolve(at, header, -MINUTE);
    struct tick before = {0};
    for (const struct tick *tick; (tick = recording_next(reader, requested));)
        before = *tick;
    /* A recording leaves out ticks that changed nothing, so the last tick read still holds at the
     * requested time. With an interval of a second or more every tick is there, so its own time is
     * shown. */
    int64_t time = header->interval < SECOND && requested > before.time ? requested : before.time;
    /* Reading on changes the tracks, but is needed to check the moment. So the dump is written to a
     * buffer first. */
    track_list tracks = recording_tracks(reader, &arena);
    char *text;
    size_t size;
    FILE *buffer = check_allocation(open_memstream(&text, &size));
    bool matched =
        report_moment(input->options, destination->format, buffer, header, time, &tracks);
    fclose(buffer);

    bool outside = requested < -MINUTE || (before.last && requested > before.time) || !tracks.count;
    const struct tick *after = recording_next(reader, INT64_MAX);
    /* The moment may also fall into a gap of lost slots, for which no stack is known. */
    if (after && after->lost > before.lost) {
        uint64_t first_lost_slot = after->slot - (after->lost - before.lost);
        outside |= requested / header->interval >= (int64_t)first_lost_slot;
    }
    int64_t length = before.time;
    /* The rest is read only if the message or the check below needs the recording's length. */
    bool needs_length = outside || moment_is_time_of_day(at);
    while (after) {
        length = after->time;
        after = needs_length ? recording_next(reader, INT64_MAX) : NULL;
    }
    struct error *error;
    if (outside)
        error = error_set_remedy(error_new(ERROR_SYSTEM, "nothing was recorded at %s", at->text),
                                 "%s", recording_input_describe_span(&arena, header, length));
    else
        error = moment_check(at, header, requested, length);
    if (!error && matched) {
        fwrite(text, 1, size, destination->out);
        destination->shown = true;
    }
    free(text);
    return error;
}

int report_at(struct options *options, const struct format *format, struct output *output)
{
    struct stack_table stacks = {0};
    struct recording_input input = {.options = options, .stacks = &stacks};
    options->display.color = output_wants_color(output, options->color);
    struct moment_output destination = {.format = format, .out = output->stream};
    recording_input_visit(&input, show_moment, &destination);
    if (input.opened && !destination.shown)
        input.status = print_error(recording_input_no_match_error());
    stack_table_clear(&stacks);
    struct error *error = output_close(output, destination.shown);
    return error ? print_error(error) : input.status;
}
