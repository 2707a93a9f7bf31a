/* What the dumps for people share: styled text, frames, and the lines at their top. */
#ifndef LWPSTACK_FORMAT_PRINTER_H
#define LWPSTACK_FORMAT_PRINTER_H

#include "lwpstack/format.h"

enum printer_style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_PYTHON,
    STYLE_WARNING,
    STYLE_ERROR,
};

struct printer {
    FILE *out;
    const struct format_options *options;
    struct arena *arena;
    const struct snapshot *snapshot;
    bool many_hosts;
};

struct printer printer_new(FILE *out, const struct snapshot *snapshot,
                           const struct format_options *options, struct arena *arena);
/* All text goes through here, so none reaches the terminal unescaped. Returns the columns used. */
size_t printer_put(struct printer *printer, enum printer_style style, const char *text);

#define PRINTER_PUTF(printer, style, ...)                                                          \
    printer_put(printer, style, arena_printf((printer)->arena, __VA_ARGS__))

/* Its mark, its name and its place. `aligned` lines the places of a stack up. */
void printer_put_frame(struct printer *printer, const struct frame *frame, bool aligned);
/* As in: ranks 0-1,3. */
const char *printer_processes_text(struct printer *printer, const thread_ref_list *refs);

/* text_header.c */

/* The processes, those that could not be read, and the findings. */
void text_header_put(struct printer *printer);
void text_header_put_details(struct printer *printer, const struct process *process);

#endif
