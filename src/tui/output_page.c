/* Reads the end of a launched command's output, and turns it into plain lines. See
 * output_page.h. */
#include "output_page.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAIL_BYTES ((size_t)256 << 10)
#define LINE_MAX_BYTES 2000
#define TAB_STOP 8

/* Returns the end of the escape sequence whose first byte after ESC is at `at`. `end` is the end of
 * the line, and no sequence continues past it. */
static const char *skip_escape_sequence(const char *at, const char *end)
{
    if (at == end)
        return at;
    if (*at == ']') {
        while (at < end && *at != '\a' && *at != '\033')
            at++;
        return at < end && *at == '\a' ? at + 1 : at;
    }
    char first_final = '0';
    if (*at == '[') {
        first_final = '@';
        at++;
    }
    while (at < end && *at >= ' ' && *at < first_final)
        at++;
    return at < end ? at + 1 : at;
}

static const char *clean_line(const char *at, const char *end, struct arena *arena)
{
    char line[LINE_MAX_BYTES + TAB_STOP];
    size_t length = 0;
    bool after_cr = false;
    while (at < end) {
        char byte = *at++;
        if (byte == '\033') {
            at = skip_escape_sequence(at, end);
        } else if (byte == '\r') {
            after_cr = true;
        } else if (byte == '\b') {
            if (length)
                length--;
        } else if (byte && byte != '\a' && (after_cr || length < LINE_MAX_BYTES)) {
            if (after_cr)
                length = 0;
            after_cr = false;
            do
                line[length++] = (char)(byte == '\t' ? ' ' : byte);
            while (byte == '\t' && length % TAB_STOP);
        }
    }
    return arena_strndup(arena, line, length);
}

static void update_scroll(struct output_page *page)
{
    size_t count = page->lines.count;
    page->top = scroll_by(page->scrolled ? page->top : count, 0, count, page->area.height);
}

void output_page_parse(struct output_page *page, const char *bytes, size_t size)
{
    arena_reuse(&page->arena);
    page->lines = (text_list){0};
    for (size_t at = 0; at < size;) {
        const char *end = memchr(bytes + at, '\n', size - at) ?: bytes + size;
        *LIST_PUSH(&page->arena, &page->lines) = clean_line(bytes + at, end, &page->arena);
        at = (size_t)(end - bytes) + 1;
    }
    update_scroll(page);
}

bool output_page_update(struct output_page *page, bool shown)
{
    struct stat file;
    if (page->fd < 0 || fstat(page->fd, &file) != 0)
        return false;
    bool grown = (uint64_t)file.st_size != page->size;
    page->size = (uint64_t)file.st_size;
    if (!shown || page->scrolled || page->size == page->size_read)
        return grown;
    SCOPED_ARENA(scratch);
    size_t wanted = min_u64(page->size, TAIL_BYTES);
    char *bytes = arena_reserve(&scratch, wanted);
    ssize_t count = pread(page->fd, bytes, wanted, (off_t)(page->size - wanted));
    output_page_parse(page, bytes, count < 0 ? 0 : (size_t)count);
    page->size_read = page->size;
    return true;
}

void output_page_resize(struct output_page *page, struct rect body)
{
    page->area = rect_under_heading(body);
    update_scroll(page);
}

void output_page_handle_key(struct output_page *page, const struct key_press *press)
{
    size_t count = page->lines.count;
    int height = page->area.height;
    page->top = scroll_by(page->top, key_distance(press->code, height), count, height);
    page->scrolled = page->top + (size_t)height < count;
}
