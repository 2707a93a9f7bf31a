/* What the SVG and the HTML formats share: escaping, colors, and the scripts of src/format/web. */
#ifndef LWPSTACK_FORMAT_MARKUP_H
#define LWPSTACK_FORMAT_MARKUP_H

#include "json_value.h"
#include "lwpstack/format.h"

/* Writes any bytes as text for XML or HTML, as text_print would show them. Returns the columns. */
size_t markup_put_text(FILE *out, const char *text);
/* Like markup_put_text, but keeps line feeds. */
void markup_put_lines(FILE *out, const char *text);
/* Writes the contents of the files of src/format/web that have these names. NULL ends the list. */
void markup_put_assets(FILE *out, const char *const *names);
const char *markup_time_color(enum time_kind kind);
/* The color of a call tree's frame. Python is blue, other code is orange, and a note is grey unless
 * it is of a wait. A function has the same shade everywhere. */
const char *markup_frame_color(const struct frame *frame, struct arena *arena);

/* Writes an HTML page up to the start of its body. */
void markup_begin_page(FILE *out, const char *title);
/* Writes the data for the scripts, which it releases, then the scripts, and the end of the page. */
void markup_end_page(FILE *out, json_t *data, const char *const *scripts);
/* Makes a JSON string of what text_print would show, or null for NULL. */
json_t *markup_json_text(const char *text);

#endif
