/* Opens the recordings that `report` was given, one after another, and turns the moments that the
 * user names into times within them. What is done with the ticks is left to the visitor. */
#ifndef LWPSTACK_CLI_RECORDING_INPUT_H
#define LWPSTACK_CLI_RECORDING_INPUT_H

#include "cli.h"

/* One pass over `options->files`. */
struct recording_input {
    struct options *options;
    struct stack_table *stacks; /* receives the stacks of all the recordings */
    int status;                 /* the exit status so far */
    size_t opened;              /* how many recordings were visited without an error */
};

typedef struct error *recording_visitor(struct recording_input *input,
                                        struct recording_reader *reader, void *context);

/* Calls `visit` for each recording. An error is printed and sets `input->status`, and the remaining
 * files are still visited. The reader is freed when `visit` returns. */
void recording_input_visit(struct recording_input *input, recording_visitor *visit, void *context);
/* The error for when --pid or --thread selects no thread. */
struct error *recording_input_no_match_error(void);
/* Returns a sentence that says how long a recording is, and when it starts and ends. */
const char *recording_input_describe_span(struct arena *arena,
                                          const struct recording_header *header, int64_t length);

/* Whether the moment is a clock time with no date. */
bool moment_is_time_of_day(const struct moment *moment);
/* Returns the moment as a time since the recording's start. A time of day means its first
 * occurrence at or after `earliest`. Callers pass -MINUTE so that 03:12, for a recording that began
 * at 03:12:30, does not mean the next day. */
int64_t moment_resolve(const struct moment *moment, const struct recording_header *header,
                       int64_t earliest);
/* Checks the `time` that a time of day resolved to, once the recording's `length` is known. It is
 * an error if that time of day occurs twice in the recording, or seems to mean one before the
 * start. */
struct error *moment_check(const struct moment *moment, const struct recording_header *header,
                           int64_t time, int64_t length);

#endif
