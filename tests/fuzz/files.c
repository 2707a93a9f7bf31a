/* The files that a user names: cores, JSON dumps and recordings, each all the way to the output. */
#include "fuzz.h"
#include "lwpstack/diagnose.h"
#include "lwpstack/dump.h"

/* A fault in a tracer would not end the fuzzer. */
WRAP(struct error *, tracer_run, pid_t pid, int64_t limit, tracer_work *work, void *context)
{
    (void)pid;
    (void)limit;
    return work(NULL, context);
}

WRAP(void, tracer_set_timeout, struct tracer *tracer, int64_t limit)
{
    (void)tracer;
    (void)limit;
}

void fuzz_core(struct reader input)
{
    struct snapshot snapshot CLEANUP(snapshot_clear) = {0};
    dump_postmortem(&(struct postmortem_source){.core = fuzz_file(input)},
                    &(struct capture_options){.details = true}, &snapshot);
    fuzz_write_snapshot(&snapshot, input.size);
}

void fuzz_dump(struct reader input)
{
    struct snapshot snapshot CLEANUP(snapshot_clear) = {0};
    struct input_file *source;
    error_free(input_file_open(fuzz_file(input), &source));
    input_file_kind(source);
    error_free(format_read_dumps(source, input.size & 16, &snapshot));
    input_file_close(source);
    diagnose(&snapshot);
    fuzz_write_snapshot(&snapshot, input.size);
}

static void note_damage(void *context, const char *message)
{
    (void)context;
    fuzz_touch(message);
}

static void add_up(struct recording_reader *reader, struct profile *profile, size_t choice)
{
    struct snapshot moment CLEANUP(snapshot_clear) = {0};
    profile_begin(profile, recording_get_header(reader), 0, 1000 * DAY);
    size_t count = 0;
    for (const struct tick *tick; (tick = recording_next(reader, INT64_MAX));) {
        profile_add(profile, tick);
        if (++count != choice % 3 + 1)
            continue;
        track_list tracks = recording_tracks(reader, &moment.arena);
        snapshot_add_tracks(&moment, &tracks, recording_get_header(reader)->start + tick->time);
        fuzz_write_snapshot(&moment, choice);
    }
}

void fuzz_recording(struct reader input)
{
    struct profile profile CLEANUP(profile_clear) = {
        .options = {input.size % 3, .keep_spans = true}};
    struct input_file *source;
    struct recording_reader *reader;
    error_free(input_file_open(fuzz_file(input), &source));
    struct error *error = recording_open(source, &profile.stacks, note_damage, NULL, &reader);
    if (!error)
        add_up(reader, &profile, input.size);
    recording_free(reader);
    profile_finish(&profile);
    if (!error)
        fuzz_write_profile(&profile, input.size);
    error_free(error);
}
