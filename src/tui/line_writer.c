#include "line_writer.h"

#include <curses.h>
#include <limits.h>
#include <string.h>
#include <wchar.h>

#define DEFAULT (-1)
#define ELLIPSIS "…"

static const struct recipe {
    short foreground, background;
    attr_t with_color, without;
} recipes[INKS] = {
    [INK_PLAIN] = {DEFAULT, DEFAULT, A_NORMAL, A_NORMAL},
    [INK_BOLD] = {DEFAULT, DEFAULT, A_BOLD, A_BOLD},
    [INK_DIM] = {COLOR_CYAN, DEFAULT, A_NORMAL, A_NORMAL},
    [INK_PYTHON] = {COLOR_GREEN, DEFAULT, A_BOLD, A_BOLD},
    [INK_GOOD] = {COLOR_GREEN, DEFAULT, A_BOLD, A_BOLD},
    [INK_ALERT] = {COLOR_YELLOW, DEFAULT, A_BOLD, A_BOLD},
    [INK_PROBLEM] = {COLOR_RED, DEFAULT, A_BOLD, A_BOLD},
    [INK_HEADING] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_REVERSE},
    [INK_SELECTED] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
    [INK_BANNER] = {COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_REVERSE},
    [INK_FLAME_PYTHON] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_BOLD},
    [INK_FLAME_NATIVE] = {COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_NORMAL},
    [INK_FLAME_NOTE] = {COLOR_BLACK, COLOR_WHITE, A_NORMAL, A_NORMAL},
    [INK_FLAME_MATCH] = {COLOR_WHITE, COLOR_MAGENTA, A_BOLD, A_UNDERLINE},
    [INK_FLAME_SELECTED] = {COLOR_WHITE, COLOR_BLUE, A_BOLD, A_REVERSE},
};

bool pen_mix_inks(void)
{
    if (!has_colors() || start_color() == ERR || use_default_colors() == ERR || COLOR_PAIRS < INKS)
        return false;
    for (int ink = 1; ink < INKS; ink++)
        init_pair((short)ink, recipes[ink].foreground, recipes[ink].background);
    return true;
}

struct pen pen_at(struct canvas *canvas, const struct rect *rect, int line)
{
    int y = rect->y + line;
    bool exists = y >= 0 && y < LINES && line < rect->height && rect->height > 0;
    return (struct pen){canvas, rect->x, y, rect->x + (exists ? rect->width : 0), INK_PLAIN};
}

int pen_room(const struct pen *pen)
{
    return pen->end > pen->x ? pen->end - pen->x : 0;
}

struct pen pen_split(struct pen *pen, int width)
{
    struct pen part = *pen;
    part.end = pen->x += (int)min_i64(width > 0 ? width : 0, pen_room(pen));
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

static struct glyph next_glyph(const char **text)
{
    static const struct {
        uint32_t code_point;
        const char *ascii;
    } stand_ins[] = {{U'…', "~"}, {U'›', ">"}, {U'─', "-"}, {U'│', "|"},
                     {U'▾', "v"}, {U'▴', "^"}, {U'×', "x"}};
    uint32_t code_point;
    size_t length = text_decode(*text, strnlen(*text, 4), &code_point);
    *text += length ?: 1;
    int width = length && !text_is_control(code_point) ? wcwidth((wchar_t)code_point) : -1;
    /* Joiners and variation selectors change the width of their neighbours, in some terminals. */
    bool joins = (code_point >= 0x200b && code_point <= 0x206f) || code_point >= 0xfe00;
    if (width > 0 || (width == 0 && !joins))
        return (struct glyph){{(wchar_t)code_point}, width};
    for (size_t i = 0; length && i < COUNT_OF(stand_ins); i++) {
        if (stand_ins[i].code_point == code_point)
            return ascii_glyph(stand_ins[i].ascii);
    }
    char escape[COUNT_OF((struct glyph){0}.characters)];
    snprintf(escape, sizeof(escape),
             length < 2            ? "\\x%02x"
             : code_point > 0xffff ? "\\U%08x"
                                   : "\\u%04x",
             code_point);
    return ascii_glyph(escape);
}

int pen_measure(const char *text)
{
    int width = 0;
    while (*text && width < INT_MAX / 2)
        width += next_glyph(&text).width;
    return width;
}

text_list pen_wrap(struct canvas *canvas, const char *text, int width)
{
    text_list wrapped = {0};
    while (*text) {
        const char *end = text, *blank = NULL;
        for (int used = 0; *end;) {
            const char *next = end;
            blank = *end == ' ' ? end : blank;
            used += next_glyph(&next).width;
            if (used > width && end > text)
                break;
            end = next;
        }
        end = *end && blank && blank > text ? blank : end;
        *LIST_PUSH(&canvas->arena, &wrapped) =
            arena_strndup(&canvas->arena, text, (size_t)(end - text));
        text = end + (*end == ' ');
    }
    return wrapped;
}

static void dip(const struct pen *pen, enum ink ink)
{
    ink = pen->cover ?: ink;
    bool color = pen->canvas->color;
    attr_set(color ? recipes[ink].with_color : recipes[ink].without, (short)(color ? ink : 0),
             NULL);
}

/* Writes what fits into `room`. */
static void write_glyphs(struct pen *pen, const char *text, int room)
{
    int start = pen->x;
    if (room > 0)
        move(pen->y, pen->x);
    while (*text && room > 0) {
        struct glyph glyph = next_glyph(&text);
        if (pen->x + glyph.width > start + room)
            break;
        /* An accent with no letter before it would fall on another text's. */
        if (glyph.width || pen->x > start)
            addwstr(glyph.characters);
        pen->x += glyph.width;
    }
}

void pen_put(struct pen *pen, enum ink ink, const char *text)
{
    int room = pen_room(pen);
    bool cut = room > 1 && pen_measure(text) > room;
    dip(pen, ink);
    write_glyphs(pen, text, cut ? room - pen_measure(ELLIPSIS) : room);
    if (cut) {
        write_glyphs(pen, ELLIPSIS, pen_room(pen));
        pen_fill(pen, ink, " ");
    }
}

void pen_put_tail(struct pen *pen, enum ink ink, const char *text)
{
    int excess = pen_measure(text) - pen_room(pen);
    if (excess > 0 && pen_room(pen) > 1) {
        pen_put(pen, ink, ELLIPSIS);
        for (excess += pen_measure(ELLIPSIS); excess > 0 && *text;)
            excess -= next_glyph(&text).width;
    }
    pen_put(pen, ink, text);
}

void pen_put_right(struct pen *pen, enum ink ink, const char *text)
{
    struct pen part = *pen;
    part.x = pen->end -= (int)min_i64(pen_measure(text), pen_room(pen));
    pen_put(&part, ink, text);
}

void pen_fill(struct pen *pen, enum ink ink, const char *character)
{
    dip(pen, ink);
    for (int left = pen_room(pen); left; left--)
        write_glyphs(pen, character, pen_room(pen));
}

void pen_mark(const struct pen *pen, int from, int code)
{
    *LIST_PUSH(&pen->canvas->arena, &pen->canvas->hot_spots) =
        (struct hot_spot){{from, pen->y, pen->x - from, 1}, code};
}
