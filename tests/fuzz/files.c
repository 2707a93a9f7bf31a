/* Fuzzers for the files that a user names: cores, JSON dumps and recordings. Each input is read and
 * then written in every output format. The input's size picks the options, so that the input itself
 * is an ordinary file. */
#include "fuzz.h"
#include "lwpstack/diagnose.h"
#include "lwpstack/dump.h"
#include "trace/tracer.h"

/* Runs the tracer's work in this process, because a crash in a separate tracer process would not
 * stop the fuzzer. */
WRAP(struct error *, tracer_run, pid_t pid, int64_t timeout, tracer_work *work, void *context)
{
    (void)pid;
    (void)timeout;
    return work(&(struct tracer){.watcher_fd = -1}, context);
}

WRAP(void, tracer_set_timeout, struct tracer *tracer, int64_t timeout)
{
    (void)tracer;
    (void)timeout;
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
    struct input_file *input_file;
    error_free(input_file_open(fuzz_file(input), &input_file));
    input_file_kind(input_file);
    error_free(format_read_dumps(input_file, input.size & 16, &snapshot));
    input_file_close(input_file);
    diagnose(&snapshot);
    fuzz_write_snapshot(&snapshot, input.size);
}

static void touch_damage_message(void *context, const char *message)
{
    (void)context;
    fuzz_touch(message);
}

/* Adds every tick to the profile, and writes a snapshot at one of the first three ticks. */
static void read_ticks(struct recording_reader *reader, struct profile *profile, size_t choice)
{
    struct snapshot snapshot CLEANUP(snapshot_clear) = {0};
    profile_begin(profile, recording_get_header(reader), 0, 1000 * DAY);
    size_t count = 0;
    for (const struct tick *tick; (tick = recording_next(reader, INT64_MAX));) {
        profile_add(profile, tick);
        count++;
        if (count != choice % 3 + 1)
            continue;
        track_list tracks = recording_tracks(reader, &snapshot.arena);
        snapshot_add_tracks(&snapshot, &tracks, recording_get_header(reader)->start + tick->time);
        fuzz_write_snapshot(&snapshot, choice);
    }
}

void fuzz_recording(struct reader input)
{
    bool for_people = input.size / 3 % 2;
    struct profile profile CLEANUP(profile_clear) = {.options = {.mode = input.size % 3,
                                                                 .for_people = for_people,
                                                                 .keep_spans = !for_people,
                                                                 .keep_timeline = for_people}};
    struct input_file *input_file;
    struct recording_reader *reader;
    error_free(input_file_open(fuzz_file(input), &input_file));
    struct error *error =
        recording_open(input_file, &profile.stacks, touch_damage_message, NULL, &reader);
    if (!error)
        read_ticks(reader, &profile, input.size);
    recording_free(reader);
    profile_choose(&profile);
    if (!error)
        fuzz_write_profile(&profile, input.size);
    error_free(error);
}
