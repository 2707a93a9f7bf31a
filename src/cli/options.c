/* The command line. One table gives both the parser and --help. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

#define DEFAULT_TIMEOUT (500 * MILLISECOND)
#define MIN_INTERVAL (10 * MICROSECOND)
#define MAX_INTERVAL DAY
#define MAX_SAMPLES 1000000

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
    OPTION_VERSION,
};

#define DUMP COMMAND_DUMP
#define RECORD COMMAND_RECORD
#define REPORT COMMAND_REPORT
#define TOP COMMAND_TOP
#define SAMPLING (RECORD | TOP)
#define ALL (DUMP | SAMPLING | REPORT)

static const struct specification {
    const char *name;
    int key;
    unsigned commands;
    const char *argument, *help;
} specifications[] = {
    {"pid", 'p', DUMP | SAMPLING, "PID", "another way to name a process; a TID means its process"},
    {"pid", 'p', REPORT, "PID", "only this process; may be repeated"},
    {"match", OPTION_MATCH, DUMP | SAMPLING, "PATTERN",
     "the processes whose command line matches, as in pgrep -f"},
    {"subprocesses", 's', DUMP, NULL, "with all descendants"},
    {"subprocesses", 's', SAMPLING, NULL, "with all descendants, as they come and go"},
    {"output", 'o', DUMP, "FILE", "%h is the host; without -f, .json means json"},
    {"output", 'o', RECORD, "FILE", "NAME.lwps or NAME.lwps.gz; or a report, like NAME.svg"},
    {"output", 'o', REPORT, "FILE", "without -f, .svg, .folded or .pb.gz chooses the format"},
    {"format", 'f', DUMP, "NAME", "text (default), tree, json or gdb"},
    {"format", 'f', RECORD, "NAME", "lwps, a format of report, or text for a dump each interval"},
    {"format", 'f', REPORT, "NAME", "text, folded, flamegraph, speedscope, pprof or trace"},
    {"force", OPTION_FORCE, RECORD, NULL, "overwrite FILE if it exists"},
    {"rate", 'r', SAMPLING, "HZ", "samples a second (default 100)"},
    {"interval", 'i', SAMPLING, "TIME", "or the time between samples"},
    {"samples", OPTION_SAMPLES, DUMP, "N", "look N times, and say which threads get anywhere"},
    {"interval", 'i', DUMP, "TIME", "the time between those looks (default 100ms)"},
    {"duration", 'd', RECORD, "TIME", "finish after this long"},
    {"mode", OPTION_MODE, SAMPLING | REPORT, "MODE",
     "whose time counts: wall (default), cpu or gil"},
    {"thread", OPTION_THREAD, RECORD | REPORT, "WHICH",
     "only this TID, or names like 'pool-*'; may be repeated"},
    {"from", OPTION_FROM, REPORT, "WHEN", "leave out what came before"},
    {"to", OPTION_TO, REPORT, "WHEN", "leave out what came after"},
    {"at", OPTION_AT, REPORT, "WHEN", "show the dump of that moment, in a format of dump"},
    {"frames", OPTION_FRAMES, ALL, "MODE", "mixed (default), python, native or all"},
    {"stop", OPTION_STOP, DUMP | SAMPLING, "MODE",
     "which threads to stop: safe (default), all or none"},
    {"timeout", OPTION_TIMEOUT, DUMP | SAMPLING, "TIME",
     "longest wait for threads to stop (default 500ms)"},
    {"no-lines", OPTION_NO_LINES, DUMP | SAMPLING, NULL,
     "skip native source lines and inlined frames"},
    {"no-group", OPTION_NO_GROUP, ALL, NULL, "keep threads apart, even with identical stacks"},
    {"full-names", OPTION_FULL_NAMES, ALL, NULL,
     "keep template and argument lists, and whole paths"},
    {"locals", OPTION_LOCALS, DUMP, NULL, "arguments and local variables, which can be secrets"},
    {"tasks", OPTION_TASKS, DUMP, NULL, "suspended asyncio tasks, and what they await"},
    {"kernel", OPTION_KERNEL, DUMP, NULL, "the kernel's frames of sleeping threads; needs root"},
    {"details", OPTION_DETAILS, DUMP, NULL, "directory, memory, limits, open files and modules"},
    {"color", OPTION_COLOR, ALL, "WHEN", "auto (default), always or never"},
    {"help", 'h', ALL, NULL, "show this help"},
    {"version", OPTION_VERSION, ALL, NULL, "show the version"},
};

static const struct subcommand {
    const char *name;
    enum command command;
    const char *usage, *notes;
} subcommands[] = {
    {"dump", DUMP,
     "Usage: lwpstack [dump] [OPTION]... PID...\n"
     "Show the Python and native stacks of a running job, and say why it hangs.\n",
     "Other commands, each with its own --help:\n"
     "  lwpstack top      watch a job live: its threads, functions and flame graph\n"
     "  lwpstack record   sample a job to a file, for as long as it runs\n"
     "  lwpstack report   make a summary or a flame graph of recordings, or merge dumps\n\n"},
    {"record", RECORD,
     "Usage: lwpstack record [OPTION]... -o FILE PID...\n"
     "       lwpstack record [OPTION]... -o FILE -- COMMAND...\n"
     "Sample every thread until the target exits, or Ctrl-C.\n",
     "With a COMMAND, the exit status is the command's.\n"},
    {"report", REPORT,
     "Usage: lwpstack report [OPTION]... FILE...\n"
     "Add up recordings, or show one moment of them. Or merge JSON dumps into one.\n",
     "Dumps are merged as text, tree, json or gdb.\n"
     "WHEN is a TIME since the start, or a time by the job's clock: 03:12, 03:12:30 or\n"
     "'2026-01-31 03:12'.\n"},
    {"top", TOP,
     "Usage: lwpstack top [OPTION]... PID...\n"
     "       lwpstack top [OPTION]... -- COMMAND...\n"
     "Watch a job live: whether it is working or stuck, and where. ? shows the keys.\n",
     "With a COMMAND, the exit status is the command's.\n"},
};

void options_print_help(FILE *out, enum command command)
{
    SCOPED_ARENA(arena);
    const struct subcommand *subcommand = &subcommands[__builtin_ctz(command)];
    fprintf(out, "%s\n", subcommand->usage);
    for (size_t i = 0; i < COUNT_OF(specifications); i++) {
        const struct specification *option = &specifications[i];
        const char *letter =
            option->key <= UCHAR_MAX ? arena_printf(&arena, "-%c,", option->key) : "";
        if (option->commands & command)
            fprintf(out, "  %-3s --%-14s %s\n", letter,
                    arena_printf(&arena, "%s %s", option->name, option->argument ?: ""),
                    option->help);
    }
    fprintf(out,
            "\n%sTIME is 250ms, 5s, 2m, 1h, or bare seconds.\n"
            "Exit status: 0 if all was read, 1 if something was not, 2 for wrong usage.\n"
            "The manual is lwpstack(1).\n",
            subcommand->notes);
}

/* Finds `text` among `choices`, which are separated by ", ". */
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

static struct error *add_pid(struct options *options, const char *text)
{
    char *end;
    errno = 0;
    long pid = strtol(text, &end, 10);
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

static struct error *parse_pace(struct options *options, bool as_rate, const char *text)
{
    if (options->plan.interval)
        return error_new(ERROR_USAGE, "give one --rate or one --interval, not both");
    char *end;
    double rate = strtod(text, &end);
    if (!as_rate)
        TRY(parse_duration("interval", text, &options->plan.interval));
    else if (!*end && rate > (double)SECOND / MAX_INTERVAL)
        options->plan.interval = (int64_t)((double)SECOND / rate + 0.5);
    if (options->plan.interval >= MIN_INTERVAL && options->plan.interval <= MAX_INTERVAL)
        return NULL;
    return error_new(ERROR_USAGE,
                     "bad --%s '%s': it must give from 100000 samples a second to one a day",
                     as_rate ? "rate" : "interval", text);
}

static struct error *parse_moment(const char *option, const char *text, struct moment *moment)
{
    *moment = (struct moment){.text = text};
    moment->by_clock = !clock_parse_duration(text, &moment->offset);
    if (!moment->by_clock || clock_parse_reading(text, &moment->reading))
        return NULL;
    return error_new(ERROR_USAGE,
                     "bad --%s '%s': it must be a time since the start, like 90s, or one by "
                     "the clock, like 03:12 or '2026-01-31 03:12:30'",
                     option, text);
}

static struct error *add_operand(struct options *options, const char *text)
{
    if (options->command == REPORT) {
        *LIST_PUSH(&options->arena, &options->files) = text;
        return NULL;
    }
    struct error *error = add_pid(options, text);
    if (error && options->command & SAMPLING)
        error_advise(error, "To start a command, put -- before it.");
    return error;
}

static struct error *apply(struct options *options, int key, const char *value)
{
    int choice;
    switch (key) {
    case 1:
        return add_operand(options, value);
    case 'p':
        return add_pid(options, value);
    case 's':
        options->plan.subprocesses = true;
        break;
    case 'r':
    case 'i':
        return parse_pace(options, key == 'r', value);
    case 'd':
        return parse_duration("duration", value, &options->duration);
    case OPTION_FORCE:
        options->force = true;
        break;
    case OPTION_MODE:
        TRY(parse_choice("mode", value, "wall, cpu, gil", &choice));
        options->profile.mode = choice;
        options->profile_option = "--mode";
        break;
    case OPTION_THREAD:
        *LIST_PUSH(&options->arena, &options->profile.selection.threads) = value;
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
        options->layout.view.frames = choice;
        break;
    case OPTION_STOP:
        TRY(parse_choice("stop", value, "safe, all, none", &choice));
        options->plan.options.stop = choice;
        break;
    case OPTION_COLOR:
        TRY(parse_choice("color", value, "auto, always, never", &choice));
        options->color = choice;
        break;
    case OPTION_TIMEOUT:
        return parse_duration("timeout", value, &options->plan.options.timeout);
    case OPTION_NO_LINES:
        options->plan.options.lines = false;
        break;
    case OPTION_LOCALS:
        options->plan.options.locals = true;
        break;
    case OPTION_TASKS:
        options->plan.options.tasks = true;
        break;
    case OPTION_KERNEL:
        options->plan.options.kernel = true;
        break;
    case OPTION_DETAILS:
        options->plan.options.details = true;
        break;
    case OPTION_SAMPLES:
        return parse_samples(value, &options->plan.samples);
    case OPTION_MATCH:
        if (!*value)
            return error_new(ERROR_USAGE, "bad --match '': it would match every process");
        *LIST_PUSH(&options->arena, &options->patterns) = value;
        break;
    case OPTION_NO_GROUP:
        options->layout.group = false;
        break;
    case OPTION_FULL_NAMES:
        options->layout.view.full_names = true;
        break;
    case 'h':
        options->help = true;
        break;
    case OPTION_VERSION:
        options->version = true;
        break;
    }
    return NULL;
}

/* getopt takes any unambiguous start of a name, which a later option could make ambiguous. */
static struct error *check_spelling(const char *word, const char *name)
{
    size_t length = strcspn(word, "=");
    if (length == strlen("--") + strlen(name))
        return NULL;
    return error_new(ERROR_USAGE, "unknown option '%.*s'; did you mean --%s?", (int)length, word,
                     name);
}

static struct error *parse_words(int argc, char **argv, struct options *options)
{
    options->plan.options = (struct sampler_options){.timeout = DEFAULT_TIMEOUT, .lines = true};
    options->layout.group = true;

    struct option longs[COUNT_OF(specifications) + 1] = {0};
    /* Operands come back in their place as key 1, and a missing value as ':'. */
    char shorts[2 * COUNT_OF(specifications) + 3] = "-:", *end = shorts + 2;
    for (size_t i = 0, count = 0; i < COUNT_OF(specifications); i++) {
        const struct specification *option = &specifications[i];
        if (!(option->commands & options->command))
            continue;
        longs[count++] = (struct option){option->name, option->argument != NULL, NULL, option->key};
        if (option->key <= UCHAR_MAX) {
            *end++ = (char)option->key;
            end = stpcpy(end, option->argument ? ":" : "");
        }
    }
    for (;;) {
        const char *word = optind < argc ? argv[optind] : "";
        int index = -1, key = getopt_long(argc, argv, shorts, longs, &index);
        if (key == -1)
            break;
        if (key == '?')
            return error_new(ERROR_USAGE, "unknown option '%s' for %s", word,
                             subcommands[__builtin_ctz(options->command)].name);
        if (key == ':')
            return error_new(ERROR_USAGE, "option '%s' needs a value", word);
        if (index >= 0)
            TRY(check_spelling(word, longs[index].name));
        TRY(apply(options, key, optarg));
    }
    if (options->command & SAMPLING && optind < argc) {
        options->launch = argv + optind;
        return NULL;
    }
    for (; optind < argc; optind++)
        TRY(add_operand(options, argv[optind]));
    return NULL;
}

struct error *options_parse(int argc, char **argv, struct options *options)
{
    options->command = DUMP;
    if (argc < 2 || !isalpha((unsigned char)argv[1][0]))
        return parse_words(argc, argv, options);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        options->command = subcommands[i].command;
        if (strcmp(argv[1], subcommands[i].name) != 0)
            continue;
        struct error *error = parse_words(argc - 1, argv + 1, options);
        if (error && !error->remedy)
            error_advise(error, "Try 'lwpstack %s --help'.", argv[1]);
        return error;
    }
    return error_new(ERROR_USAGE, "'%s' is neither a command nor a process ID", argv[1]);
}
