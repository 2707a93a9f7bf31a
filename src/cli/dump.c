/* `lwpstack dump`: takes one snapshot of live processes or of a core file, and writes it. */
#include "cli.h"

static struct error *check_core_usage(const struct options *options)
{
    const struct postmortem_source *postmortem = &options->postmortem;
    if (!postmortem->core) {
        if (postmortem->executable || postmortem->sysroot || postmortem->library_folders.count)
            return error_new(ERROR_USAGE, "--exe, --lib-path and --sysroot are for --core");
        return NULL;
    }
    if (options->pids.count || options->patterns.count)
        return error_new(ERROR_USAGE, "give PIDs or a core, not both");
    if (options->live_option)
        return error_new(ERROR_USAGE, "%s does not apply to a core", options->live_option);
    if (output_is_same_file(options->output, postmortem->core))
        return error_new(ERROR_USAGE, "cannot write %s: it is the core", options->output);
    return NULL;
}

static struct error *check_usage(const struct options *options, const struct format **format)
{
    TRY(format_choose(options, FORMATS_SNAPSHOT, "text", format));
    TRY(check_core_usage(options));
    if (!options->pids.count && !options->patterns.count && !options->postmortem.core)
        return error_new(ERROR_USAGE, "no process was named: give its PID, --match or --core");
    if (options->job_options.interval && options->job_options.samples < 2)
        return error_new(ERROR_USAGE, "--interval is the time between samples: add --samples");
    return NULL;
}

/* Only formats for people leave frames out. A crash shows more, so a core has all its lines. */
static enum native_lines lines_needed(const struct options *options, const struct format *format)
{
    enum native_lines allowed = options->job_options.capture.lines;
    if (!allowed ||
        (format->write_snapshot != format_text && format->write_snapshot != format_tree))
        return allowed;
    if (options->display.view.frames == FRAMES_PYTHON)
        return LINES_NONE;
    return options->display.view.frames == FRAMES_MIXED ? LINES_SHOWN : allowed;
}

static int write_result(struct options *options, const struct format *format,
                        struct snapshot *snapshot, struct output *output)
{
    int status = print_failures(snapshot);
    print_warnings(snapshot);
    /* If no process was read, only JSON has something to show: the list of failures. That must not
     * replace an earlier dump, which may be the last one of a job that has since died. */
    bool keep = snapshot->processes.count || (format->is_json_dump && !output->replaces);
    if (keep)
        output_write_dump(output, options, format, snapshot);
    struct error *error = output_close(output, keep);
    return error ? print_error(error) : status;
}

int dump_main(struct options *options)
{
    const struct format *format;
    struct output output;
    struct snapshot snapshot CLEANUP(snapshot_clear) = {0};
    target_pid_list targets = {0};
    int status = 0;
    /* These signals keep their default action, but are blocked while a tracer runs. */
    sigset_t quitting = quit_signals(false);
    quit_deadline_init(&quitting);
    struct error *error = check_usage(options, &format) ?: targets_list(options, &targets, &status);
    if (error)
        return print_error(error);
    if (!targets.count && !options->postmortem.core)
        return status;
    /* A core is read before the output is opened, because %p needs the PID that is in it. A live
     * process is read afterwards, so that it is not stopped for an output that cannot be opened. */
    if (options->postmortem.core)
        dump_postmortem(&options->postmortem, &options->job_options.capture, &snapshot);
    pid_t first_pid = 0;
    if (targets.count)
        first_pid = targets.items->pid;
    else if (snapshot.processes.count)
        first_pid = snapshot.processes.items->pid;
    error =
        output_open(&output, output_expand(options->output, first_pid, &options->arena), format);
    if (error)
        return print_error(error);

    options->job_options.capture.lines = lines_needed(options, format);
    options->job_options.for_merging = format->is_json_dump;
    if (targets.count)
        dump_job(&targets, &options->job_options, &snapshot);
    if (!snapshot.processes.count && !snapshot.failures.count && !status)
        status = print_error(error_new(ERROR_NO_PROCESS, "every process that matched has exited"));
    return write_result(options, format, &snapshot, &output) ?: status;
}
