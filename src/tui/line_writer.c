/* Defines the styles, and measures, escapes and clips text for ncurses. See line_writer.h. */
#include "line_writer.h"

#include <curses.h>
#include <limits.h>
#include <string.h>
#include <wchar.h>

#define DEFAULT_COLOR (-1)
#define ELLIPSIS "…"

static const struct style_definition {
    short foreground, background;
    attr_t with_color, without_color;
} styles[STYLE_COUNT] = {
    [STYLE_PLAIN] = {DEFAULT_COLOR, DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [STYLE_BOLD] = {DEFAULT_COLOR, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [STYLE_DIM] = {COLOR_CYAN, DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [STYLE_PYTHON] = {COLOR_GREEN, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [STYLE_GOOD] = {COLOR_GREEN, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [STYLE_ALERT] = {COLOR_YELLOW, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [STYLE_PROBLEM] = {COLOR_RED, DEFAULT_COLOR, A_BOLD, A_BOLD},
    [STYLE_HEADING] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_REVERSE},
    [STYLE_SELECTED] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
    [STYLE_BANNER] = {COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_REVERSE},
    [STYLE_FLAME_PYTHON] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_BOLD},
    [STYLE_FLAME_NATIVE] = {COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_NORMAL},
    [STYLE_FLAME_NOTE] = {COLOR_BLACK, COLOR_WHITE, A_NORMAL, A_NORMAL},
    [STYLE_FLAME_MATCH] = {COLOR_WHITE, COLOR_MAGENTA, A_BOLD, A_UNDERLINE},
    [STYLE_FLAME_SELECTED] = {COLOR_WHITE, COLOR_BLUE, A_BOLD, A_REVERSE},
};

bool line_writer_init_colors(void)
{
    if (!has_colors() || start_color() == ERR || use_default_colors() == ERR ||
        COLOR_PAIRS < STYLE_COUNT)
        return false;
    for (int style = 1; style < STYLE_COUNT; style++)
        init_pair((short)style, styles[style].foreground, styles[style].background);
    return true;
}

struct line_writer line_writer_at(struct canvas *canvas, const struct rect *rect, int line)
{
    int y = rect->y + line;
    bool exists = y >= 0 && y < LINES && line < rect->height && rect->height > 0;
    return (struct line_writer){
        .canvas = canvas,
        .x = rect->x,
        .y = y,
        .end = exists ? rect->x + rect->width : rect->x,
    };
}

int line_writer_room(const struct line_writer *writer)
{
    return writer->end > writer->x ? writer->end - writer->x : 0;
}

struct line_writer line_writer_split(struct line_writer *writer, int width)
{
    struct line_writer part = *writer;
    if (width > 0)
        writer->x += (int)min_i64(width, line_writer_room(writer));
    part.end = writer->x;
    return part;
}

/* What one character of a text becomes on the screen. */
struct glyph {
    wchar_t characters[12];
    int width;
};

static struct glyph ascii_glyph(const char *text)
{
    struct glyph glyph = {0};
    for (; text[glyph.width]; glyph.width++)
        glyph.characters[glyph.width] = (unsigned char)text[glyph.width];
    return glyph;
}

/* Decodes one character of UTF-8, and advances `*text`. A character that cannot be shown safely in
 * this locale becomes an ASCII substitute or a backslash escape. */
static struct glyph next_glyph(const char **text)
{
    static const struct {
        uint32_t code_point;
        const char *ascii;
    } ascii_fallbacks[] = {{U'…', "~"}, {U'›', ">"}, {U'─', "-"}, {U'│', "|"},
                           {U'▾', "v"}, {U'▴', "^"}, {U'×', "x"}};
    uint32_t code_point;
    size_t length = text_decode(*text, strnlen(*text, 4), &code_point);
    *text += length ?: 1;
    int width = length && !text_is_control(code_point) ? wcwidth((wchar_t)code_point) : -1;
    /* In some terminals, joiners and variation selectors change the width of the characters next to
     * them, so they are escaped. */
    bool joins = (code_point >= 0x200b && code_point <= 0x206f) || code_point >= 0xfe00;
    if (width > 0 || (width == 0 && !joins))
        return (struct glyph){{(wchar_t)code_point}, width};
    for (size_t i = 0; length && i < COUNT_OF(ascii_fallbacks); i++) {
        if (ascii_fallbacks[i].code_point == code_point)
            return ascii_glyph(ascii_fallbacks[i].ascii);
    }
    char escape[COUNT_OF((struct glyph){0}.characters)];
    if (length < 2)
        snprintf(escape, sizeof(escape), "\\x%02x", code_point);
    else if (code_point > 0xffff)
        snprintf(escape, sizeof(escape), "\\U%08x", code_point);
    else
        snprintf(escape, sizeof(escape), "\\u%04x", code_point);
    return ascii_glyph(escape);
}

int line_writer_measure(const char *text)
{
    int width = 0;
    while (*text && width < INT_MAX / 2)
        width += next_glyph(&text).width;
    return width;
}

text_list line_writer_wrap(struct canvas *canvas, const char *text, int width)
{
    text_list wrapped = {0};
    while (*text) {
        const char *end = text, *blank = NULL;
        for (int used = 0; *end;) {
            const char *next = end;
            if (*end == ' ')
                blank = end;
            used += next_glyph(&next).width;
            if (used > width && end > text)
                break;
            end = next;
        }
        if (*end && blank && blank > text)
            end = blank;
        *LIST_PUSH(&canvas->arena, &wrapped) =
            arena_strndup(&canvas->arena, text, (size_t)(end - text));
        text = *end == ' ' ? end + 1 : end;
    }
    return wrapped;
}

static void apply_style(const struct line_writer *writer, enum style style)
{
    style = writer->forced_style ?: style;
    bool color = writer->canvas->color;
    attr_set(color ? styles[style].with_color : styles[style].without_color,
             (short)(color ? style : 0), NULL);
}

/* Writes as much of `text` as fits into `room` columns. */
static void write_glyphs(struct line_writer *writer, const char *text, int room)
{
    int start = writer->x;
    if (room > 0)
        move(writer->y, writer->x);
    while (*text && room > 0) {
        struct glyph glyph = next_glyph(&text);
        if (writer->x + glyph.width > start + room)
            break;
        /* A combining character at the start of the text is dropped, since it would attach to
         * whatever was written before. */
        if (glyph.width || writer->x > start)
            addwstr(glyph.characters);
        writer->x += glyph.width;
    }
}

void line_writer_put(struct line_writer *writer, enum style style, const char *text)
{
    int room = line_writer_room(writer);
    bool truncated = room > 1 && line_writer_measure(text) > room;
    apply_style(writer, style);
    write_glyphs(writer, text, truncated ? room - line_writer_measure(ELLIPSIS) : room);
    if (truncated) {
        write_glyphs(writer, ELLIPSIS, line_writer_room(writer));
        line_writer_fill(writer, style, " ");
    }
}

void line_writer_put_tail(struct line_writer *writer, enum style style, const char *text)
{
    int excess = line_writer_measure(text) - line_writer_room(writer);
    if (excess > 0 && line_writer_room(writer) > 1) {
        line_writer_put(writer, style, ELLIPSIS);
        for (excess += line_writer_measure(ELLIPSIS); excess > 0 && *text;)
            excess -= next_glyph(&text).width;
    }
    line_writer_put(writer, style, text);
}

void line_writer_put_right(struct line_writer *writer, enum style style, const char *text)
{
    struct line_writer part = *writer;
    writer->end -= (int)min_i64(line_writer_measure(text), line_writer_room(writer));
    part.x = writer->end;
    line_writer_put(&part, style, text);
}

void line_writer_fill(struct line_writer *writer, enum style style, const char *character)
{
    apply_style(writer, style);
    for (int left = line_writer_room(writer); left; left--)
        write_glyphs(writer, character, line_writer_room(writer));
}

void line_writer_add_click_area(const struct line_writer *writer, int from, int code)
{
    *LIST_PUSH(&writer->canvas->arena, &writer->canvas->click_areas) = (struct click_area){
        .rect = {.x = from, .y = writer->y, .width = writer->x - from, .height = 1},
        .code = code,
    };
}
