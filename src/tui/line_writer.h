/* Writing text within a part of one line. All text reaches the screen through here, so none is
 * unescaped, and none spills over. */
#ifndef LWPSTACK_TUI_LINE_WRITER_H
#define LWPSTACK_TUI_LINE_WRITER_H

#include "keys.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_PYTHON,
    STYLE_GOOD,
    STYLE_ALERT,
    STYLE_PROBLEM,
    /* These have a background. */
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

/* A place where a click means a key. */
struct click_area {
    struct rect rect;
    int code;
};

/* One drawing of the screen. */
struct canvas {
    bool color;
    struct arena arena;
    LIST(struct click_area) click_areas;
    size_t help_lines;
};

struct line_writer {
    struct canvas *canvas;
    int x, y, end;
    enum style forced_style; /* if set, it takes the place of every other ink */
};

/* After the screen has been opened. False if it has no colours. */
bool line_writer_init_colors(void);

/* For a line of `rect`, where -1 is the heading above it. A line outside the screen has no room. */
struct line_writer line_writer_at(struct canvas *canvas, const struct rect *rect, int line);
/* A pen for the next `width` columns, which `writer` moves past. */
struct line_writer line_writer_split(struct line_writer *writer, int width);
int line_writer_room(const struct line_writer *writer);
/* The columns that the text takes. */
int line_writer_measure(const char *text);
/* The text in lines of at most `width` columns, broken at blanks where it can be. */
text_list line_writer_wrap(struct canvas *canvas, const char *text, int width);

/* Text that does not fit ends in an ellipsis. */
void line_writer_put(struct line_writer *writer, enum style style, const char *text);
/* The same, but it is the start that gives way. */
void line_writer_put_tail(struct line_writer *writer, enum style style, const char *text);
/* At the right end, which then moves left. */
void line_writer_put_right(struct line_writer *writer, enum style style, const char *text);
/* Repeats a character of one column to the end. */
void line_writer_fill(struct line_writer *writer, enum style style, const char *character);
/* Makes the columns from `from` to the pen a hot spot. */
void line_writer_add_click_area(const struct line_writer *writer, int from, int code);

#define LINE_TEXT(writer, ...) arena_printf(&(writer)->canvas->arena, __VA_ARGS__)
#define LINE_PUTF(writer, style, ...) line_writer_put(writer, style, LINE_TEXT(writer, __VA_ARGS__))

#endif
