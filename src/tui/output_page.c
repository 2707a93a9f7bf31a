#include "output_page.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAIL_BYTES ((size_t)256 << 10)
#define MAX_LINE 2000
#define TAB_STOP 8

/* The end of the escape sequence whose first byte after ESC is at `at`. None spans lines. */
static const char *skip_sequence(const char *at, const char *end)
{
    if (at == end)
        return at;
    if (*at == ']') {
        while (at < end && *at != '\a' && *at != '\033')
            at++;
        return at + (at < end && *at == '\a');
    }
    char first_final = *at == '[' ? '@' : '0';
    for (at += *at == '['; at < end && *at >= ' ' && *at < first_final;)
        at++;
    return at + (at < end);
}

static const char *clean_line(const char *at, const char *end, struct arena *arena)
{
    char line[MAX_LINE + TAB_STOP];
    size_t length = 0;
    bool returned = false;
    while (at < end) {
        char byte = *at++;
        if (byte == '\033') {
            at = skip_sequence(at, end);
        } else if (byte == '\r') {
            returned = true;
        } else if (byte == '\b') {
            length -= length > 0;
        } else if (byte && byte != '\a' && (returned || length < MAX_LINE)) {
            length = returned ? 0 : length;
            returned = false;
            do
                line[length++] = (char)(byte == '\t' ? ' ' : byte);
            while (byte == '\t' && length % TAB_STOP);
        }
    }
    return arena_strndup(arena, line, length);
}

static void fit(struct transcript *transcript)
{
    size_t count = transcript->lines.count;
    transcript->top = scroll_within(transcript->scrolled ? transcript->top : count, 0, count,
                                    transcript->area.height);
}

void transcript_parse(struct transcript *transcript, const char *bytes, size_t size)
{
    arena_reuse(&transcript->arena);
    transcript->lines = (text_list){0};
    for (size_t at = 0; at < size;) {
        const char *end = memchr(bytes + at, '\n', size - at) ?: bytes + size;
        *LIST_PUSH(&transcript->arena, &transcript->lines) =
            clean_line(bytes + at, end, &transcript->arena);
        at = (size_t)(end - bytes) + 1;
    }
    fit(transcript);
}

bool transcript_update(struct transcript *transcript, bool shown)
{
    struct stat file;
    if (transcript->fd < 0 || fstat(transcript->fd, &file) != 0)
        return false;
    bool grown = (uint64_t)file.st_size != transcript->size;
    transcript->size = (uint64_t)file.st_size;
    if (!shown || transcript->scrolled || transcript->size == transcript->size_read)
        return grown;
    SCOPED_ARENA(scratch);
    size_t wanted = min_u64(transcript->size, TAIL_BYTES);
    char *bytes = arena_reserve(&scratch, wanted);
    ssize_t count = pread(transcript->fd, bytes, wanted, (off_t)(transcript->size - wanted));
    transcript_parse(transcript, bytes, count < 0 ? 0 : (size_t)count);
    transcript->size_read = transcript->size;
    return true;
}

void transcript_place(struct transcript *transcript, struct rect page)
{
    transcript->area = rect_under_heading(page);
    fit(transcript);
}

void transcript_press(struct transcript *transcript, const struct press *press)
{
    size_t count = transcript->lines.count;
    int height = transcript->area.height;
    transcript->top =
        scroll_within(transcript->top, press_distance(press->code, height), count, height);
    transcript->scrolled = transcript->top + (size_t)height < count;
}
