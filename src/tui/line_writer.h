/* Writes styled text into part of one line of the screen. All text reaches ncurses through this
 * module, so unprintable characters are always escaped and no text overflows its columns. What to
 * write is left to paint.h.
 *
 * A line writer is a plain value that borrows its canvas. Strings and lists made here are in the
 * canvas's arena, and last until the next call of paint. */
#ifndef LWPSTACK_TUI_LINE_WRITER_H
#define LWPSTACK_TUI_LINE_WRITER_H

#include "page_helpers.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_PYTHON,
    STYLE_GOOD,
    STYLE_ALERT,
    STYLE_PROBLEM,
    /* The remaining styles have a background color. */
    STYLE_HEADING,
    STYLE_SELECTED,
    STYLE_BANNER,
    STYLE_FLAME_PYTHON,
    STYLE_FLAME_NATIVE,
    STYLE_FLAME_NOTE,
    STYLE_FLAME_MATCH,
    STYLE_FLAME_SELECTED,
    STYLE_COUNT,
};

/* A part of the screen where a click acts as the key `code`. */
struct click_area {
    struct rect rect;
    int code;
};

/* What is built up while the screen is drawn once. */
struct canvas {
    bool color;
    struct arena arena;
    LIST(struct click_area) click_areas;
    size_t help_lines; /* the length of the help text, when it was last drawn */
};

/* A cursor that writes from column `x` up to, but not including, column `end` of line `y`. */
struct line_writer {
    struct canvas *canvas;
    int x, y, end;
    enum style forced_style; /* unless it is STYLE_PLAIN, it overrides the style of each call */
};

/* Sets up the color pairs, and must follow terminal_open. Returns false if the terminal lacks the
 * colors that are needed. */
bool line_writer_init_colors(void);

/* Returns a writer for a line of `rect`, where line -1 is the heading above it. The writer has no
 * room if the line is below `rect` or outside the screen, or if `rect` has no lines. */
struct line_writer line_writer_at(struct canvas *canvas, const struct rect *rect, int line);
/* Returns a writer for the next `width` columns, and moves `writer` past them. A caller that only
 * wants to skip columns ignores the result. */
struct line_writer line_writer_split(struct line_writer *writer, int width);
/* Returns the number of columns that are left. */
int line_writer_room(const struct line_writer *writer);
/* Returns the number of columns that `text` takes on the screen, escapes included. */
int line_writer_measure(const char *text);
/* Breaks `text` into lines of at most `width` columns, at spaces where possible. */
text_list line_writer_wrap(struct canvas *canvas, const char *text, int width);

/* Writes `text`. If it does not fit, an ellipsis replaces its end. */
void line_writer_put(struct line_writer *writer, enum style style, const char *text);
/* Writes `text`. If it does not fit, an ellipsis replaces its start. */
void line_writer_put_tail(struct line_writer *writer, enum style style, const char *text);
/* Writes `text` aligned to the right, and moves the writer's `end` to where the text starts. */
void line_writer_put_right(struct line_writer *writer, enum style style, const char *text);
/* Fills the remaining columns with `character`, which must be one column wide. */
void line_writer_fill(struct line_writer *writer, enum style style, const char *character);
/* Makes a click between column `from` and the writer's position act as the key `code`. */
void line_writer_add_click_area(const struct line_writer *writer, int from, int code);

#define LINE_TEXT(writer, ...) arena_printf(&(writer)->canvas->arena, __VA_ARGS__)
#define LINE_PUTF(writer, style, ...) line_writer_put(writer, style, LINE_TEXT(writer, __VA_ARGS__))

#endif
