/* lwpstack dump */
#include <string.h>

#include "cli.h"
#include "lwpstack/target.h"

static struct error *choose_writer(const struct options *options, snapshot_writer **writer)
{
    static const struct {
        const char *name;
        snapshot_writer *writer;
    } formats[] = {{"text", format_text}, {"json", format_json}, {"gdb", format_gdb}};
    static const char *const profile_endings[] = {".lwps", ".gz", ".svg", ".folded"};

    const char *name = options->format, *path = options->output ?: "";
    for (size_t i = 0; !name && i < COUNT_OF(profile_endings); i++) {
        if (text_ends_with(path, profile_endings[i]))
            return error_advise(error_new(ERROR_USAGE, "a dump cannot be written as %s", path),
                                "Name the file .txt or .json, or choose a format with -f.");
    }
    name = name ?: text_ends_with(path, ".json") ? "json" : "text";
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        *writer = formats[i].writer;
        if (strcmp(name, formats[i].name) == 0)
            return NULL;
    }
    return error_new(ERROR_USAGE, "bad --format '%s': it must be one of text, json, gdb", name);
}

static int take_snapshot(const struct options *options, struct snapshot *snapshot)
{
    int status = 0;
    LIST(pid_t) seen = {0};
    FOR_EACH (named, &options->pids) {
        pid_t pid = target_process_of(*named);
        bool repeated = false;
        FOR_EACH (earlier, &seen)
            repeated |= *earlier == pid;
        if (repeated)
            continue;
        *LIST_PUSH(&snapshot->arena, &seen) = pid;
        struct error *error = sampler_dump(pid, &options->sampler, snapshot);
        if (error)
            status = report_error(error);
    }
    FOR_EACH (process, &snapshot->processes) {
        FOR_EACH (warning, &process->warnings)
            report_message(*warning);
    }
    return status;
}

int dump_main(struct options *options)
{
    snapshot_writer *writer = format_text;
    struct output output;
    struct error *error = choose_writer(options, &writer);
    if (!error && !options->pids.count)
        error = error_new(ERROR_USAGE, "no process was named: give its PID");
    if (!error)
        error = output_open(&output, options->output);
    if (error)
        return report_error(error);

    struct snapshot snapshot = {0};
    int status = take_snapshot(options, &snapshot);
    options->layout.color = output_wants_color(&output, options->color);
    /* An earlier dump of a job that has since died is worth more than a list of errors. */
    bool keep = snapshot.processes.count || (writer == format_json && !output.replaces);
    if (keep)
        writer(output.stream, &snapshot, &options->layout);
    error = output_close(&output, keep);
    arena_clear(&snapshot.arena);
    return error ? report_error(error) : status;
}
