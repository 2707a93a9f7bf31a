/* lwpstack dump */
#include <sys/stat.h>

#include "cli.h"

static int report_failures(const struct snapshot *snapshot)
{
    FOR_EACH (failure, &snapshot->failures) {
        struct error *error = error_new(failure->kind, "%s", failure->text);
        report_error(failure->remedy ? error_advise(error, "%s", failure->remedy) : error);
    }
    return snapshot->failures.count ? EXIT_UNREAD : 0;
}

static struct error *check_usage(const struct options *options, const struct format **format)
{
    TRY(format_choose(options, FORMATS_SNAPSHOT, "text", format));
    if (!options->pids.count && !options->patterns.count)
        return error_new(ERROR_USAGE, "no process was named: give its PID, or --match");
    if (options->plan.interval && options->plan.samples < 2)
        return error_new(ERROR_USAGE, "--interval is the time between looks: add --samples");
    return NULL;
}

int dump_main(struct options *options)
{
    const struct format *format;
    struct output output;
    wanted_list wanted = {0};
    int status = 0;
    struct error *error = check_usage(options, &format) ?: targets_list(options, &wanted, &status);
    if (!error && !wanted.count)
        return status;
    /* Values can be secrets. */
    if (options->plan.options.locals)
        umask(S_IRWXG | S_IRWXO);
    if (!error)
        error = output_open(&output,
                            output_expand(options->output, wanted.items->pid, &options->arena));
    if (error)
        return report_error(error);

    struct snapshot snapshot = {0};
    options->plan.for_merging = format->write_snapshot == format_json;
    sampler_dump(&wanted, &options->plan, &snapshot);
    status = report_failures(&snapshot) ?: status;
    if (!snapshot.processes.count && !status)
        status = report_error(error_new(ERROR_NO_PROCESS, "every process that matched has exited"));
    report_warnings(&snapshot);
    options->layout.color = output_wants_color(&output, options->color);
    /* An earlier dump of a job that has since died is worth more than a list of errors. */
    bool keep =
        snapshot.processes.count || (format->write_snapshot == format_json && !output.replaces);
    if (keep)
        format->write_snapshot(output.stream, &snapshot, &options->layout);
    error = output_close(&output, keep);
    snapshot_clear(&snapshot);
    return error ? report_error(error) : status;
}
