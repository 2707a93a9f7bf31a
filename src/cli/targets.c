/* Works out which processes a subcommand reads: those given by PID, those that --match selects, or
 * a command that it launches. */
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cli.h"

/* The statuses that a shell gives for a command that it cannot run. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct error *targets_list(struct options *options, target_pid_list *targets, int *status)
{
    /* Raise the limit on open files: each process needs a descriptor, and so does each sampled
     * thread. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    FOR_EACH (pid, &options->pids)
        *LIST_PUSH(&options->arena, targets) =
            (struct target_pid){.pid = *pid, .found = options->launch_argv != NULL};
    FOR_EACH (pattern, &options->patterns) {
        struct error *error = match_processes(*pattern, targets, &options->arena);
        if (error && error->kind == ERROR_USAGE)
            return error;
        if (error)
            *status = print_error(error);
    }
    return NULL;
}

struct error *targets_check_usage(const struct options *options, const char *verb)
{
    bool named = options->pids.count || options->patterns.count;
    if (named && options->launch_argv)
        return error_new(ERROR_USAGE, "give PIDs or a command, not both");
    if (!named && !options->launch_argv)
        return error_new(ERROR_USAGE, "nothing to %s: give a PID, or -- and a command", verb);
    return NULL;
}

bool targets_launch(struct options *options, struct child *child, struct launch launch, int *status)
{
    if (!options->launch_argv)
        return true;
    launch.command = options->launch_argv;
    launch.user = options->launch_user;
    launch.mask = &child->original_mask;
    struct error *error = launch_command(&launch, &child->pid);
    if (!error) {
        *LIST_PUSH(&options->arena, &options->pids) = child->pid;
        return true;
    }
    *status = error->kind == ERROR_NO_PROCESS ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    print_error(error);
    child->pid = 0;
    return false;
}

struct launch_check {
    enum stop_mode stop;
    int *status;
    bool refused;
};

/* A job can run for days, so the user is told before it starts that it will not be sampled. */
static void check_launched_command(void *context, pid_t pid)
{
    struct launch_check *check = context;
    /* Until its exec, the command is undumpable if lwpstack is, as after setcap. */
    if (prctl(PR_GET_DUMPABLE) != 1)
        return;
    struct error *error = trace_check_access(pid, check->stop != STOP_NONE);
    check->refused = error && error->kind == ERROR_PERMISSION;
    if (!check->refused) {
        error_free(error);
        return;
    }
    *check->status = print_error(error);
    print_message("the command is run all the same, but it is not sampled");
}

bool targets_add_to_sampler(struct options *options, struct child *child, int terminal,
                            struct sampler *sampler, int *status)
{
    struct launch_check check = {.stop = options->job_options.capture.stop, .status = status};
    /* Launch first, so that the command does not inherit the limit that targets_list raises. */
    if (!targets_launch(options, child,
                        (struct launch){.terminal = terminal,
                                        .hook = check_launched_command,
                                        .context = &check},
                        status) ||
        check.refused)
        return false;
    target_pid_list targets = {0};
    struct error *error = targets_list(options, &targets, status);
    if (error) {
        *status = print_error(error);
        return false;
    }
    options->pids.count = 0;
    FOR_EACH (process, &targets) {
        error = sampler_add(sampler, process->pid);
        /* It is not a failure if a launched or matched process has already exited. */
        if (error && !(process->found && error->kind == ERROR_NO_PROCESS)) {
            *status = print_error(error);
            continue;
        }
        error_free(error);
        *LIST_PUSH(&options->arena, &options->pids) = process->pid;
    }
    return options->pids.count;
}
