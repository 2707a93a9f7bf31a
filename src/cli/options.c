/* The command line. One table gives both the parser and --help. */
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

#define DEFAULT_TIMEOUT (500 * MILLISECOND)

/* Options with no letter. */
enum {
    OPTION_FRAMES = UCHAR_MAX + 1,
    OPTION_STOP,
    OPTION_TIMEOUT,
    OPTION_NO_LINES,
    OPTION_NO_GROUP,
    OPTION_FULL_NAMES,
    OPTION_COLOR,
    OPTION_VERSION,
};

static const struct specification {
    const char *name;
    int key;
    const char *argument, *help;
} specifications[] = {
    {"pid", 'p', "PID", "another way to name a process; a TID means its process"},
    {"format", 'f', "NAME", "text (default), json or gdb"},
    {"output", 'o', "FILE", "write to FILE; without -f, .json means json"},
    {"frames", OPTION_FRAMES, "MODE", "mixed (default), python, native or all"},
    {"stop", OPTION_STOP, "MODE", "which threads to stop: safe (default), all or none"},
    {"timeout", OPTION_TIMEOUT, "TIME", "longest wait for threads to stop (default 500ms)"},
    {"no-lines", OPTION_NO_LINES, NULL, "skip native source lines and inlined frames"},
    {"no-group", OPTION_NO_GROUP, NULL, "list identical threads one by one"},
    {"full-names", OPTION_FULL_NAMES, NULL, "keep template and argument lists, and whole paths"},
    {"color", OPTION_COLOR, "WHEN", "auto (default), always or never"},
    {"help", 'h', NULL, "show this help"},
    {"version", OPTION_VERSION, NULL, "show the version"},
};

void options_print_help(FILE *out)
{
    SCOPED_ARENA(arena);
    fputs("Usage: lwpstack [dump] [OPTION]... PID...\n"
          "Show the Python and native stacks of every thread of a running process.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(specifications); i++) {
        const struct specification *option = &specifications[i];
        const char *letter =
            option->key <= UCHAR_MAX ? arena_printf(&arena, "-%c,", option->key) : "";
        fprintf(out, "  %-3s --%-16s %s\n", letter,
                arena_printf(&arena, "%s %s", option->name, option->argument ?: ""), option->help);
    }
    fputs("\nTIME is 250ms, 5s, 2m, 1h, or bare seconds.\n"
          "Exit status: 0 if every process was read, 1 if one was not, 2 for wrong usage.\n"
          "The manual is lwpstack(1).\n",
          out);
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

static struct error *parse_duration(const char *option, const char *text, int64_t *duration)
{
    if (clock_parse_duration(text, duration) && *duration > 0)
        return NULL;
    return error_new(ERROR_USAGE,
                     "bad --%s '%s': it must be a time above zero, like 250ms, 5s or 2m", option,
                     text);
}

static struct error *apply(struct options *options, int key, const char *value)
{
    int choice;
    switch (key) {
    case 'p':
        return add_pid(options, value);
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
        options->sampler.stop = choice;
        break;
    case OPTION_COLOR:
        TRY(parse_choice("color", value, "auto, always, never", &choice));
        options->color = choice;
        break;
    case OPTION_TIMEOUT:
        return parse_duration("timeout", value, &options->sampler.timeout);
    case OPTION_NO_LINES:
        options->sampler.lines = false;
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

struct error *options_parse(int argc, char **argv, struct options *options)
{
    options->sampler = (struct sampler_options){.timeout = DEFAULT_TIMEOUT, .lines = true};
    options->layout.group = true;

    struct option longs[COUNT_OF(specifications) + 1] = {0};
    /* Operands come back in their place as key 1, and a missing value as ':'. */
    char shorts[2 * COUNT_OF(specifications) + 3] = "-:", *end = shorts + 2;
    for (size_t i = 0; i < COUNT_OF(specifications); i++) {
        const struct specification *option = &specifications[i];
        longs[i] = (struct option){option->name, option->argument != NULL, NULL, option->key};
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
            return error_new(ERROR_USAGE, "unknown option '%s'", word);
        if (key == ':')
            return error_new(ERROR_USAGE, "option '%s' needs a value", word);
        if (index >= 0)
            TRY(check_spelling(word, longs[index].name));
        TRY(apply(options, key == 1 ? 'p' : key, optarg));
    }
    for (; optind < argc; optind++)
        TRY(add_pid(options, argv[optind]));
    return NULL;
}
