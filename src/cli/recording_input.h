/* Going through recordings, and the moments in them that the user names. */
#ifndef LWPSTACK_CLI_RECORDING_INPUT_H
#define LWPSTACK_CLI_RECORDING_INPUT_H

#include "cli.h"

/* One run over the files. */
struct recording_input {
    struct options *options;
    struct stack_table *stacks;
    int status;
    size_t opened;
};

typedef struct error *recording_visitor(struct recording_input *input,
                                        struct recording_reader *reader, void *context);

/* Reports what cannot be read, and goes on. */
void recording_input_visit(struct recording_input *input, recording_visitor *visit, void *context);
struct error *recording_input_no_match_error(void);
const char *recording_input_describe_span(struct arena *arena,
                                          const struct recording_header *header, int64_t length);

bool moment_is_time_of_day(const struct moment *moment);
/* Since the start. A time of day is its first occurrence that is not before `earliest`: with
 * -MINUTE, the minute that the recording began in is not tomorrow's. */
int64_t moment_resolve(const struct moment *moment, const struct recording_header *header,
                       int64_t earliest);
/* With no date, a time can mean two moments of a long recording, or one before its start. */
struct error *moment_check(const struct moment *moment, const struct recording_header *header,
                           int64_t time, int64_t length);

#endif
