/* Parses py-spy's command line into lwpstack's options. One table drives the parser, --help, and
 * the advice for someone who gives one of these options to lwpstack's own commands. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "option_table.h"
#include "py_spy.h"

#define DUMP SUBCOMMAND_DUMP
#define RECORD SUBCOMMAND_RECORD
#define TOP SUBCOMMAND_TOP
#define ALL (DUMP | RECORD | TOP)
#define DEFAULT_DELAY SECOND
#define MAX_LOCALS_LEVEL 32

enum {
    PY_SPY_FULL_FILENAMES = UCHAR_MAX + 1,
    PY_SPY_NONBLOCKING,
    PY_SPY_NO_LINENO,
    PY_SPY_DELAY,
    PY_SPY_IGNORED,
    PY_SPY_KEYS, /* one more than the highest key */
};

static const struct py_spy_option {
    struct option_spec spec; /* an option with no help is hidden */
    const char *advice;      /* what lwpstack's own commands have in its place, or NULL */
} py_spy_options[] = {
    {{"pid", 'p', ALL, "PID", "the process to read, in decimal or as 0x1f"}, NULL},
    {{"core", 'c', DUMP, "FILE", "read a core file instead"}, "use --core"},
    {{"json", 'j', DUMP, NULL, "write JSON, which has no verdict"}, "use -f json"},
    {{"locals", 'l', DUMP, NULL, "show variables; repeat it for longer values"}, "use --locals"},
    {{"output", 'o', RECORD, "FILE", "write to FILE, and not to a name with the PID and time"},
     NULL},
    {{"format", 'f', RECORD, "NAME", "flamegraph (default), raw, speedscope or chrometrace"}, NULL},
    {{"duration", 'd', RECORD, "TIME", "finish after this many seconds (default unlimited)"}, NULL},
    {{"rate", 'r', RECORD | TOP, "HZ", "samples a second (default 100)"}, NULL},
    {{"delay", PY_SPY_DELAY, TOP, "TIME", "the seconds between updates of the screen (default 1)"},
     "top updates its screen twice a second, and --rate sets how often it samples"},
    {{"function", 'F', RECORD, NULL, "give each function the line on which it begins"},
     "flame graphs and folded stacks are by function already, and -f text is by line"},
    {{"nolineno", PY_SPY_NO_LINENO, RECORD, NULL, "leave line numbers out"},
     "-f folded and flame graphs have no line numbers, and --no-lines skips the native ones"},
    {{"threads", 't', RECORD, NULL, "begin each stack with its thread"}, "use --no-group"},
    {{"gil", 'g', RECORD | TOP, NULL, "count a thread only while it holds the GIL"},
     "use --mode gil"},
    {{"idle", 'i', RECORD | TOP, NULL, "also count threads that sleep"},
     "use --idle, as -i is --interval here"},
    {{"subprocesses", 's', ALL, NULL, "also read all descendant processes"}, NULL},
    {{"native", 'n', ALL, NULL, "show native frames among the Python ones"},
     "native frames are the default (--frames mixed), and --frames python hides them"},
    {{"nonblocking", PY_SPY_NONBLOCKING, ALL, NULL, "stop no thread, even where that is harmless"},
     "use --stop none"},
    {{"full-filenames", PY_SPY_FULL_FILENAMES, ALL, NULL, "keep whole paths"}, "use --full-names"},
    {{"capture", PY_SPY_IGNORED, RECORD, NULL, NULL}, NULL},
    {{"hideprogress", PY_SPY_IGNORED, RECORD, NULL, NULL}, NULL},
    {{"help", 'h', ALL, NULL, "show this help"}, NULL},
};

static const struct format text_dump = {.write_snapshot = format_py_spy_text};
static const struct format json_dump = {.write_snapshot = format_py_spy_json};
/* The first is the default. An extension is only for the name of the file when none is given. */
static const struct format profile_formats[] = {
    {"flamegraph", ".svg", .write_profile = format_py_spy_flamegraph, .is_py_spys = true},
    {"raw", ".txt", .write_profile = format_py_spy_raw, .is_py_spys = true},
    {"speedscope", ".json", .write_profile = format_py_spy_speedscope, .needs_spans = true,
     .is_py_spys = true},
    {"chrometrace", ".json", .write_profile = format_py_spy_chrome_trace, .needs_spans = true,
     .is_py_spys = true},
};

void py_spy_print_help(FILE *out, enum subcommand subcommand)
{
    fputs("Usage: py-spy dump [OPTION]... --pid PID\n"
          "       py-spy record [OPTION]... {--pid PID | -- COMMAND...}\n"
          "       py-spy top [OPTION]... {--pid PID | -- COMMAND...}\n"
          "This is lwpstack, with the command line and the formats of py-spy 0.4.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(py_spy_options); i++) {
        const struct option_spec *spec = &py_spy_options[i].spec;
        if (spec->help && spec->subcommand_mask & subcommand)
            option_print_help(out, spec);
    }
    fputs(subcommand ? "\n" : "Each command has its own --help. -V shows the version.\n", out);
    fputs("See the manual page lwpstack-py-spy(1).\n", out);
}

struct error *py_spy_suggest(struct error *error, enum subcommand subcommand, const char *word,
                             int letter)
{
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < COUNT_OF(py_spy_options); i++) {
        const struct option_spec *spec = &py_spy_options[i].spec;
        bool has_name = text_starts_with(word, "--") && length == 2 + strlen(spec->name) &&
                        text_starts_with(word + 2, spec->name);
        if (py_spy_options[i].advice && spec->subcommand_mask & subcommand &&
            (has_name || letter == spec->key))
            return error_set_remedy(error, "For py-spy's --%s: %s. Or run `lwpstack py-spy`.",
                                    spec->name, py_spy_options[i].advice);
    }
    return error;
}

struct error *py_spy_suggest_format(struct error *error, const char *name)
{
    static const char *const names[][2] = {{"raw", "folded"}, {"chrometrace", "trace"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(name, names[i][0]))
            error_set_remedy(error, "For py-spy's -f %s: use -f %s. Or run `lwpstack py-spy`.",
                             name, names[i][1]);
    }
    return error;
}

/* The command line as it was given. */
struct py_spy_arguments {
    int counts[PY_SPY_KEYS];
    const char *values[PY_SPY_KEYS];
    LIST(char *) command;
};

static struct error *read_arguments(int argc, char **argv, struct options *options,
                                    struct py_spy_arguments *given)
{
    struct getopt_tables tables = GETOPT_TABLES_INIT;
    for (size_t i = 0; i < COUNT_OF(py_spy_options); i++)
        getopt_tables_add(&tables, &py_spy_options[i].spec, options->subcommand);
    for (int key;;) {
        const char *word = optind < argc ? argv[optind] : "";
        key = getopt_long(argc, argv, tables.short_options, tables.long_options, NULL);
        if (key == -1)
            break;
        TRY(getopt_check_key(key, word, options->subcommand));
        if (key == KEY_OPERAND) {
            *LIST_PUSH(&options->arena, &given->command) = optarg;
            continue;
        }
        if (given->counts[key]++ && optarg)
            return error_new(ERROR_USAGE, "option '%s' is given twice", word);
        /* py-spy also takes -p=123. */
        given->values[key] = optarg && *optarg == '=' && word[1] != '-' ? optarg + 1 : optarg;
    }
    for (; optind < argc; optind++)
        *LIST_PUSH(&options->arena, &given->command) = argv[optind];
    return NULL;
}

static struct error *choose_target(struct py_spy_arguments *given, struct options *options)
{
    const char *pid = given->values['p'];
    bool is_dump = options->subcommand == DUMP;
    if (is_dump && given->command.count)
        return error_new(ERROR_USAGE, "unexpected argument '%s'", given->command.items[0]);
    options->postmortem.core = given->values['c'];
    if (!pid == !(options->postmortem.core || given->command.count))
        return error_new(ERROR_USAGE, "give either --pid or %s", is_dump ? "--core" : "a command");
    if (given->command.count) {
        *LIST_PUSH(&options->arena, &given->command) = NULL;
        options->launch_argv = given->command.items;
    }
    if (!pid)
        return NULL;
    return options_add_pid(options, pid, text_starts_with(pid, "0x") ? 16 : 10);
}

static struct error *parse_seconds(const char *option, const char *text, int64_t *time)
{
    if (!clock_parse_duration(text, time))
        return error_new(ERROR_USAGE, "bad --%s '%s': it must be a number of seconds", option,
                         text);
    /* To lwpstack, a time of 0 means that none was given. */
    *time = max_i64(*time, 1);
    return NULL;
}

static struct error *choose_format(const char *name, struct options *options)
{
    for (size_t i = 0; i < COUNT_OF(profile_formats); i++) {
        options->fixed_format = &profile_formats[i];
        if (!name || strcasecmp(name, profile_formats[i].name) == 0)
            return NULL;
    }
    return error_new(
        ERROR_USAGE,
        "bad --format '%s': it must be one of flamegraph, raw, speedscope, chrometrace", name);
}

static const char *default_output(struct options *options)
{
    char when[sizeof("2026-01-31T12:00:00Z")];
    time_t now = time(NULL);
    struct tm utc;
    strftime(when, sizeof(when), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    const char *target = options->launch_argv
                             ? text_basename(options->launch_argv[0])
                             : arena_printf(&options->arena, "%d", options->pids.items[0]);
    return arena_printf(&options->arena, "%s-%s%s", target, when, options->fixed_format->extension);
}

static struct error *translate_record(const struct py_spy_arguments *given, struct options *options)
{
    struct py_spy_style *style = options->display.py_spy;
    const char *duration = given->values['d'], *output = given->values['o'];
    TRY(choose_format(given->values['f'], options));
    if (duration && !text_equal(duration, "unlimited"))
        TRY(parse_seconds("duration", duration, &options->duration));
    /* py-spy's exit status for this is 1, and not that for wrong usage. */
    if (given->counts['F'] && given->counts[PY_SPY_NO_LINENO])
        return error_new(ERROR_UNSUPPORTED, "give --function or --nolineno, not both");
    if (text_equal(output, ""))
        return error_new(ERROR_USAGE, "bad --output '': give a file's name");
    options->output = text_equal(output, "-") ? "./-" : output;
    options->output = options->output ?: default_output(options);
    options->force = true;
    options->job_options.capture.first_lines = given->counts['F'];
    options->job_options.capture.only_python_names = true;
    options->profile.whole_commands = true;
    style->by_thread = given->counts['t'];
    style->by_process = given->counts['s'];
    style->hides_python_lines = given->counts[PY_SPY_NO_LINENO];
    style->hides_native_lines = given->counts[PY_SPY_NO_LINENO] || given->counts['F'];
    return NULL;
}

static struct error *translate_sampling(const struct py_spy_arguments *given,
                                        struct options *options)
{
    if (given->values['r'])
        TRY(options_parse_rate_or_interval(options, true, given->values['r']));
    options->profile.mode = given->counts['i'] ? MODE_WALL : MODE_CPU;
    if (given->counts['g'])
        options->profile.mode = MODE_GIL;
    options->profile.gil_needs_running = !given->counts['i'];
    options->display.shows_idle = options->profile.shows_idle = given->counts['i'];
    if (options->subcommand == RECORD)
        return translate_record(given, options);
    options->refresh_interval = DEFAULT_DELAY;
    const char *delay = given->values[PY_SPY_DELAY];
    return delay ? parse_seconds("delay", delay, &options->refresh_interval) : NULL;
}

static struct error *translate(struct py_spy_arguments *given, struct options *options)
{
    struct py_spy_style *style = options->display.py_spy;
    struct capture_options *capture = &options->job_options.capture;
    TRY(choose_target(given, options));
    options->job_options.subprocesses = given->counts['s'];
    style->native = given->counts['n'];
    style->full_filenames = options->display.view.full_names = given->counts[PY_SPY_FULL_FILENAMES];
    options->display.view.frames = style->native ? FRAMES_MIXED : FRAMES_PYTHON;
    capture->stop = given->counts[PY_SPY_NONBLOCKING] ? STOP_NONE : STOP_SAFE;
    capture->source = options->subcommand == TOP;
    if (!style->native)
        capture->lines = LINES_NONE;
    if (options->subcommand != DUMP)
        return translate_sampling(given, options);
    if (style->native)
        capture->lines = LINES_SHOWN;
    style->locals = capture->locals = given->counts['l'];
    if (style->locals)
        python_lengthen_reprs((int)min_i64(given->counts['l'], MAX_LOCALS_LEVEL));
    options->fixed_format = given->counts['j'] ? &json_dump : &text_dump;
    options->job_options.has_time_limit = true;
    return NULL;
}

static struct error *parse_command(int argc, char **argv, struct options *options)
{
    const char *word = argc > 1 ? argv[1] : "";
    options->py_spy->lacks_command = argc < 2;
    options->version = text_equal(word, "-V") || text_equal(word, "--version");
    options->help = argc < 2 || text_equal(word, "-h") || text_equal(word, "--help") ||
                    text_equal(word, "help");
    if (text_equal(word, "help") && argc > 2)
        word = argv[2];
    else if (options->help || options->version)
        return NULL;
    options->subcommand = subcommand_find(word) & ALL;
    if (!options->subcommand)
        return error_new(ERROR_USAGE, "'%s' is not a command: it must be dump, record or top",
                         word);
    if (options->help)
        return NULL;
    struct py_spy_arguments *given = arena_alloc(&options->arena, sizeof(*given));
    TRY(read_arguments(argc - 1, argv + 1, options, given));
    options->help = given->counts['h'];
    return options->help ? NULL : translate(given, options);
}

struct error *py_spy_parse(int argc, char **argv, struct options *options)
{
    struct py_spy_request *request = arena_alloc(&options->arena, sizeof(*request));
    request->style =
        (struct py_spy_style){.shorten = package_cache_shorten, .context = &request->packages};
    options_set_defaults(options);
    options->py_spy = request;
    options->display.py_spy = &request->style;
    struct error *error = parse_command(argc, argv, options);
    if (error && error->kind == ERROR_USAGE)
        error_set_remedy(error, "Try 'py-spy %s%s--help'.",
                         options->subcommand ? subcommand_name(options->subcommand) : "",
                         options->subcommand ? " " : "");
    return error;
}
