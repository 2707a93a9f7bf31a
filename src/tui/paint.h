/* Draws a struct ui_state into ncurses's stdscr, without changing the state. terminal_refresh then
 * sends the result to the terminal.
 *
 * All temporary strings and the click areas are in the canvas's arena, and last until the next call
 * of paint. */
#ifndef LWPSTACK_TUI_PAINT_H
#define LWPSTACK_TUI_PAINT_H

#include "line_writer.h"
#include "ui_state.h"

/* Draws the whole screen. ui_state_prepare must have been called since `ui` last changed. */
void paint(struct canvas *canvas, const struct ui_state *ui);

/* A function that draws one part of the screen. */
typedef void painter(struct canvas *canvas, const struct ui_state *ui);

painter paint_header, paint_threads, paint_functions, paint_flame, paint_key_bar, paint_help;

/* Helpers for the painters. */

/* A frame's file or module is shown only if more columns than this are left. */
#define MIN_SOURCE_WIDTH 6
/* A heading says "N more below" only if it has more columns than this. */
#define WIDTH_FOR_MORE_BELOW 60

/* Returns a writer for the line above `area`. The writer has no room if the page is too short for a
 * heading. */
struct line_writer paint_heading(struct canvas *canvas, const struct ui_state *ui,
                                 const struct rect *area);
/* Starts a row of a list, and returns a writer for the rest of the row. A selected row gets a ">"
 * and a highlighted background. */
struct line_writer paint_row(struct canvas *canvas, const struct rect *area, int line,
                             bool selected);
/* Draws a column's title in the next `width` columns, and then a space or the sort arrow. A click
 * on the title sorts by `order`, which is -1 if the column cannot be sorted. */
void paint_title(struct line_writer *writer, int width, bool align_right, const char *title,
                 int order, const struct sort_state *sorting);
/* Draws `text` in the next `width` columns, and skips one more. */
void paint_cell(struct line_writer *writer, int width, bool align_right, enum style style,
                const char *text);
/* Draws a frame: its prefix (see label_frame_prefix), its function name in at least `name_width`
 * columns, and its file or module. */
void paint_frame(struct line_writer *writer, const struct frame *frame, const struct view *view,
                 int name_width);
/* Formats a duration, as in "42s", "3m10s" or "14h". With `at_least`, a "+" follows. */
const char *paint_age(struct canvas *canvas, int64_t age, bool at_least);
/* Draws a line that says why the current page is empty. */
void paint_empty_page(struct canvas *canvas, const struct ui_state *ui, const struct rect *area);

#endif
