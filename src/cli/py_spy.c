/* Runs py-spy's three commands, and gives them its exit statuses: 1 for any failure, and never the
 * status of a launched command. */
#include "py_spy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"

/* The release of py-spy that the tests compare with. Callers check it for the options they use. */
#define PY_SPY_VERSION "0.4.2"

struct error *py_spy_no_python_error(void)
{
    return error_set_remedy(
        error_new(ERROR_UNSUPPORTED, "found no Python interpreter whose frames can be read"),
        "If a child process has one, add --subprocesses. The command lwpstack also shows the "
        "native stacks of any process.");
}

static int close_stdout(int status)
{
    struct output output;
    error_free(output_open(&output, NULL, NULL));
    struct error *error = output_close(&output, true);
    return error ? print_error(error) : status;
}

static int dump(struct options *options)
{
    struct snapshot snapshot CLEANUP(snapshot_clear) = {0};
    target_pid_list targets = {0};
    int status = 0;
    sigset_t quitting = quit_signals(false);
    quit_deadline_init(&quitting);
    error_free(targets_list(options, &targets, &status));
    if (options->postmortem.core)
        dump_postmortem(&options->postmortem, &options->job_options.capture, &snapshot);
    else
        dump_job(&targets, &options->job_options, &snapshot);
    status = print_failures(&snapshot);
    print_warnings(&snapshot);
    FOR_EACH (process, &snapshot.processes) {
        if (process_has_readable_python(process)) {
            options->fixed_format->write_snapshot(stdout, &snapshot, &options->display);
            return close_stdout(status);
        }
    }
    return status ?: print_error(py_spy_no_python_error());
}

void py_spy_announce_start(const struct options *options)
{
    printf("lwpstack> Sampling at %g Hz. Ctrl-C finishes.\n",
           (double)SECOND / (double)options->job_options.interval);
    fflush(stdout);
}

static int record(struct options *options)
{
    SCOPED_ARENA(arena);
    const struct py_spy_style *style = options->display.py_spy;
    if (record_main(options))
        return EXIT_ERROR;
    if (!style->samples && !options->profile.shows_idle)
        print_message("no Python thread was seen running; --idle also counts those that wait, and "
                      "`py-spy dump` says what for");
    /* The file is whole, so it is no failure if nobody reads this. */
    printf("lwpstack> Saved '%s'. Samples: %" PRIu64 " Errors: %" PRIu64 "\n",
           text_printable(&arena, options->output), style->samples, style->incomplete);
    return 0;
}

static struct error *check_for_python(pid_t pid, int64_t timeout)
{
    SCOPED_ARENA(arena);
    struct module_cache *modules = module_cache_new();
    struct inferior inferior = {0};
    struct process process = {0};
    struct error *error = inferior_open(&inferior, proc_tgid(pid), modules, timeout);
    if (!error)
        inferior_describe(&inferior, &process, &arena);
    inferior_close(&inferior);
    module_cache_free(modules);
    return error || process_has_readable_python(&process) ? error : py_spy_no_python_error();
}

static int top(struct options *options)
{
    struct error *error = NULL;
    if (options->pids.count && !options->job_options.subprocesses)
        error = check_for_python(options->pids.items[0], options->job_options.capture.timeout);
    if (error)
        return print_error(error);
    return top_main(options) ? EXIT_ERROR : 0;
}

static id_t id_from_sudo(const char *variable)
{
    const char *text = getenv(variable);
    return text && geteuid() == 0 ? (id_t)strtoul(text, NULL, 10) : 0;
}

static int run_subcommand(struct options *options)
{
    if (options->subcommand == SUBCOMMAND_DUMP)
        return dump(options);
    /* Under sudo, py-spy runs a command as the user who typed it. */
    options->launch_user = (struct launch_user){id_from_sudo("SUDO_UID"), id_from_sudo("SUDO_GID")};
    return options->subcommand == SUBCOMMAND_RECORD ? record(options) : top(options);
}

int py_spy_main(struct options *options)
{
    if (options->py_spy->lacks_command) {
        py_spy_print_help(stderr, 0);
        return EXIT_USAGE;
    }
    if (options->help)
        py_spy_print_help(stdout, options->subcommand);
    else if (options->version)
        puts(PY_SPY_NAME " " PY_SPY_VERSION " (stand-in: " PACKAGE_STRING ")");
    int status = options->help || options->version ? close_stdout(0) : run_subcommand(options);
    package_cache_clear(&options->py_spy->packages);
    return status;
}
