/* Reads the text of the lines that own Python frames are on. */
#include "lwpstack/model_source.h"
#include "process_dump.h"

#define MAX_FILES 64

struct source_reader {
    struct process_dump *dump;
    LIST(struct source_file) files;
};

static const text_list *lines_of(struct source_reader *reader, const char *path)
{
    FOR_EACH (file, &reader->files) {
        if (text_equal(file->name, path))
            return &file->lines;
    }
    if (reader->files.count == MAX_FILES)
        return NULL;
    int fd CLEANUP(fd_close) = target_open_source(reader->dump->inferior.target, path);
    text_list lines = source_read_lines(fd, &reader->dump->arena);
    *LIST_PUSH(&reader->dump->arena, &reader->files) =
        (struct source_file){.name = path, .lines = lines};
    return &reader->files.items[reader->files.count - 1].lines;
}

static struct error *read_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct source_reader reader = {.dump = context};
    for (size_t i = 0; i < process_member_count(&reader.dump->process); i++) {
        FOR_EACH (frame, &process_member(&reader.dump->process, i)->frames) {
            const text_list *lines =
                frame->line && frame_is_own_source(frame) ? lines_of(&reader, frame->file) : NULL;
            if (lines)
                frame->source = source_line_text(lines, frame->line, &reader.dump->arena);
        }
    }
    return NULL;
}

void process_dump_read_source(struct process_dump *dump)
{
    if (!dump->capture.options.source || !dump->inferior.python || dump->process.core)
        return;
    /* The work changes nothing but the frames, so the dump can go on if a file server hangs. */
    error_free(tracer_run(dump->inferior.pid, dump->capture.options.timeout, read_work, dump));
}
