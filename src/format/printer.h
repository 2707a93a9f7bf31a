/* What the text and tree formats share: writing escaped and colored text, frames, and the header of
 * a dump. The arrangement of the threads is left to text.c and tree.c. */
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

struct task_list;

/* A printer borrows all that it points to, and needs no cleanup. */
struct printer {
    FILE *out;
    const struct format_options *options;
    struct arena *arena; /* for temporary texts */
    const struct snapshot *snapshot;
    bool many_hosts; /* a PID must be shown with its host */
    bool is_html;    /* text is escaped for HTML, and styles are elements */
    /* If set, this writes each group in place of the text format's own code. */
    void (*put_group)(struct printer *printer, const struct thread_group *group,
                      const struct task_list *tasks);
    void *context; /* for `put_group` */
};

/* Calls `put_dump` with a printer for people. If the dump is longer than the terminal that it goes
 * to, its headline is repeated at the end. */
void printer_write_dump(FILE *out, const struct snapshot *snapshot,
                        const struct format_options *options, void (*put_dump)(struct printer *));
/* Writes `text`, escaped, and returns its width in columns. All text from a target must go through
 * this function, so that none reaches the terminal unescaped. */
size_t printer_put(struct printer *printer, enum printer_style style, const char *text);

#define PRINTER_PUTF(printer, style, ...)                                                          \
    printer_put(printer, style, arena_printf((printer)->arena, __VA_ARGS__))

/* Writes the frame's mark, function, module and source line, with no newline. With `aligned`, the
 * function is padded so that the rest lines up within a stack. */
void printer_put_frame(struct printer *printer, const struct frame *frame, bool aligned);
/* Names the processes of the threads, as in "ranks 0-1,3". */
const char *printer_processes_text(struct printer *printer, const thread_ref_list *refs);

/* text.c */

/* Writes the groups of threads and tasks, and then any details. */
void text_put_groups(struct printer *printer);
/* Writes who is in a group and what they wait for, with no newline. */
void text_put_group_heading(struct printer *printer, const struct thread_group *group);
/* Writes the lines that follow that heading. */
void text_put_group_body(struct printer *printer, const struct thread_group *group,
                         const struct task_list *tasks);

/* text_header.c */

/* Writes the top of a dump: the processes, those that could not be read, the findings and the
 * summary. */
void text_header_put(struct printer *printer);
/* Writes the same without the list of processes. */
void text_header_put_verdict(struct printer *printer);
/* Writes only the processes, and those that could not be read. */
void text_header_put_processes(struct printer *printer);
/* Writes the first finding, or else the summary's first entry. */
void text_header_put_headline(struct printer *printer);
/* Writes what --details collected about the process, if anything. */
void text_header_put_details(struct printer *printer, const struct process *process);

#endif
