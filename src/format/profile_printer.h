/* What the parts of a profile's summary share. Each part is a function that writes one or more
 * sections of text. The HTML page uses some of them too. */
#ifndef LWPSTACK_FORMAT_PROFILE_PRINTER_H
#define LWPSTACK_FORMAT_PROFILE_PRINTER_H

#include "source_finder.h"

/* A call that kept an event loop for a smaller percentage of its time is not listed. */
#define MIN_LOOP_PERCENT 1

struct profile_printer {
    FILE *out;
    const struct profile *profile;
    struct format_options options; /* for people */
    struct arena arena;
    struct source_finder sources;
    int64_t thread_time; /* the profile's total without the tasks' */
};

/* profile_printer.c */

void profile_printer_init(struct profile_printer *printer, FILE *out, const struct profile *profile,
                          const struct format_options *options);
void profile_printer_clear(struct profile_printer *printer);
double percent_of(int64_t part, int64_t whole);
/* Begins a section. `columns` is empty or ends in a newline. */
void profile_printer_heading(const struct profile_printer *printer, const char *title,
                             const char *columns);
/* Names a line, as in "load (train.py:41)". */
const char *profile_printer_line_name(struct profile_printer *printer, const struct frame *frame);
/* Ends a row with the line's name, padded to `width` columns, and its text. */
void profile_printer_put_line(struct profile_printer *printer, const struct frame *frame,
                              size_t width);
/* Ends a row with the function's name, and its file or module. */
void profile_printer_put_function(struct profile_printer *printer, const struct frame *frame,
                                  bool guessed);
/* Says for each own file that has been looked for why its text is missing. */
void profile_printer_put_source_notes(struct profile_printer *printer);
/* Describes the period of a profile, as in "10.0 s from 2026-01-31 03:11:00.000 +01:00". */
const char *profile_period_text(const struct profile *profile, struct arena *arena);

/* summary_lines.c: the own lines that cost most, and the kinds of time. */
void summary_put_lines(struct profile_printer *printer);
/* summary_loops.c: the same, with what blocks an event loop and where tasks are suspended. */
void summary_put_costs(struct profile_printer *printer);
/* summary_changes.c: the changes since the baseline, and how peers differ. */
void summary_put_changes(struct profile_printer *printer);
void summary_put_peers(struct profile_printer *printer, enum grouping by);
/* Lists, as sentences, what the rates of a comparison do not show or may be skewed by. */
text_list comparison_caveats(const struct profile *before, const struct profile *after,
                             struct arena *arena);
/* Returns the heading for the differences of a peer. */
const char *peer_title(const struct peer *peer, struct arena *arena);

#endif
