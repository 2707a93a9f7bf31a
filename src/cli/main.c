/* The entry point: parses the command line and runs the subcommand. */
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <unistd.h>

#include "config.h"
#include "lwpstack/base_ancestor.h"
#include "py_spy.h"

#define HEAP_SLACK_BYTES (4 << 20)

/* Only the static program has this text, from the file that scripts/licence-notices makes. */
extern const char licence_notices[] __attribute__((weak));

static int print_about(const struct options *options)
{
    struct output output;
    error_free(output_open(&output, NULL, NULL));
    if (options->help)
        options_print_help(output.stream, options->subcommand);
    else if (options->licenses)
        fputs(licence_notices
                  ?: "This build uses the system's libraries, whose packages have their notices.\n",
              output.stream);
    else
        fputs(PACKAGE_STRING "\n", output.stream);
    struct error *error = output_close(&output, true);
    return error ? print_error(error) : 0;
}

/* A file that got the number of a closed standard stream would receive that stream's text. Reading
 * and writing still fail on these descriptors, and a launched command finds them closed. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
    }
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    /* The locale decides how many columns a character takes. */
    setlocale(LC_CTYPE, "");
    /* Messages are printed in pieces. Line buffering keeps each line whole when many ranks share
     * one log. */
    setvbuf(stderr, NULL, _IOLBF, 0);

    format_init();
    /* Memory that malloc gives back costs a page fault when it is next used, as in the next tick.
     */
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK_BYTES);
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK_BYTES / 4);
    mallopt(M_TOP_PAD, HEAP_SLACK_BYTES / 4);

    struct options options = {0};
    struct error *error = options_parse(argc, argv, &options);
    origin_set_own_patterns(&options.own_patterns);
    /* Only a dump gives up. The other subcommands run for long enough to outlast a file server that
     * is down. */
    tracer_set_policy(
        (struct tracer_policy){.exit_without_heap = emergency_exit,
                               .gives_up_when_stuck = options.subcommand == SUBCOMMAND_DUMP});
    bool is_about = options.help || options.version || options.licenses;
    bool attaches = !error && !is_about && options.subcommand != SUBCOMMAND_REPORT;
    if (attaches)
        target_reserve_descriptors();
    if (attaches && permission_needs_ancestor())
        ancestor_start();
    int status;
    if (error)
        status = print_error(error);
    else if (options.py_spy)
        status = py_spy_main(&options);
    else if (is_about)
        status = print_about(&options);
    else if (options.subcommand == SUBCOMMAND_RECORD)
        status = record_main(&options);
    else if (options.subcommand == SUBCOMMAND_REPORT)
        status = report_main(&options);
    else if (options.subcommand == SUBCOMMAND_TOP)
        status = top_main(&options);
    else if (options.subcommand == SUBCOMMAND_WATCH)
        status = watch_main(&options);
    else
        status = dump_main(&options);
    emergency_plan.child = NULL;
    arena_clear(&options.arena);
    return status;
}
