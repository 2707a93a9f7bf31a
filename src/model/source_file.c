/* Splits a source file into lines, and computes its checksums. See model_source.h. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/model_code.h"
#include "lwpstack/model_source.h"

#define MAX_SHOWN_BYTES 160
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\f"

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

text_list source_read_lines(int fd, struct arena *arena)
{
    struct stat file;
    if (fd < 0 || BLOCKING(fstat(fd, &file)) != 0 || !S_ISREG(file.st_mode) ||
        (size_t)file.st_size > MAX_SOURCE_BYTES)
        return (text_list){0};
    char *text = arena_alloc(arena, (size_t)file.st_size + 1);
    if (BLOCKING(pread(fd, text, (size_t)file.st_size, 0)) != file.st_size)
        return (text_list){0};
    return split_lines(text, arena);
}

static size_t length_without_blanks(const char *line)
{
    size_t length = strlen(line);
    while (length && strchr(BLANKS, line[length - 1]))
        length--;
    return length;
}

uint32_t source_checksum(const text_list *lines)
{
    size_t count = lines->count;
    while (count && !length_without_blanks(lines->items[count - 1]))
        count--;
    uLong checksum = 0;
    for (size_t i = 0; i < count; i++) {
        const char *line = lines->items[i];
        checksum = crc32_z(checksum, (const Bytef *)line, length_without_blanks(line));
        checksum = crc32_z(checksum, (const Bytef *)"\n", 1);
    }
    return (uint32_t)checksum;
}

/* Equal lines of one function differ in how many of them come earlier. */
void source_compute_line_keys(struct source_file *file, const text_list *lines, struct arena *arena)
{
    static const char *const openings[] = {"def ", "async def ", "cpdef ", "class "};
    SCOPED_ARENA(scratch);
    struct {
        uint32_t function, count;
    } *seen = arena_alloc(&scratch, (UINT16_MAX + 1) * sizeof(*seen));
    uint32_t function = 0;
    FOR_EACH (item, lines) {
        const char *line = *item + strspn(*item, BLANKS);
        uint16_t hash = (uint16_t)crc32_z(0, (const Bytef *)line, length_without_blanks(line));
        function += text_starts_with_any(line, openings, COUNT_OF(openings));
        if (seen[hash].function != function)
            seen[hash].count = 0;
        seen[hash].function = function;
        *LIST_PUSH(arena, &file->line_keys) = (uint16_t)(hash + seen[hash].count++);
    }
}

const char *source_line_text(const text_list *lines, int number, struct arena *arena)
{
    if (number < 1 || (size_t)number > lines->count)
        return NULL;
    const char *line = lines->items[number - 1];
    line += strspn(line, BLANKS);
    size_t length = length_without_blanks(line);
    if (length <= MAX_SHOWN_BYTES)
        return length ? arena_strndup(arena, line, length) : NULL;
    return arena_printf(arena, "%.*s…", (int)text_char_boundary(line, MAX_SHOWN_BYTES), line);
}

bool frame_is_cython(const struct frame *frame)
{
    static const char *const endings[] = {".pyx", ".pxi", ".pxd", ".py"};
    for (size_t i = 0; frame->kind == FRAME_NATIVE && frame->file && i < COUNT_OF(endings); i++) {
        if (text_ends_with(frame->file, endings[i]))
            return true;
    }
    return false;
}

bool frame_has_source_file(const struct frame *frame)
{
    return (frame->kind == FRAME_PYTHON && frame->file && *frame->file != '<') ||
           frame_is_cython(frame);
}

bool frame_is_own_source(const struct frame *frame)
{
    if (!frame_has_source_file(frame))
        return false;
    if (frame->kind == FRAME_PYTHON)
        return frame_origin(frame) == OWN_PYTHON;
    /* A compiled module is whose code a Python module in its place would be. */
    return frame_origin(&(struct frame){.kind = FRAME_PYTHON, .file = frame->module}) == OWN_PYTHON;
}
