/* lwpstack dump */
#include <sys/stat.h>

#include "cli.h"
#include "lwpstack/target.h"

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
        struct error *error = sampler_dump(pid, &options->plan.options, snapshot);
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
    const struct format *format;
    struct output output;
    struct error *error = format_choose(options, FORMATS_SNAPSHOT, "text", &format);
    if (!error && !options->pids.count)
        error = error_new(ERROR_USAGE, "no process was named: give its PID");
    /* Values can be secrets. */
    if (options->plan.options.locals)
        umask(S_IRWXG | S_IRWXO);
    if (!error)
        error = output_open(&output, options->output);
    if (error)
        return report_error(error);

    struct snapshot snapshot = {0};
    int status = take_snapshot(options, &snapshot);
    options->layout.color = output_wants_color(&output, options->color);
    /* An earlier dump of a job that has since died is worth more than a list of errors. */
    bool keep =
        snapshot.processes.count || (format->write_snapshot == format_json && !output.replaces);
    if (keep)
        format->write_snapshot(output.stream, &snapshot, &options->layout);
    error = output_close(&output, keep);
    arena_clear(&snapshot.arena);
    return error ? report_error(error) : status;
}
