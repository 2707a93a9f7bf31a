/* The processes that `record` and `top` sample. */
#include <sys/resource.h>

#include "cli.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct error *targets_check_usage(const struct options *options, const char *verb)
{
    if (options->pids.count && options->launch)
        return error_new(ERROR_USAGE, "give PIDs or a command, not both");
    if (!options->pids.count && !options->launch)
        return error_new(ERROR_USAGE, "nothing to %s: give a PID, or -- and a command", verb);
    return NULL;
}

bool targets_add(struct options *options, struct child *child, int terminal,
                 struct sampler *sampler, int *status)
{
    struct error *error = NULL;
    if (options->launch)
        error = sampler_launch(options->launch, &child->original_mask, terminal, &child->pid);
    if (error) {
        *status = error->kind == ERROR_NO_PROCESS ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
        report_error(error);
        child->pid = 0;
        return false;
    }
    /* Each thread takes a descriptor. The command keeps the limit that it was given. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    if (options->launch)
        *LIST_PUSH(&options->arena, &options->pids) = child->pid;
    size_t kept = 0;
    FOR_EACH (pid, &options->pids) {
        error = sampler_add(sampler, *pid);
        /* A command that is over at once has no samples, which is no failure. */
        if (error && !(options->launch && error->kind == ERROR_NO_PROCESS)) {
            *status = report_error(error);
            continue;
        }
        error_free(error);
        options->pids.items[kept++] = *pid;
    }
    options->pids.count = kept;
    return kept;
}
