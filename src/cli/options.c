/* Parses the command line into a struct options. Each subcommand checks for itself whether the
 * options go together. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "option_table.h"
#include "py_spy.h"

#define DEFAULT_TIMEOUT (500 * MILLISECOND)
#define MIN_INTERVAL (10 * MICROSECOND)
#define MAX_INTERVAL DAY
#define MAX_SAMPLES 1000000

/* Sets `*choice` to the index of `text` in `choices`, a list separated by ", ". Callers list the
 * choices in the order of their enum. */
static struct error *parse_choice(const char *option, const char *text, const char *choices,
                                  int *choice)
{
    size_t length = strlen(text);
    *choice = 0;
    for (const char *at = choices; *at; at += strspn(at, ", "), ++*choice) {
        size_t word = strcspn(at, ",");
        if (word == length && strncmp(at, text, length) == 0)
            return NULL;
        at += word;
    }
    return error_new(ERROR_USAGE, "bad --%s '%s': it must be one of %s", option, text, choices);
}

struct error *options_add_pid(struct options *options, const char *text, int base)
{
    char *end;
    errno = 0;
    long pid = strtol(text, &end, base);
    if (errno || end == text || *end || pid <= 0 || pid > INT_MAX)
        return error_new(ERROR_USAGE, "bad process ID '%s': it must be a positive number", text);
    *LIST_PUSH(&options->arena, &options->pids) = (pid_t)pid;
    return NULL;
}

static struct error *parse_samples(const char *text, int *samples)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < 1 || number > MAX_SAMPLES)
        return error_new(ERROR_USAGE, "bad --samples '%s': it must be a number from 1 to %d", text,
                         MAX_SAMPLES);
    *samples = (int)number;
    return NULL;
}

static struct error *parse_duration(const char *option, const char *text, int64_t *duration)
{
    if (clock_parse_duration(text, duration) && *duration > 0)
        return NULL;
    return error_new(ERROR_USAGE,
                     "bad --%s '%s': it must be a time above zero, like 250ms, 5s or 2m", option,
                     text);
}

/* Returns the samples a second, or 0. */
static double parse_rate(const char *text)
{
    char *unit;
    double rate = strtod(text, &unit);
    unit += strspn(unit, " ");
    if (strcasecmp(unit, "kHz") == 0)
        return rate * 1000;
    return !*unit || strcasecmp(unit, "Hz") == 0 ? rate : 0;
}

struct error *options_parse_rate_or_interval(struct options *options, bool as_rate,
                                             const char *text)
{
    if (options->job_options.interval)
        return error_new(ERROR_USAGE, "give one --rate or one --interval, not both");
    double rate = parse_rate(text);
    if (!as_rate)
        TRY(parse_duration("interval", text, &options->job_options.interval));
    else if (!rate)
        return error_new(ERROR_USAGE,
                         "bad --rate '%s': it must be a number above zero, like 100, 100Hz or 1kHz",
                         text);
    else if (rate > (double)SECOND / MAX_INTERVAL)
        options->job_options.interval = (int64_t)((double)SECOND / rate + 0.5);
    if (options->job_options.interval >= MIN_INTERVAL &&
        options->job_options.interval <= MAX_INTERVAL)
        return NULL;
    return error_new(ERROR_USAGE,
                     "bad --%s '%s': the rate must be between one sample a day and 100000 a second",
                     as_rate ? "rate" : "interval", text);
}

static struct error *parse_moment(const char *option, const char *text, struct moment *moment)
{
    *moment = (struct moment){.text = text};
    moment->by_clock = !clock_parse_duration(text, &moment->offset);
    if (!moment->by_clock || clock_parse_time_of_day(text, &moment->time_of_day))
        return NULL;
    return error_new(ERROR_USAGE,
                     "bad --%s '%s': it must be a time since the start, like 90s, or one by "
                     "the clock, like 03:12 or '2026-01-31 03:12:30'",
                     option, text);
}

static struct error *add_operand(struct options *options, const char *text)
{
    if (options->subcommand == SUBCOMMAND_REPORT) {
        *LIST_PUSH(&options->arena, &options->files) = text;
        return NULL;
    }
    struct error *error = options_add_pid(options, text, 10);
    if (error && options->subcommand & LAUNCHING_SUBCOMMANDS)
        error_set_remedy(error, "To start a command, put -- before it.");
    else if (error && access(text, F_OK) == 0)
        error_set_remedy(error, "To read a core file, put --core before it.");
    return error;
}

static struct error *add_source_root(struct options *options, const char *folder)
{
    struct stat file;
    if (stat(folder, &file) != 0 || !S_ISDIR(file.st_mode))
        return error_new(ERROR_USAGE, "bad --source-root '%s': it is not a folder", folder);
    *LIST_PUSH(&options->arena, &options->display.source_roots) = folder;
    options->profile_option = "--source-root";
    return NULL;
}

static struct error *apply_option(struct options *options, int key, const char *value)
{
    int choice;
    switch (key) {
    case KEY_OPERAND:
        return add_operand(options, value);
    case 'p':
        return options_add_pid(options, value, 10);
    case 's':
        options->job_options.subprocesses = true;
        options->live_option = "--subprocesses";
        break;
    case 'r':
    case 'i':
        return options_parse_rate_or_interval(options, key == 'r', value);
    case 'd':
        return parse_duration("duration", value, &options->duration);
    case OPTION_STALL:
        return parse_duration("stall", value, &options->stall);
    case OPTION_NO_CRASHES:
        options->no_crashes = true;
        break;
    case OPTION_CORE:
        if (options->postmortem.core)
            return error_new(ERROR_USAGE, "give only one --core; to combine cores, dump each as "
                                          "JSON and merge them with `lwpstack report`");
        options->postmortem.core = value;
        break;
    case OPTION_EXE:
        options->postmortem.executable = value;
        break;
    case OPTION_SYSROOT:
        options->postmortem.sysroot = value;
        break;
    case OPTION_LIB_PATH:
        *LIST_PUSH(&options->arena, &options->postmortem.library_folders) = value;
        break;
    case OPTION_FORCE:
        options->force = true;
        break;
    case OPTION_MODE:
        TRY(parse_choice("mode", value, "wall, cpu, gil", &choice));
        options->profile.mode = choice;
        options->profile_option = "--mode";
        break;
    case OPTION_THREAD:
        *LIST_PUSH(&options->arena, &options->profile.filter.threads) = value;
        break;
    case OPTION_FROM:
        options->profile_option = "--from";
        return parse_moment("from", value, &options->from);
    case OPTION_TO:
        options->profile_option = "--to";
        return parse_moment("to", value, &options->to);
    case OPTION_AT:
        return parse_moment("at", value, &options->at);
    case 'f':
        options->format = value;
        break;
    case 'o':
        options->output = value;
        break;
    case OPTION_FRAMES:
        TRY(parse_choice("frames", value, "mixed, python, native, all", &choice));
        options->display.view.frames = choice;
        break;
    case OPTION_STOP:
        TRY(parse_choice("stop", value, "safe, all, none", &choice));
        options->job_options.capture.stop = choice;
        break;
    case OPTION_COLOR:
        TRY(parse_choice("color", value, "auto, always, never", &choice));
        options->color = choice;
        break;
    case OPTION_TIMEOUT:
        return parse_duration("timeout", value, &options->job_options.capture.timeout);
    case OPTION_NO_LINES:
        options->job_options.capture.lines = LINES_NONE;
        break;
    case OPTION_LOCALS:
        options->job_options.capture.locals = true;
        break;
    case OPTION_TASKS:
        options->job_options.capture.tasks = options->display.shows_all_tasks = true;
        break;
    case OPTION_KERNEL:
        options->job_options.capture.kernel = true;
        options->live_option = "--kernel";
        break;
    case OPTION_DETAILS:
        options->job_options.capture.details = true;
        break;
    case OPTION_SAMPLES:
        options->live_option = "--samples";
        return parse_samples(value, &options->job_options.samples);
    case OPTION_MATCH:
        if (!*value)
            return error_new(ERROR_USAGE, "bad --match '': it would match every process");
        *LIST_PUSH(&options->arena, &options->patterns) = value;
        break;
    case OPTION_OWN:
        if (!*value)
            return error_new(ERROR_USAGE, "bad --own '': give a package's name or a path");
        *LIST_PUSH(&options->arena, &options->own_patterns) = value;
        break;
    case OPTION_IDLE:
        options->display.shows_idle = options->profile.shows_idle = true;
        break;
    case OPTION_NO_SOURCE:
        options->job_options.capture.source = false;
        options->display.hides_source = true;
        break;
    case OPTION_SOURCE_ROOT:
        return add_source_root(options, value);
    case OPTION_BASELINE:
        *LIST_PUSH(&options->arena, &options->baselines) = value;
        options->profile_option = "--baseline";
        break;
    case OPTION_BY:
        TRY(parse_choice("by", value, "rank, process", &choice));
        options->display.by = BY_RANK + choice;
        options->profile_option = "--by";
        break;
    case OPTION_NO_GROUP:
        options->display.group = false;
        break;
    case OPTION_FULL_NAMES:
        options->display.view.full_names = true;
        break;
    case 'h':
        options->help = true;
        break;
    case OPTION_VERSION:
        options->version = true;
        break;
    case OPTION_LICENSES:
        options->licenses = true;
        break;
    }
    return NULL;
}

/* getopt accepts any unambiguous prefix of a long option. lwpstack does not, because a new option
 * could make that prefix ambiguous. */
static struct error *reject_abbreviation(const char *word, const char *name)
{
    size_t length = strcspn(word, "=");
    if (length == strlen("--") + strlen(name))
        return NULL;
    return error_new(ERROR_USAGE, "unknown option '%.*s'; did you mean --%s?", (int)length, word,
                     name);
}

void options_set_defaults(struct options *options)
{
    options->job_options.capture =
        (struct capture_options){.timeout = DEFAULT_TIMEOUT, .lines = LINES_ALL, .source = true};
    options->display.group = true;
}

static struct error *parse_arguments(int argc, char **argv, struct options *options)
{
    options_set_defaults(options);
    struct getopt_tables tables = GETOPT_TABLES_INIT;
    for (const struct option_spec *option = option_table; option->name; option++)
        getopt_tables_add(&tables, option, options->subcommand);
    for (;;) {
        const char *word = optind < argc ? argv[optind] : "";
        int index = -1;
        int key = getopt_long(argc, argv, tables.short_options, tables.long_options, &index);
        if (key == -1)
            break;
        bool is_short = !text_starts_with(word, "--");
        struct error *error = getopt_check_key(key, word, options->subcommand);
        if (error && (is_short || key == '?'))
            return py_spy_suggest(error, options->subcommand, word, is_short ? optopt : 0);
        TRY(error);
        if (index >= 0 && tables.long_options[index].name)
            TRY(reject_abbreviation(word, tables.long_options[index].name));
        error = apply_option(options, key, optarg ?: "");
        /* py-spy's -i takes no value, so here it has taken the next word for one. */
        if (error && key == 'i' && is_short && !isdigit((unsigned char)*(optarg ?: "")))
            return py_spy_suggest(error, options->subcommand, word, key);
        TRY(error);
    }
    if (options->subcommand & LAUNCHING_SUBCOMMANDS && optind < argc) {
        options->launch_argv = argv + optind;
        return NULL;
    }
    for (; optind < argc; optind++)
        TRY(add_operand(options, argv[optind]));
    return NULL;
}

struct error *options_parse(int argc, char **argv, struct options *options)
{
    if (argc > 0 && text_equal(text_basename(argv[0]), PY_SPY_NAME))
        return py_spy_parse(argc, argv, options);
    if (argc > 1 && text_equal(argv[1], PY_SPY_NAME))
        return py_spy_parse(argc - 1, argv + 1, options);
    options->subcommand = SUBCOMMAND_DUMP;
    if (argc < 2 || !isalpha((unsigned char)argv[1][0]))
        return parse_arguments(argc, argv, options);
    options->subcommand = subcommand_find(argv[1]);
    if (!options->subcommand)
        return error_new(ERROR_USAGE, "'%s' is neither a command nor a process ID", argv[1]);
    struct error *error = parse_arguments(argc - 1, argv + 1, options);
    if (error && !error->remedy)
        error_set_remedy(error, "Try 'lwpstack %s --help'.", argv[1]);
    return error;
}
