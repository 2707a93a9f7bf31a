/* What the subcommands share. Only this folder prints messages or chooses an exit status. */
#ifndef LWPSTACK_CLI_H
#define LWPSTACK_CLI_H

#include "lwpstack/format.h"
#include "lwpstack/sampler.h"

enum {
    EXIT_UNREAD = 1,
    EXIT_USAGE = 2,
};

enum color_mode {
    COLOR_AUTO,
    COLOR_ALWAYS,
    COLOR_NEVER,
};

/* options.c */

struct options {
    struct arena arena;
    bool help, version;
    LIST(pid_t) pids;
    const char *format, *output;
    enum color_mode color;
    struct sampler_options sampler;
    struct format_options layout;
};

/* `argv[0]` is the subcommand. The arena must be cleared even after an error. */
struct error *options_parse(int argc, char **argv, struct options *options);
void options_print_help(FILE *out);

/* output.c */

/* Prints "lwpstack: TEXT" on standard error. */
void report_message(const char *text);
/* Prints the error and its remedy, frees it, and returns the exit status for it. */
int report_error(struct error *error);

/* Where a result goes. A file that exists keeps its contents until the new ones are whole. */
struct output {
    FILE *stream;
    const char *name;
    const char *path, *temporary; /* NULL when writing in place */
    bool replaces;                /* there are earlier contents */
    struct arena arena;
};

/* NULL and "-" mean standard output. */
struct error *output_open(struct output *output, const char *path);
/* Without `keep`, nothing must have been written, and the file is left as it was. */
struct error *output_close(struct output *output, bool keep);
bool output_wants_color(const struct output *output, enum color_mode mode);

/* The subcommands. Each returns the exit status. */

int dump_main(struct options *options);

#endif
