/* The subcommands and their options. One table drives both the parser and --help, and the shell
 * completions read --help. What each option does is left to options.c. */
#ifndef LWPSTACK_CLI_OPTION_TABLE_H
#define LWPSTACK_CLI_OPTION_TABLE_H

#include <getopt.h>
#include <limits.h>

#include "cli.h"

/* The getopt keys of the options that have no short form. */
enum {
    OPTION_FRAMES = UCHAR_MAX + 1,
    OPTION_STOP,
    OPTION_TIMEOUT,
    OPTION_NO_LINES,
    OPTION_NO_GROUP,
    OPTION_FULL_NAMES,
    OPTION_LOCALS,
    OPTION_TASKS,
    OPTION_KERNEL,
    OPTION_DETAILS,
    OPTION_SAMPLES,
    OPTION_MATCH,
    OPTION_COLOR,
    OPTION_FORCE,
    OPTION_MODE,
    OPTION_THREAD,
    OPTION_FROM,
    OPTION_TO,
    OPTION_AT,
    OPTION_CORE,
    OPTION_EXE,
    OPTION_SYSROOT,
    OPTION_LIB_PATH,
    OPTION_STALL,
    OPTION_NO_CRASHES,
    OPTION_OWN,
    OPTION_IDLE,
    OPTION_NO_SOURCE,
    OPTION_SOURCE_ROOT,
    OPTION_BASELINE,
    OPTION_BY,
    OPTION_VERSION,
    OPTION_LICENSES,
};

/* The subcommands that can launch a command. */
#define LAUNCHING_SUBCOMMANDS (SUBCOMMAND_RECORD | SUBCOMMAND_TOP | SUBCOMMAND_WATCH)
#define MAX_OPTION_SPECS 64

struct option_spec {
    const char *name;
    int key;                  /* the short option's letter, or an OPTION_* value */
    unsigned subcommand_mask; /* the subcommands that this row is for */
    const char *argument;     /* the value's name in --help, or NULL if it takes no value */
    const char *help;         /* its first line must make sense alone, as zsh shows only that */
};

/* The options, in the order of --help. An option has several rows if its help differs between
 * subcommands. A row with a NULL name ends the table. */
extern const struct option_spec option_table[MAX_OPTION_SPECS];

/* Writes the option's line of --help. */
void option_print_help(FILE *out, const struct option_spec *option);

/* What getopt returns for an argument that is not an option. */
#define KEY_OPERAND 1

/* The options of one subcommand, as getopt_long takes them. */
struct getopt_tables {
    char short_options[2 * MAX_OPTION_SPECS + 3];
    struct option long_options[MAX_OPTION_SPECS + 1];
    size_t count;
};

/* "-" makes getopt return operands in order, as KEY_OPERAND. ":" makes it return ':' for a missing
 * value. */
#define GETOPT_TABLES_INIT                                                                         \
    {                                                                                              \
        .short_options = "-:"                                                                      \
    }

/* Adds the option, if it is one of the subcommand's. */
void getopt_tables_add(struct getopt_tables *tables, const struct option_spec *option,
                       enum subcommand subcommand);
/* Returns the error, if any, that getopt_long's result for `word` stands for. */
struct error *getopt_check_key(int key, const char *word, enum subcommand subcommand);

const char *subcommand_name(enum subcommand subcommand);
/* Returns the subcommand with this name, or 0. */
enum subcommand subcommand_find(const char *name);

#endif
