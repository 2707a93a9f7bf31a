/* Drawing the board. Nothing here changes it. */
#ifndef LWPSTACK_TUI_PAINT_H
#define LWPSTACK_TUI_PAINT_H

#include "line_writer.h"
#include "ui_state.h"

/* The whole screen, of a board that has been prepared. */
void paint(struct canvas *canvas, const struct ui_state *ui);

typedef void painter(struct canvas *canvas, const struct ui_state *ui);

painter paint_header, paint_threads, paint_functions, paint_flame, paint_key_bar, paint_help;

/* What the painters share. */

#define MIN_SOURCE_WIDTH 6
#define WIDTH_FOR_MORE_BELOW 60

/* The line above a page's `area`, if the page had room for one. */
struct line_writer paint_heading(struct canvas *canvas, const struct ui_state *ui,
                                 const struct rect *area);
/* A row of a list, with its mark of selection written and its background filled. */
struct line_writer paint_row(struct canvas *canvas, const struct rect *area, int line,
                             bool selected);
/* A column's title in the next `width` columns, and a blank. `order` is -1 if it sorts nothing. */
void paint_title(struct line_writer *writer, int width, bool align_right, const char *title,
                 int order, const struct sort_state *sorting);
/* A value in the next `width` columns, and a blank. */
void paint_cell(struct line_writer *writer, int width, bool align_right, enum style style,
                const char *text);
/* Its mark, its name in at least `name_width` columns, and its place. */
void paint_frame(struct line_writer *writer, const struct frame *frame, const struct view *view,
                 int name_width);
/* As in: 42s, 3m10s or 26h. With `at_least`, a + follows. */
const char *paint_age(struct canvas *canvas, int64_t age, bool at_least);
/* Says why a page is empty. */
void paint_empty_page(struct canvas *canvas, const struct ui_state *ui, const struct rect *area);

#endif
