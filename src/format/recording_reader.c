/* Reads a recording, tick by tick, as lwpstack(5) specifies it. A damaged line is reported and
 * skipped, and a placeholder stands in for anything that it should have defined. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "definition_table.h"
#include "input_file.h"
#include "json_parts.h"
#include "lwpstack/format.h"
#include "recording.h"
#include "stack_definition.h"

#define MAX_DAMAGE_MESSAGES 10
/* How far a tick's slot may be from the slot that its time implies. */
#define MAX_SLOT_ERROR 2
/* The longest recording. A year of nanoseconds, summed over about 290 threads, fits in int64_t. */
#define MAX_TIME (366 * DAY)

struct pending_rename {
    struct thread_track *track;
    const char *name;
};

struct recording_reader {
    struct input_file *input;
    struct stack_table *stacks;
    damage_handler *handler;
    void *context;
    size_t damage_count;

    struct arena arena;
    struct recording_header header;
    struct definition_table frames_by_id, stacks_by_id, programs_by_id, tracks_by_id;
    struct tick tick; /* the latest tick that was accepted */
    /* A new name takes effect with the next tick, which may be left for a later call. */
    LIST(struct pending_rename) pending_renames;
    bool has_tick;    /* at least one tick has been accepted */
    bool reread_line; /* the current line is a tick that was left for a later call */
};

static void report_damage(struct recording_reader *reader, const char *message)
{
    SCOPED_ARENA(scratch);
    reader->damage_count++;
    if (reader->damage_count > MAX_DAMAGE_MESSAGES)
        return;
    const char *suffix =
        reader->damage_count == MAX_DAMAGE_MESSAGES ? "; further faults are not listed" : "";
    reader->handler(reader->context,
                    arena_printf(&scratch, "%s, line %zu: %s%s", reader->input->path,
                                 reader->input->line_number, message, suffix));
}

/* Returns the placeholder for a frame or a stack that the file never defined. */
static const struct frame *lost_frame(struct recording_reader *reader)
{
    const char *name = "[lost from the recording]";
    return stack_table_intern_frame(reader->stacks,
                                    &(struct frame){.function = name, .full_function = name});
}

/* ID 0 is the empty stack, NULL. A missing stack is reported once, and gets a placeholder. */
static const struct stack *find_stack(struct recording_reader *reader, json_int_t id)
{
    const struct stack *stack = definition_table_find(&reader->stacks_by_id, id);
    if (stack || !id)
        return stack;
    report_damage(reader, "it refers to a stack that is missing");
    stack = stack_table_push(reader->stacks, NULL, lost_frame(reader));
    definition_table_set(&reader->stacks_by_id, id, stack);
    return stack;
}

static struct program *add_program(struct recording_reader *reader, json_int_t id)
{
    struct program *program = arena_alloc(&reader->arena, sizeof(*program));
    *program = (struct program){.id = (size_t)id, .process.host = reader->header.host};
    definition_table_set(&reader->programs_by_id, id, program);
    return program;
}

static struct thread_track *add_track(struct recording_reader *reader, json_int_t id,
                                      json_int_t program_id)
{
    struct program *program = definition_table_find(&reader->programs_by_id, program_id)
                                  ?: add_program(reader, program_id);
    struct thread_track *track = arena_alloc(&reader->arena, sizeof(*track));
    *track = (struct thread_track){.id = (size_t)id, .name = "?", .program = program};
    definition_table_set(&reader->tracks_by_id, id, track);
    return track;
}

static bool read_frame(struct recording_reader *reader, const json_t *line, json_int_t id)
{
    struct frame frame;
    bool valid = jsonv_read_frame(line, &frame);
    if (valid)
        definition_table_set(&reader->frames_by_id, id,
                             stack_table_intern_frame(reader->stacks, &frame));
    return valid;
}

static void define_stack(struct recording_reader *reader, json_int_t id, json_int_t top,
                         json_int_t caller)
{
    if (!definition_table_find(&reader->frames_by_id, top)) {
        report_damage(reader, "it refers to a frame that is missing");
        definition_table_set(&reader->frames_by_id, top, lost_frame(reader));
    }
    definition_table_set(&reader->stacks_by_id, id,
                         stack_table_push(reader->stacks, find_stack(reader, caller),
                                          definition_table_find(&reader->frames_by_id, top)));
}

static bool read_stack(struct recording_reader *reader, const json_t *line, json_int_t id)
{
    json_int_t top = jsonv_get_number(line, "top", LLONG_MAX),
               caller = jsonv_get_number(line, "caller", id - 1);
    if (top < 0 || caller < 0)
        return false;
    define_stack(reader, id, top, caller);
    return true;
}

static bool scan_stack(struct recording_reader *reader)
{
    struct stack_definition stack;
    bool is_plain = stack_definition_scan(reader->input->line, reader->input->line_length, &stack);
    if (is_plain)
        define_stack(reader, stack.id, stack.top, stack.caller);
    return is_plain;
}

static bool read_program(struct recording_reader *reader, const json_t *line, json_int_t id)
{
    json_int_t pid = jsonv_get_number(line, "pid", INT_MAX),
               ppid = jsonv_get_number(line, "ppid", INT_MAX);
    if (pid < 0 || ppid < 0)
        return false;
    struct program *program =
        definition_table_find(&reader->programs_by_id, id) ?: add_program(reader, id);
    program->process = (struct process){
        .host = reader->header.host,
        .pid = (pid_t)pid,
        .ppid = (pid_t)ppid,
        .python_version = stack_table_intern_text(reader->stacks, jsonv_get_text(line, "python")),
    };
    struct process member = {0};
    jsonv_read_process_ranks(line, &member, &reader->arena);
    program->role = job_role_of(&member);
    job_role_apply(&program->role, &program->process);
    program->quota_percent = jsonv_get_int(line, "quota_percent");
    const json_t *cmdline = json_object_get(line, "cmdline");
    for (size_t i = 0; i < json_array_size(cmdline); i++)
        *LIST_PUSH(&reader->arena, &program->process.cmdline) = stack_table_intern_text(
            reader->stacks, json_string_value(json_array_get(cmdline, i)) ?: "");
    *LIST_PUSH(&reader->arena, &reader->tick.programs) = program;
    return true;
}

static bool read_load(struct recording_reader *reader, const json_t *line)
{
    struct program *program =
        definition_table_find(&reader->programs_by_id, jsonv_get_number(line, "of", LLONG_MAX));
    if (!program || !jsonv_get_text(line, "load") || !jsonv_get_text(line, "bias"))
        return false;
    *LIST_PUSH(&reader->arena, &program->loads) = (struct module_load){
        .program = program,
        .module = stack_table_intern_text(reader->stacks, jsonv_get_text(line, "load")),
        .bias = jsonv_get_hex(line, "bias"),
    };
    return true;
}

static bool read_thread(struct recording_reader *reader, const json_t *line, json_int_t id)
{
    json_int_t program = jsonv_get_number(line, "of", LLONG_MAX),
               tid = jsonv_get_number(line, "tid", INT_MAX);
    if (program < 0 || tid < 0 || !jsonv_get_text(line, "name"))
        return false;
    if (!definition_table_find(&reader->programs_by_id, program))
        report_damage(reader, "it refers to a program that is missing");
    struct thread_track *track =
        definition_table_find(&reader->tracks_by_id, id) ?: add_track(reader, id, program);
    track->tid = (pid_t)tid;
    track->task_kind = jsonv_read_task_kind(line, "task_kind");
    *LIST_PUSH(&reader->arena, &reader->pending_renames) = (struct pending_rename){
        .track = track,
        .name = stack_table_intern_text(reader->stacks, jsonv_get_text(line, "name")),
    };
    return true;
}

static void apply_renames(struct recording_reader *reader)
{
    FOR_EACH (pending, &reader->pending_renames) {
        pending->track->name = pending->name;
        *LIST_PUSH(&reader->arena, &reader->tick.named) = pending->track;
    }
    reader->pending_renames.count = 0;
}

static void read_sample(struct recording_reader *reader, const json_t *item, char wait_letter)
{
    json_int_t id = jsonv_to_number(json_array_get(item, 0), LLONG_MAX);
    json_int_t stack = jsonv_to_number(json_array_get(item, 1), LLONG_MAX);
    const char *marks = json_string_value(json_array_get(item, 2));
    if (id < 0 || stack < 0 || !marks || !isalpha((unsigned char)marks[0])) {
        report_damage(reader, "a sample is malformed, so its thread keeps its earlier stack");
        return;
    }
    struct thread_track *track = definition_table_find(&reader->tracks_by_id, id);
    if (!track) {
        report_damage(reader, "it refers to a thread that is missing");
        track = add_track(reader, id, 0);
    }
    const json_t *truncated = json_array_get(item, 3);
    size_t wait_class = strcspn(WAIT_CLASS_LETTERS, (char[]){wait_letter, '\0'});
    track->sample = (struct sample){
        .stack = find_stack(reader, stack),
        .native_truncated =
            stack_table_intern_text(reader->stacks, jsonv_get_text(truncated, "native")),
        .python_truncated =
            stack_table_intern_text(reader->stacks, jsonv_get_text(truncated, "python")),
        .state = marks[0],
        .holds_gil = strchr(marks + 1, MARK_GIL),
        .awaits_gil = strchr(marks + 1, MARK_AWAITS_GIL),
        .in_gc = strchr(marks + 1, MARK_GC),
        .approximate = strchr(marks + 1, MARK_APPROXIMATE),
        .read_running = strchr(marks + 1, MARK_READ_RUNNING),
        .wait_class = wait_class < WAIT_CLASSES ? wait_class : WAIT_CLASS_UNKNOWN,
        .tasks = (size_t)max_i64(jsonv_to_number(json_array_get(item, 4), MAX_SAMPLED_TASKS), 0),
    };
    *LIST_PUSH(&reader->arena, &reader->tick.changed) = track;
}

/* Fills `tick` with the reader's current tick, updated with the slot, time and counters of `line`.
 * Returns false if those are missing, or contradict each other or the previous tick. */
static bool read_tick_counters(const struct recording_reader *reader, const json_t *line,
                               struct tick *tick)
{
    const struct tick *previous = &reader->tick;
    int64_t interval = reader->header.interval;
    json_int_t slot = jsonv_get_number(line, "tick", MAX_TIME / interval + 1);
    json_int_t micros = jsonv_get_number(line, "us", MAX_TIME / MICROSECOND);
    bool has_late = json_object_get(line, "late");
    json_int_t late = has_late ? jsonv_get_number(line, "late", slot) : (json_int_t)previous->late;
    json_int_t lost = has_late ? jsonv_get_number(line, "lost", late) : (json_int_t)previous->lost;
    *tick = *previous;
    tick->slot = (uint64_t)slot;
    tick->time = micros * MICROSECOND;
    tick->late = (uint64_t)late;
    tick->lost = (uint64_t)lost;
    tick->last = json_is_true(json_object_get(line, "end"));
    bool in_order = slot >= (json_int_t)previous->slot && tick->time >= previous->time &&
                    late >= (json_int_t)previous->late && lost >= (json_int_t)previous->lost;
    if (!in_order || tick->lost - previous->lost > tick->slot - previous->slot)
        return false;
    /* A corrupted digit in either the slot or the time makes the two disagree. */
    return llabs(tick->time / interval - slot) <= MAX_SLOT_ERROR;
}

static void read_usage(struct recording_reader *reader, const json_t *item)
{
    struct thread_track *track = definition_table_find(
        &reader->tracks_by_id, jsonv_to_number(json_array_get(item, 0), LLONG_MAX));
    /* No thread can have used more time than the recording has lasted, give or take a tick. */
    json_int_t limit = (reader->tick.time + MINUTE) / MICROSECOND;
    json_int_t running = jsonv_to_number(json_array_get(item, 1), limit),
               queued = jsonv_to_number(json_array_get(item, 2), LLONG_MAX);
    if (!track || running < 0 || queued < 0) {
        report_damage(reader, "a thread's CPU time is malformed, and is left out");
        return;
    }
    track->usage = (struct cpu_usage){running * MICROSECOND, min_i64(queued, limit) * MICROSECOND};
    *LIST_PUSH(&reader->arena, &reader->tick.measured) = track;
}

/* The file is kept with the stacks, as it must outlive the reader. */
static void read_source(struct recording_reader *reader, const json_t *item)
{
    struct arena *arena = &reader->stacks->arena;
    if (!jsonv_get_text(item, "file") || !jsonv_get_text(item, "checksum"))
        return;
    struct source_file *file = arena_reserve(arena, sizeof(*file));
    *file = (struct source_file){
        .name = stack_table_intern_text(reader->stacks, jsonv_get_text(item, "file")),
        .path = stack_table_intern_text(reader->stacks, jsonv_get_text(item, "path")),
        .checksum = (uint32_t)jsonv_get_hex(item, "checksum")};
    const char *keys = jsonv_get_text(item, "line_keys") ?: "";
    for (; strnlen(keys, LINE_KEY_DIGITS) == LINE_KEY_DIGITS; keys += LINE_KEY_DIGITS) {
        char digits[LINE_KEY_DIGITS + 1] = {0};
        memcpy(digits, keys, LINE_KEY_DIGITS);
        *LIST_PUSH(arena, &file->line_keys) = (uint16_t)strtoul(digits, NULL, 16);
    }
    *LIST_PUSH(&reader->arena, &reader->tick.sources) = file;
}

static void read_changes(struct recording_reader *reader, const json_t *line)
{
    const json_t *samples = json_object_get(line, "set"), *ended = json_object_get(line, "ended");
    const char *waits = jsonv_get_text(line, "waits") ?: "";
    size_t index;
    const json_t *item;
    json_array_foreach (samples, index, item) {
        read_sample(reader, item, *waits);
        waits += *waits != '\0';
    }
    json_array_foreach (json_object_get(line, "cpu"), index, item)
        read_usage(reader, item);
    json_array_foreach (json_object_get(line, "sources"), index, item)
        read_source(reader, item);
    for (size_t i = 0; i < json_array_size(ended); i++) {
        struct thread_track *track = definition_table_find(
            &reader->tracks_by_id, jsonv_to_number(json_array_get(ended, i), LLONG_MAX));
        if (track) {
            /* recording_tracks takes a state of 0 to mean that the thread is not alive. */
            track->sample.state = 0;
            *LIST_PUSH(&reader->arena, &reader->tick.ended) = track;
        }
    }
}

/* Reads a line that defines a stack, frame, thread, program or module load. Returns false if the
 * line is none of those, or is damaged. */
static bool read_definition(struct recording_reader *reader, const json_t *line)
{
    static const struct {
        const char *key;
        bool (*read)(struct recording_reader *reader, const json_t *line, json_int_t id);
    } kinds[] = {{"stack", read_stack},
                 {"frame", read_frame},
                 {"thread", read_thread},
                 {"program", read_program}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        json_int_t id = jsonv_get_number(line, kinds[i].key, LLONG_MAX);
        if (id > 0)
            return kinds[i].read(reader, line, id);
    }
    return read_load(reader, line);
}

static bool is_blank(const struct input_file *input)
{
    for (size_t i = 0; i < input->line_length; i++) {
        if (!isspace((unsigned char)input->line[i]))
            return false;
    }
    return true;
}

/* Parses the next line that is not blank, nor one that scan_stack takes, into `*line`, which the
 * caller releases. `*line` is NULL if the line is too long or is not JSON. Returns false at the end
 * of the file. */
static bool next_line(struct recording_reader *reader, json_t **line)
{
    struct input_file *input = reader->input;
    do {
        if (!reader->reread_line && !input_file_read_line(input))
            return false;
        reader->reread_line = false;
    } while (is_blank(input) ||
             (reader->header.interval && !reader->tick.last && scan_stack(reader)));
    *line = input->line_too_long ? NULL : json_loadb(input->line, input->line_length, 0, NULL);
    return true;
}

/* Makes up the last tick of a recording that has none. It is one slot after the latest tick, so
 * that the samples of that tick count once. */
static const struct tick *end_truncated(struct recording_reader *reader)
{
    SCOPED_ARENA(scratch);
    struct tick *tick = &reader->tick;
    apply_renames(reader);
    /* This message must appear even if the limit on messages was reached. */
    reader->damage_count = 0;
    const char *reason = input_file_error_text(reader->input)
                             ?: "the recording has no end, so it was cut or is still being written";
    report_damage(reader, arena_printf(&scratch, "%s; the %s before that are reported", reason,
                                       clock_format_duration(&scratch, tick->time)));
    if (reader->has_tick) {
        tick->slot++;
        tick->time += reader->header.interval;
    }
    tick->last = true;
    return tick;
}

const struct tick *recording_next(struct recording_reader *reader, int64_t until)
{
    if (reader->tick.last)
        return NULL;
    tick_clear(&reader->tick);
    for (json_t *line; next_line(reader, &line); json_decref(line)) {
        struct tick tick;
        if (!json_object_get(line, "tick") && read_definition(reader, line))
            continue;
        if (!read_tick_counters(reader, line, &tick)) {
            report_damage(reader, reader->input->line_too_long
                                      ? "damaged: it is too long, at over 16 MiB, and was skipped"
                                      : "damaged and skipped; a thread that changed in this line "
                                        "keeps its earlier stack");
            continue;
        }
        reader->reread_line = tick.time > until && reader->has_tick;
        if (!reader->reread_line) {
            reader->tick = tick;
            reader->has_tick = true;
            apply_renames(reader);
            read_changes(reader, line);
        }
        json_decref(line);
        if (reader->tick.last && next_line(reader, &line)) {
            json_decref(line);
            report_damage(reader,
                          "more follows the end of the recording, and is not read; give each "
                          "recording as a file of its own");
        }
        return reader->reread_line ? NULL : &reader->tick;
    }
    return end_truncated(reader);
}

static struct error *header_error(const struct recording_reader *reader, const char *reason,
                                  const char *remedy)
{
    return error_set_remedy(error_new(ERROR_UNSUPPORTED, "cannot read %s, line %zu: %s",
                                      reader->input->path, reader->input->line_number ?: 1, reason),
                            "%s", remedy);
}

static struct error *read_header(struct recording_reader *reader, const json_t *line)
{
    const char *how_to_make = "Make a recording with `lwpstack record -o NAME.lwps`, or a dump "
                              "with `lwpstack dump -o NAME.json`.";
    const char *start = reader->input->line;
    /* These are the two byte order marks of UTF-16. */
    if (reader->input->line_length >= 2 &&
        (!memcmp(start, "\xff\xfe", 2) || !memcmp(start, "\xfe\xff", 2)))
        return header_error(reader, "it is in UTF-16",
                            "Convert it with `iconv -f UTF-16 -t UTF-8`.");
    if (json_object_get(line, "schema"))
        return header_error(
            reader, "it is a dump, not a recording",
            "Run `lwpstack report` once for the dumps and once for the recordings.");
    if (!text_equal(jsonv_get_text(line, "lwpstack"), "recording"))
        return header_error(reader, "it is neither a recording nor a JSON dump", how_to_make);
    json_int_t version = jsonv_get_number(line, "version", INT_MAX);
    if (version > RECORDING_VERSION)
        return header_error(reader, "a later version of lwpstack made it",
                            "Upgrade lwpstack to read it.");

    struct time_of_day time;
    json_int_t offset = json_integer_value(json_object_get(line, "utc_offset_s"));
    json_int_t interval = jsonv_get_number(line, "interval_ns", MAX_TIME);
    if (version < 1 || interval < 1 || offset < -DAY / SECOND || offset > DAY / SECOND ||
        !clock_parse_time_of_day(jsonv_get_text(line, "time") ?: "", &time) || !time.has_date)
        return header_error(reader, "its header is damaged",
                            "The manual page lwpstack(5) describes the header.");
    reader->header = (struct recording_header){
        .host = stack_table_intern_text(reader->stacks, jsonv_get_text(line, "host") ?: ""),
        .start = time.time - time.utc_offset,
        .utc_offset = offset * SECOND,
        .interval = interval,
    };
    return NULL;
}

struct error *recording_open(struct input_file *input, struct stack_table *stacks,
                             damage_handler *handler, void *context,
                             struct recording_reader **opened)
{
    struct recording_reader *reader = must_calloc(sizeof(*reader));
    *opened = reader;
    *reader = (struct recording_reader){
        .input = input, .stacks = stacks, .handler = handler, .context = context};
    json_t *line;
    if (!next_line(reader, &line))
        return error_new(ERROR_UNSUPPORTED, "cannot read %s: %s", input->path,
                         input_file_error_text(reader->input) ?: "it is empty");
    struct error *error = read_header(reader, line);
    json_decref(line);
    return error;
}

void recording_free(struct recording_reader *reader)
{
    definition_table_clear(&reader->frames_by_id);
    definition_table_clear(&reader->stacks_by_id);
    definition_table_clear(&reader->programs_by_id);
    definition_table_clear(&reader->tracks_by_id);
    input_file_close(reader->input);
    arena_clear(&reader->arena);
    free(reader);
}

const struct recording_header *recording_get_header(const struct recording_reader *reader)
{
    return &reader->header;
}

track_list recording_tracks(const struct recording_reader *reader, struct arena *arena)
{
    track_list tracks = {0};
    FOR_EACH (value, &reader->tracks_by_id.values) {
        struct thread_track *track = *value;
        if (track->sample.state)
            *LIST_PUSH(arena, &tracks) = track;
    }
    return tracks;
}
