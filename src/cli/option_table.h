/* The subcommands and their options. One table drives both the parser and --help, and the shell
 * completions read --help. What each option does is left to options.c. */
#ifndef LWPSTACK_CLI_OPTION_TABLE_H
#define LWPSTACK_CLI_OPTION_TABLE_H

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

const char *subcommand_name(enum subcommand subcommand);
/* Returns the subcommand with this name, or 0. */
enum subcommand subcommand_find(const char *name);

#endif
