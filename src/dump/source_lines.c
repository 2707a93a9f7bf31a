/* Reads the text of the lines that own Python frames are on. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "process_dump.h"

#define MAX_FILE_BYTES ((size_t)4 << 20)
#define MAX_LINE_BYTES 160
#define MAX_FILES 64
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct source_file {
    const char *path;
    text_list lines; /* empty if the file cannot be used */
};

struct source_reader {
    struct process_dump *dump;
    LIST(struct source_file) files;
};

/* Python ends a line at a line feed, a carriage return, or both. */
static text_list split_lines(char *text, struct arena *arena)
{
    text_list lines = {0};
    if (text_starts_with(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    while (*text) {
        char *end = text + strcspn(text, "\r\n");
        *LIST_PUSH(arena, &lines) = text;
        text = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
    }
    return lines;
}

static text_list read_lines(struct process_dump *dump, const char *path)
{
    int fd CLEANUP(fd_close) = target_open_source(dump->inferior.target, path);
    struct stat file;
    if (fd < 0 || BLOCKING(fstat(fd, &file)) != 0 || (size_t)file.st_size > MAX_FILE_BYTES)
        return (text_list){0};
    char *text = arena_alloc(&dump->arena, (size_t)file.st_size + 1);
    if (BLOCKING(pread(fd, text, (size_t)file.st_size, 0)) != file.st_size)
        return (text_list){0};
    return split_lines(text, &dump->arena);
}

static const text_list *lines_of(struct source_reader *reader, const char *path)
{
    FOR_EACH (file, &reader->files) {
        if (text_equal(file->path, path))
            return &file->lines;
    }
    if (reader->files.count == MAX_FILES)
        return NULL;
    text_list lines = read_lines(reader->dump, path);
    *LIST_PUSH(&reader->dump->arena, &reader->files) = (struct source_file){path, lines};
    return &reader->files.items[reader->files.count - 1].lines;
}

static const char *shorten(const char *line, struct arena *arena)
{
    line += strspn(line, " \t\f");
    size_t length = strlen(line);
    while (length && strchr(" \t", line[length - 1]))
        length--;
    if (length <= MAX_LINE_BYTES)
        return length ? arena_strndup(arena, line, length) : NULL;
    return arena_printf(arena, "%.*s…", (int)text_char_boundary(line, MAX_LINE_BYTES), line);
}

static bool wants_source(const struct frame *frame)
{
    return frame_origin(frame) == OWN_PYTHON && frame->line > 0 && frame->file &&
           *frame->file != '<';
}

static struct error *read_work(struct tracer *tracer, void *context)
{
    (void)tracer;
    struct source_reader reader = {.dump = context};
    for (size_t i = 0; i < process_member_count(&reader.dump->process); i++) {
        FOR_EACH (frame, &process_member(&reader.dump->process, i)->frames) {
            const text_list *lines = wants_source(frame) ? lines_of(&reader, frame->file) : NULL;
            if (lines && (size_t)frame->line <= lines->count)
                frame->source = shorten(lines->items[frame->line - 1], &reader.dump->arena);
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
