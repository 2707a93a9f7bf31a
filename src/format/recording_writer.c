/* Writes a recording, as lwpstack(5) specifies it. Lines collect in memory, and only a flush writes
 * to the file. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "json_parts.h"
#include "lwpstack/format.h"
#include "recording.h"

struct recording_writer {
    int fd;
    gzFile file;
    const char *name;
    const struct stack_table *stacks;
    FILE *buffer; /* a memory stream over `bytes` and `size` */
    char *bytes;
    size_t size;
    size_t frames_written, stacks_written;
    size_t earlier_frames, earlier_stacks; /* how many were written of earlier tables */
    /* The latest tick that was added, and the latest that got a line. Their lists are not valid. */
    struct tick latest, written;
    bool failed; /* a write failed, so nothing more is written */
};

struct recording_writer *recording_create(int fd, const char *name, bool compress,
                                          const struct recording_header *header,
                                          const struct stack_table *stacks)
{
    SCOPED_ARENA(scratch);
    struct recording_writer *writer = must_calloc(sizeof(*writer));
    /* "T" makes zlib write without compression. */
    writer->file = check_allocation(gzdopen(fd, compress ? "wb" : "wT"));
    writer->name = name;
    writer->stacks = stacks;
    writer->buffer = check_allocation(open_memstream(&writer->bytes, &writer->size));
    jsonv_write_line(writer->buffer,
                     json_pack("{s:s, s:i, s:o, s:s, s:I, s:I}", "lwpstack", "recording", "version",
                               RECORDING_VERSION, "host", jsonv_text(header->host), "time",
                               clock_format(&scratch, header->start), "utc_offset_s",
                               (json_int_t)(header->utc_offset / SECOND), "interval_ns",
                               (json_int_t)header->interval));
    writer->fd = fd;
    return writer;
}

void recording_change_table(struct recording_writer *writer)
{
    writer->earlier_frames += writer->frames_written;
    writer->earlier_stacks += writer->stacks_written;
    writer->frames_written = writer->stacks_written = 0;
}

static size_t stack_id(const struct recording_writer *writer, const struct stack *stack)
{
    return stack ? writer->earlier_stacks + stack->id : 0;
}

/* Defines the frames and stacks that were interned since the last call. */
static void add_new_frames_and_stacks(struct recording_writer *writer)
{
    const struct stack_table *table = writer->stacks;
    while (writer->frames_written < table->frames.count) {
        const struct frame *frame = table->frames.items[writer->frames_written++];
        size_t id = writer->earlier_frames + writer->frames_written;
        json_t *line = json_pack("{s:I}", "frame", (json_int_t)id);
        json_t *fields = jsonv_frame(frame, &(struct view){0});
        json_object_update(line, fields);
        json_decref(fields);
        /* The texts are interned, so equal texts have equal pointers. */
        if (frame->full_function != frame->function)
            jsonv_set_text(line, "full_function", frame->full_function);
        jsonv_write_line(writer->buffer, line);
    }
    while (writer->stacks_written < table->stacks.count) {
        const struct stack *stack = table->stacks.items[writer->stacks_written++];
        fprintf(writer->buffer, "{\"stack\":%zu,\"top\":%zu,\"caller\":%zu}\n",
                stack_id(writer, stack),
                writer->earlier_frames + stack_table_frame_id(stack->frame),
                stack_id(writer, stack->caller));
    }
}

static void add_program(FILE *out, const struct program *program)
{
    const struct process *process = &program->process;
    json_t *line = json_pack("{s:I, s:i, s:i, s:o}", "program", (json_int_t)program->id, "pid",
                             process->pid, "ppid", process->ppid, "cmdline",
                             jsonv_texts(process->cmdline.items, process->cmdline.count));
    jsonv_set_text(line, "python", process->python_version);
    struct process member = {0};
    job_role_apply(&program->role, &member);
    jsonv_add_process_ranks(line, &member);
    jsonv_set_number(line, "quota_percent", program->quota_percent);
    jsonv_write_line(out, line);
}

static void add_sample(const struct recording_writer *writer, const struct thread_track *track)
{
    FILE *out = writer->buffer;
    const struct sample *sample = &track->sample;
    fprintf(out, "[%zu,%zu,\"%c", track->id, stack_id(writer, sample->stack), sample->state);
    if (sample->holds_gil)
        putc(MARK_GIL, out);
    if (sample->awaits_gil)
        putc(MARK_AWAITS_GIL, out);
    if (sample->in_gc)
        putc(MARK_GC, out);
    if (sample->approximate)
        putc(MARK_APPROXIMATE, out);
    if (sample->read_running)
        putc(MARK_READ_RUNNING, out);
    putc('"', out);
    if (sample->native_truncated || sample->python_truncated || track->task_kind) {
        json_t *truncated = json_object();
        jsonv_set_text(truncated, "native", sample->native_truncated);
        jsonv_set_text(truncated, "python", sample->python_truncated);
        putc(',', out);
        jsonv_write(out, truncated);
    }
    if (track->task_kind)
        fprintf(out, ",%zu", sample->tasks);
    putc(']', out);
}

static void add_track(FILE *out, const struct thread_track *track)
{
    json_t *line = json_pack("{s:I, s:I, s:i, s:o}", "thread", (json_int_t)track->id, "of",
                             (json_int_t)track->program->id, "tid", track->tid, "name",
                             jsonv_text(track->name));
    jsonv_set_text(line, "task_kind", task_kind_name(track->task_kind));
    jsonv_write_line(out, line);
}

static void add_waits(FILE *out, const track_list *changed)
{
    bool any_known = false;
    FOR_EACH (track, changed)
        any_known |= (*track)->sample.wait_class;
    if (!any_known)
        return;
    fputs(",\"waits\":\"", out);
    FOR_EACH (track, changed)
        putc(WAIT_CLASS_LETTERS[(*track)->sample.wait_class], out);
    putc('"', out);
}

static void add_usage(FILE *out, const track_list *measured)
{
    FOR_EACH (track, measured)
        fprintf(out, "%s[%zu,%" PRId64 ",%" PRId64 "]",
                track == measured->items ? ",\"cpu\":[" : ",", (*track)->id,
                ((*track)->usage.running + MICROSECOND / 2) / MICROSECOND,
                ((*track)->usage.queued + MICROSECOND / 2) / MICROSECOND);
    if (measured->count)
        putc(']', out);
}

static void add_sources(FILE *out, const source_file_list *sources)
{
    FOR_EACH (item, sources) {
        const struct source_file *file = *item;
        json_t *value = json_object();
        jsonv_set_text(value, "file", file->name);
        jsonv_set_text(value, "path", file->path);
        jsonv_set_hex(value, "checksum", file->checksum);
        fputs(item == sources->items ? ",\"sources\":[" : ",", out);
        jsonv_write_members(out, value);
        FOR_EACH (key, &file->line_keys)
            fprintf(out, "%s%0*x", key == file->line_keys.items ? ",\"line_keys\":\"" : "",
                    LINE_KEY_DIGITS, *key);
        fputs(file->line_keys.count ? "\"}" : "}", out);
    }
    if (sources->count)
        putc(']', out);
}

/* Writes the tick's slot, time and counters, and leaves the JSON object open. */
static void begin_tick(struct recording_writer *writer, const struct tick *tick)
{
    fprintf(writer->buffer, "{\"tick\":%" PRIu64 ",\"us\":%" PRId64, tick->slot,
            tick->time / MICROSECOND);
    if (tick->late != writer->written.late)
        fprintf(writer->buffer, ",\"late\":%" PRIu64 ",\"lost\":%" PRIu64, tick->late, tick->lost);
    writer->written = *tick;
}

void recording_add(struct recording_writer *writer, const struct tick *tick)
{
    FILE *out = writer->buffer;
    writer->latest = *tick;
    FOR_EACH (program, &tick->programs)
        add_program(out, *program);
    FOR_EACH (load, &tick->loads) {
        json_t *line = json_pack("{s:o, s:I}", "load", jsonv_text(load->module), "of",
                                 (json_int_t)load->program->id);
        jsonv_set_hex(line, "bias", load->bias);
        jsonv_write_line(out, line);
    }
    FOR_EACH (track, &tick->named)
        add_track(out, *track);
    /* A tick that changed nothing needs no line, unless slots were lost: a reader takes lost slots
     * to be those immediately before the line that reports them. */
    if (!tick->changed.count && !tick->ended.count && !tick->measured.count &&
        !tick->sources.count && !tick->last && tick->lost == writer->written.lost)
        return;
    add_new_frames_and_stacks(writer);
    begin_tick(writer, tick);
    FOR_EACH (track, &tick->changed) {
        fputs(track == tick->changed.items ? ",\"set\":[" : ",", out);
        add_sample(writer, *track);
    }
    if (tick->changed.count)
        putc(']', out);
    add_waits(out, &tick->changed);
    add_usage(out, &tick->measured);
    add_sources(out, &tick->sources);
    FOR_EACH (track, &tick->ended)
        fprintf(out, "%s%zu", track == tick->ended.items ? ",\"ended\":[" : ",", (*track)->id);
    if (tick->ended.count)
        putc(']', out);
    fputs(tick->last ? ",\"end\":true}\n" : "}\n", out);
}

static struct error *write_error(struct recording_writer *writer)
{
    writer->failed = true;
    return error_set_remedy(error_from_errno("cannot write %s", writer->name),
                            "The recording ends here. What was written can be read.");
}

struct error *recording_flush(struct recording_writer *writer, bool count_ticks)
{
    if (count_ticks && writer->latest.slot != writer->written.slot) {
        begin_tick(writer, &writer->latest);
        fputs("}\n", writer->buffer);
    }
    fflush(writer->buffer);
    size_t size = writer->size;
    rewind(writer->buffer);
    if (!size || writer->failed)
        return NULL;
    if (gzfwrite(writer->bytes, 1, size, writer->file) != size ||
        gzflush(writer->file, Z_SYNC_FLUSH) != Z_OK)
        return write_error(writer);
    return NULL;
}

uint64_t recording_size(const struct recording_writer *writer)
{
    z_off_t size = gzoffset(writer->file);
    return (uint64_t)(size < 0 ? gztell(writer->file) : size);
}

void recording_abandon(struct recording_writer *writer)
{
    /* zlib has no way to close a file without writing to it, so its descriptor is first made one
     * that refuses writes. */
    int refusing CLEANUP(fd_close) = open("/", O_PATH | O_CLOEXEC);
    dup3(refusing, writer->fd, O_CLOEXEC);
    writer->failed = true;
    error_free(recording_close(writer));
}

struct error *recording_close(struct recording_writer *writer)
{
    struct error *error = recording_flush(writer, false);
    if (gzclose(writer->file) != Z_OK && !writer->failed)
        error = write_error(writer);
    fclose(writer->buffer);
    free(writer->bytes);
    free(writer);
    return error;
}
