/* py-spy's command line, which lwpstack takes after the word py-spy or when it runs under that
 * name. These files only translate: the options into lwpstack's own, and the outcome into py-spy's
 * exit statuses. format_py_spy.h has the formats. */
#ifndef LWPSTACK_CLI_PY_SPY_H
#define LWPSTACK_CLI_PY_SPY_H

#include "cli.h"
#include "lwpstack/format_py_spy.h"

#define PY_SPY_NAME "py-spy"

/* py_spy_paths.c: the short names of Python files. */

/* A zeroed cache is empty. */
struct package_cache {
    struct arena arena;
    struct hash_index folders;
    bool hangs; /* a file server has not answered, so no further folder is examined */
};

/* Its context is a struct package_cache. A PID of 0 means lwpstack's own view of the files. */
path_shortener package_cache_shorten;
void package_cache_clear(struct package_cache *cache);

/* py_spy_options.c */

/* The parts of the command line that struct options has no field for. */
struct py_spy_request {
    struct py_spy_style style;
    struct package_cache packages;
    bool lacks_command; /* the help is an answer to wrong usage */
};

/* Like options_parse. `argv[0]` is the word py-spy, or the program's name. */
struct error *py_spy_parse(int argc, char **argv, struct options *options);
void py_spy_print_help(FILE *out, enum subcommand subcommand);
/* If `word` is an option of py-spy's command of this name, sets the error's remedy to what lwpstack
 * has in its place. `letter` is that of a short option, or else 0. Returns `error`. */
struct error *py_spy_suggest(struct error *error, enum subcommand subcommand, const char *word,
                             int letter);
/* The same, for the name of a format. */
struct error *py_spy_suggest_format(struct error *error, const char *name);

/* py_spy.c */

/* Runs the subcommand, or prints the help or the version. Returns the exit status. */
int py_spy_main(struct options *options);
/* Says on standard output that `record` has attached. A caller may wait for that line. */
void py_spy_announce_start(const struct options *options);
struct error *py_spy_no_python_error(void);

#endif
