/* The subcommands and their options. One table gives the parser and --help, which the
 * completions read. */
#ifndef LWPSTACK_CLI_OPTION_TABLE_H
#define LWPSTACK_CLI_OPTION_TABLE_H

#include <limits.h>

#include "cli.h"

/* Options with no letter. */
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
    OPTION_STALL,
    OPTION_VERSION,
};

/* Those that can launch a command. */
#define LAUNCHING_SUBCOMMANDS (SUBCOMMAND_RECORD | SUBCOMMAND_TOP | SUBCOMMAND_WATCH)
#define MAX_OPTION_SPECS 64

struct option_spec {
    const char *name;
    int key;
    unsigned subcommand_mask;
    const char *argument, *help;
};

/* It ends with one that has no name. */
extern const struct option_spec option_table[MAX_OPTION_SPECS];

const char *subcommand_name(enum subcommand subcommand);
/* 0 if there is none. */
enum subcommand subcommand_find(const char *name);

#endif
