/* The tables of options and subcommands, and what is made from them: getopt's tables and --help. */
#include "option_table.h"

#include <string.h>

#define DUMP SUBCOMMAND_DUMP
#define RECORD SUBCOMMAND_RECORD
#define REPORT SUBCOMMAND_REPORT
#define TOP SUBCOMMAND_TOP
#define WATCH SUBCOMMAND_WATCH
#define SAMPLING (RECORD | TOP)
#define DUMPING (DUMP | WATCH)
#define LIVE (DUMPING | SAMPLING)
#define ALL (LIVE | REPORT)
/* Continues a help text on another line, in the same column. */
#define NEXT_LINE "\n                        "

const struct option_spec option_table[MAX_OPTION_SPECS] = {
    {"pid", 'p', LIVE, "PID", "another way to name a process; a TID means its process"},
    {"pid", 'p', REPORT, "PID", "only this process; may be repeated"},
    {"match", OPTION_MATCH, LIVE, "PATTERN", "select processes by command line, as pgrep -f does"},
    {"subprocesses", 's', DUMP, NULL, "also read all descendant processes"},
    {"subprocesses", 's', LAUNCHING_SUBCOMMANDS, NULL,
     "also follow all descendant processes, old and new"},
    {"core", OPTION_CORE, DUMP, "FILE", "read a core file instead of a live process"},
    {"exe", OPTION_EXE, DUMP, "FILE", "the core's executable, if it has moved"},
    {"sysroot", OPTION_SYSROOT, DUMP, "DIR", "find the core's executable and libraries under DIR"},
    {"lib-path", OPTION_LIB_PATH, DUMP, "DIR", "search DIR for them by build ID; may be repeated"},
    {"stall", OPTION_STALL, WATCH, "TIME",
     "also dump when the job makes no progress for this long"},
    {"no-crashes", OPTION_NO_CRASHES, WATCH, NULL,
     "watch only for stalls, without staying attached"},
    {"output", 'o', WATCH, "FILE", "save each dump to a new file (%h host, %p PID, %t time)"},
    {"output", 'o', DUMP, "FILE", "write to FILE (%h is the host), as in d.json or d.html"},
    {"output", 'o', RECORD, "FILE", "NAME.lwps or NAME.lwps.gz; or a report, like NAME.html"},
    {"output", 'o', REPORT, "FILE", "write to FILE; .html, .svg or .pb.gz selects the format"},
    {"format", 'f', DUMPING, "NAME", "text (default), tree, html, json, json-wrapped, gdb, abrt"},
    {"format", 'f', RECORD, "NAME", "lwps, any report format, or text for a dump each interval"},
    {"format", 'f', REPORT, "NAME", "text, html, folded, flamegraph, speedscope, pprof, trace"},
    {"force", OPTION_FORCE, RECORD, NULL, "overwrite FILE if it exists"},
    {"rate", 'r', SAMPLING, "HZ", "samples a second (default 100)"},
    {"interval", 'i', SAMPLING, "TIME", "the time between samples, instead of --rate"},
    {"samples", OPTION_SAMPLES, DUMP, "N", "take N samples, and say which threads make progress"},
    {"interval", 'i', DUMP, "TIME", "the time between those samples (default 100ms)"},
    {"duration", 'd', RECORD, "TIME", "finish after this long"},
    {"mode", OPTION_MODE, SAMPLING | REPORT, "MODE",
     "which time to count: wall (default), cpu or gil"},
    {"thread", OPTION_THREAD, RECORD | REPORT, "WHICH",
     "only this TID, or names like 'pool-*'; may be repeated"},
    {"from", OPTION_FROM, REPORT, "WHEN", "leave out the samples before WHEN"},
    {"to", OPTION_TO, REPORT, "WHEN", "leave out the samples after WHEN"},
    {"at", OPTION_AT, REPORT, "WHEN", "show the stacks at WHEN, in any dump format"},
    {"baseline", OPTION_BASELINE, REPORT, "OLD", "show what has changed since the recording OLD"},
    {"by", OPTION_BY, RECORD | REPORT, "WHAT",
     "compare each rank, or each process, with its peers"},
    {"frames", OPTION_FRAMES, ALL, "MODE", "mixed (default), python, native or all"},
    {"own", OPTION_OWN, ALL, "PATTERN",
     "count this installed package as your code; may be repeated"},
    {"idle", OPTION_IDLE, DUMPING, NULL, "show the stacks of idle threads on a terminal too"},
    {"idle", OPTION_IDLE, SAMPLING | REPORT, NULL, "include idle threads"},
    {"no-source", OPTION_NO_SOURCE, ALL, NULL, "leave out the source lines of your code"},
    {"source-root", OPTION_SOURCE_ROOT, REPORT, "DIR",
     "look for source files under DIR; may be repeated"},
    {"stop", OPTION_STOP, LIVE, "MODE",
     "which threads to stop: safe (default), all or none" NEXT_LINE
     "(all stops each thread wherever it is, which can cut a" NEXT_LINE
     "write short, cause EINTR or fail a call on FUSE)"},
    {"timeout", OPTION_TIMEOUT, LIVE, "TIME", "longest wait for threads to stop (default 500ms)"},
    {"no-lines", OPTION_NO_LINES, LIVE, NULL, "skip native source lines and inlined frames"},
    {"no-group", OPTION_NO_GROUP, ALL, NULL, "keep threads apart, even with identical stacks"},
    {"full-names", OPTION_FULL_NAMES, ALL, NULL,
     "keep template and argument lists, and whole paths"},
    {"locals", OPTION_LOCALS, DUMPING, NULL,
     "show arguments and local variables, which can be secrets"},
    {"tasks", OPTION_TASKS, DUMPING | REPORT, NULL,
     "list every task and greenlet, and who awaits whom"},
    {"tasks", OPTION_TASKS, RECORD, NULL, "also sample what suspended tasks and greenlets await"},
    {"kernel", OPTION_KERNEL, DUMP, NULL, "show the kernel stacks of sleeping threads; needs root"},
    {"details", OPTION_DETAILS, DUMPING, NULL,
     "show directory, memory, limits, open files and modules"},
    {"color", OPTION_COLOR, ALL, "WHEN", "auto (default), always or never"},
    {"help", 'h', ALL, NULL, "show this help"},
    {"version", OPTION_VERSION, ALL, NULL, "show the version"},
    {"licenses", OPTION_LICENSES, ALL, NULL, "show the licence notices of the libraries linked in"},
};

/* In the order of the bits of enum subcommand, which index this table. */
static const struct subcommand_info {
    const char *name;
    enum subcommand subcommand;
    const char *usage, *notes;
} subcommands[] = {
    {"dump", DUMP,
     "Usage: lwpstack [dump] [OPTION]... PID...\n"
     "       lwpstack dump [OPTION]... --core FILE\n"
     "Show the Python and native stacks of a running job, and say why it hangs.\n",
     "Other commands, each with its own --help:\n"
     "  lwpstack top      see a job live: its threads, functions and flame graph\n"
     "  lwpstack watch    wait for a job to crash or stall, and dump it then\n"
     "  lwpstack record   sample a job to a file, for as long as it runs\n"
     "  lwpstack report   make a summary or a flame graph of recordings, or merge dumps\n"
     "  lwpstack py-spy   take py-spy's command line, and write its formats\n\n"},
    {"record", RECORD,
     "Usage: lwpstack record [OPTION]... -o FILE PID...\n"
     "       lwpstack record [OPTION]... -o FILE -- COMMAND...\n"
     "Sample every thread until the target exits, or Ctrl-C.\n",
     "With a COMMAND, the exit status is the command's.\n"},
    {"report", REPORT,
     "Usage: lwpstack report [OPTION]... FILE...\n"
     "Add up recordings, or show one moment of them. Or merge JSON dumps into one.\n",
     "Dumps are merged as text, tree, html, json, json-wrapped, gdb or abrt.\n"
     "WHEN is a TIME since the start, or a time by the job's clock: 03:12, 03:12:30 or\n"
     "'2026-01-31 03:12'.\n"},
    {"top", TOP,
     "Usage: lwpstack top [OPTION]... PID...\n"
     "       lwpstack top [OPTION]... -- COMMAND...\n"
     "See a job live: whether it is working or stuck, and where. ? shows the keys.\n",
     "With a COMMAND, the exit status is the command's.\n"},
    {"watch", WATCH,
     "Usage: lwpstack watch [OPTION]... PID...\n"
     "       lwpstack watch [OPTION]... -- COMMAND...\n"
     "Stay attached to a job, and dump it when it is about to crash, or has stalled.\n",
     "With a COMMAND, the exit status is the command's.\n"},
};

const char *subcommand_name(enum subcommand subcommand)
{
    return subcommands[__builtin_ctz(subcommand)].name;
}

enum subcommand subcommand_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (text_equal(name, subcommands[i].name))
            return subcommands[i].subcommand;
    }
    return 0;
}

void getopt_tables_add(struct getopt_tables *tables, const struct option_spec *option,
                       enum subcommand subcommand)
{
    if (!(option->subcommand_mask & subcommand))
        return;
    tables->long_options[tables->count++] =
        (struct option){.name = option->name,
                        .has_arg = option->argument ? required_argument : no_argument,
                        .val = option->key};
    if (option->key > UCHAR_MAX)
        return;
    char *end = strchr(tables->short_options, '\0');
    end[0] = (char)option->key;
    end[1] = option->argument ? ':' : '\0';
}

struct error *getopt_check_key(int key, const char *word, enum subcommand subcommand)
{
    if (key == '?')
        return error_new(ERROR_USAGE, "unknown option '%s' for %s", word,
                         subcommand_name(subcommand));
    return key == ':' ? error_new(ERROR_USAGE, "option '%s' needs a value", word) : NULL;
}

void option_print_help(FILE *out, const struct option_spec *option)
{
    SCOPED_ARENA(arena);
    const char *letter = option->key <= UCHAR_MAX ? arena_printf(&arena, "-%c,", option->key) : "";
    fprintf(out, "  %-3s --%-15s %s\n", letter,
            arena_printf(&arena, "%s %s", option->name, option->argument ?: ""), option->help);
}

void options_print_help(FILE *out, enum subcommand subcommand)
{
    const struct subcommand_info *info = &subcommands[__builtin_ctz(subcommand)];
    fprintf(out, "%s\n", info->usage);
    for (const struct option_spec *option = option_table; option->name; option++) {
        if (option->subcommand_mask & subcommand)
            option_print_help(out, option);
    }
    fprintf(out,
            "\n%sTIME is 250ms, 5s, 2m, 1h, or bare seconds.\n"
            "Exit status: 0 if everything was read, 1 if something was not, 2 for wrong usage.\n"
            "See the manual pages lwpstack(1) and lwpstack-%s(1).\n",
            info->notes, info->name);
}
