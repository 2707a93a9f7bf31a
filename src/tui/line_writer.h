/* Writing text within a part of one line. All text reaches the screen through here, so none is
 * unescaped, and none spills over. */
#ifndef LWPSTACK_TUI_LINE_WRITER_H
#define LWPSTACK_TUI_LINE_WRITER_H

#include "keys.h"

enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_DIM,
    INK_PYTHON,
    INK_GOOD,
    INK_ALERT,
    INK_PROBLEM,
    /* These have a background. */
    INK_HEADING,
    INK_SELECTED,
    INK_BANNER,
    INK_FLAME_PYTHON,
    INK_FLAME_NATIVE,
    INK_FLAME_NOTE,
    INK_FLAME_MATCH,
    INK_FLAME_SELECTED,
    INKS,
};

/* A place where a click means a key. */
struct hot_spot {
    struct rect rect;
    int code;
};

/* One drawing of the screen. */
struct canvas {
    bool color;
    struct arena arena;
    LIST(struct hot_spot) hot_spots;
    size_t help_lines;
};

struct pen {
    struct canvas *canvas;
    int x, y, end;
    enum ink cover; /* if set, it takes the place of every other ink */
};

/* After the screen has been opened. False if it has no colours. */
bool pen_mix_inks(void);

/* For a line of `rect`, where -1 is the heading above it. A line outside the screen has no room. */
struct pen pen_at(struct canvas *canvas, const struct rect *rect, int line);
/* A pen for the next `width` columns, which `pen` moves past. */
struct pen pen_split(struct pen *pen, int width);
int pen_room(const struct pen *pen);
/* The columns that the text takes. */
int pen_measure(const char *text);
/* The text in lines of at most `width` columns, broken at blanks where it can be. */
text_list pen_wrap(struct canvas *canvas, const char *text, int width);

/* Text that does not fit ends in an ellipsis. */
void pen_put(struct pen *pen, enum ink ink, const char *text);
/* The same, but it is the start that gives way. */
void pen_put_tail(struct pen *pen, enum ink ink, const char *text);
/* At the right end, which then moves left. */
void pen_put_right(struct pen *pen, enum ink ink, const char *text);
/* Repeats a character of one column to the end. */
void pen_fill(struct pen *pen, enum ink ink, const char *character);
/* Makes the columns from `from` to the pen a hot spot. */
void pen_mark(const struct pen *pen, int from, int code);

#define PEN_TEXT(pen, ...) arena_printf(&(pen)->canvas->arena, __VA_ARGS__)
#define PEN_PUTF(pen, ink, ...) pen_put(pen, ink, PEN_TEXT(pen, __VA_ARGS__))

#endif
