/* What the dumps for people share: styled text, frames, and the lines at their top. */
#ifndef LWPSTACK_FORMAT_PRINTER_H
#define LWPSTACK_FORMAT_PRINTER_H

#include "lwpstack/format.h"

enum style {
    PLAIN,
    BOLD,
    DIM,
    PYTHON,
    ALERT,
    PROBLEM,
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
size_t put(struct printer *printer, enum style style, const char *text);

#define PUTF(printer, style, ...) put(printer, style, arena_printf((printer)->arena, __VA_ARGS__))

/* Its mark, its name and its place. `aligned` lines the places of a stack up. */
void put_frame(struct printer *printer, const struct frame *frame, bool aligned);
/* As in: ranks 0-1,3. */
const char *printer_processes(struct printer *printer, const thread_ref_list *members);

/* text_header.c */

/* The processes, those that could not be read, and the findings. */
void put_overview(struct printer *printer);
void put_details(struct printer *printer, const struct process *process);

#endif
