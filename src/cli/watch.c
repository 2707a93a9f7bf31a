/* lwpstack watch */
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

/* A watcher that is killed with SIGCHLD ignored announces nothing. */
#define LONGEST_WAIT (5 * SECOND)
#define LOOKS_BEFORE_WATCHING 3

struct vigil {
    struct options *options;
    const struct format *format;
    struct child child;
    struct watcher *watcher;
    target_pid_list watched;
    struct stall_detector *stall;
    int status;
};

/* It is better to fail now than at the crash. */
static struct error *check_usage(struct vigil *vigil)
{
    SCOPED_ARENA(arena);
    struct options *options = vigil->options;
    TRY(format_choose(options, FORMATS_SNAPSHOT, "text", &vigil->format));
    TRY(targets_check_usage(options, "watch"));
    if (!options->output || text_equal(options->output, "-"))
        return NULL;
    struct stat file;
    const char *path =
        output_expand(options->output, options->pids.count ? options->pids.items[0] : 0, &arena);
    const char *folder = arena_printf(&arena, "%.*s.", (int)(text_basename(path) - path), path);
    bool exists = stat(path, &file) == 0;
    if (exists && S_ISDIR(file.st_mode))
        return error_advise(error_new(ERROR_SYSTEM, "cannot write %s: it is a folder", path),
                            "Add a name, like %%h-%%p.txt.");
    return access(exists && !S_ISREG(file.st_mode) ? path : folder, W_OK) == 0
               ? NULL
               : error_from_errno("cannot write %s", options->output);
}

static struct error *save(struct vigil *vigil, const struct snapshot *snapshot, const char *path)
{
    SCOPED_ARENA(arena);
    struct options *options = vigil->options;
    struct output output;
    TRY(output_open_new(&output, path));
    const struct finding *first = snapshot->findings.items;
    const char *news =
        output.stream == stdout || !first
            ? NULL
            : arena_printf(&arena, "the %s of process %d is in %s", finding_kind_name(first->kind),
                           snapshot->processes.items->pid, output.name);
    output_write_dump(&output, options, vigil->format, snapshot);
    TRY(output_close(&output, true));
    if (news)
        print_message_nonblocking(news);
    return NULL;
}

static void publish(struct vigil *vigil, struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    struct options *options = vigil->options;
    struct error *error = NULL;
    if (snapshot->processes.count)
        error = save(vigil, snapshot,
                     output_expand(options->output, snapshot->processes.items->pid, &arena));
    vigil->status = print_failures(snapshot) ?: vigil->status;
    print_warnings(snapshot);
    if (error) {
        vigil->status = print_error(error_advise(error, "The dump follows here instead."));
        vigil->format->write_snapshot(stderr, snapshot, &options->display);
    }
    snapshot_clear(snapshot);
}

static void dump_crash(struct vigil *vigil, const struct fatal_signal *fatal_signal)
{
    SCOPED_ARENA(arena);
    struct snapshot snapshot = {0};
    dump_postmortem(&(struct postmortem_source){.fatal_signal = *fatal_signal},
                    &vigil->options->job_options.capture, &snapshot);
    /* Its death can take the whole job along, and us too. So a file is written first. */
    bool to_file = vigil->options->output && !text_equal(vigil->options->output, "-");
    if (!to_file)
        watcher_release_crash(vigil->watcher, fatal_signal->pid);
    if (!snapshot.processes.count)
        print_message_nonblocking(arena_printf(&arena, "process %d crashed with %s",
                                               fatal_signal->pid,
                                               signal_name(fatal_signal->signal.number, &arena)));
    publish(vigil, &snapshot);
    if (to_file)
        watcher_release_crash(vigil->watcher, fatal_signal->pid);
}

/* False if nothing is watched any more. */
static bool read_news(struct vigil *vigil)
{
    struct fatal_signal fatal_signal;
    enum watcher_event news;
    while ((news = watcher_read_event(vigil->watcher, &fatal_signal)) == WATCHER_CRASH)
        dump_crash(vigil, &fatal_signal);
    if (news == WATCHER_LOST)
        vigil->status = print_error(error_new(
            ERROR_SYSTEM, "the watching process was killed, so the job runs on unwatched"));
    return news == WATCHER_QUIET;
}

static void keep_vigil(struct vigil *vigil)
{
    struct options *options = vigil->options;
    watcher_finish_adding(vigil->watcher);
    if (options->stall)
        vigil->stall = stall_detector_new(&options->job_options, &vigil->watched, options->stall);
    /* A command that was asked to end can still crash on its way out. */
    while (read_news(vigil) && !vigil->child.exited &&
           (options->launch || !vigil->child.asked_to_end)) {
        struct snapshot snapshot = {0};
        int64_t wait =
            vigil->stall ? stall_detector_next_check(vigil->stall) - clock_now() : LONGEST_WAIT;
        if (wait <= 0 && stall_detector_check(vigil->stall, &snapshot))
            publish(vigil, &snapshot);
        child_await(&vigil->child, min_i64(wait, LONGEST_WAIT));
    }
    stall_detector_free(vigil->stall);
}

static void add(struct vigil *vigil, struct target_pid process)
{
    struct error *error = watcher_add(vigil->watcher, process.pid);
    if (error && !(process.found && error->kind == ERROR_NO_PROCESS))
        vigil->status = print_error(error);
    else
        error_free(error);
    if (!error)
        *LIST_PUSH(&vigil->options->arena, &vigil->watched) =
            (struct target_pid){proc_tgid(process.pid), true};
}

static void add_command(void *vigil, pid_t pid)
{
    add(vigil, (struct target_pid){pid, true});
}

/* Has the watcher watch the descendants that `pids` have now. Those that it cannot are added to the
 * snapshot's failures. */
static void watch_descendants(struct watcher *watcher, const id_list *pids,
                              struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    id_list known = {0};
    FOR_EACH (pid, pids)
        *LIST_PUSH(&arena, &known) = *pid;
    /* One that is not watched yet can fork meanwhile. The children of the others are watched
     * anyway. */
    for (int look = 0; look < LOOKS_BEFORE_WATCHING; look++) {
        struct descendant_scanner family = {.self = getpid()};
        proc_info_list newcomers = descendants_find_new(&family, &known, &arena);
        descendants_clear(&family);
        FOR_EACH (process, &newcomers) {
            struct error *error = watcher_add(watcher, process->pid);
            if (error && error->kind != ERROR_NO_PROCESS)
                snapshot_add_failure(snapshot, NULL, process->pid, error);
            else
                error_free(error);
            *LIST_PUSH(&arena, &known) = process->pid;
        }
    }
}

static struct error *add_targets(struct vigil *vigil)
{
    struct options *options = vigil->options;
    target_pid_list wanted = {0};
    if (!targets_launch(options, &vigil->child,
                        (struct launch){.terminal = -1, .hook = add_command, .context = vigil},
                        &vigil->status))
        vigil->watched.count = 0;
    TRY(targets_list(options, &wanted, &vigil->status));
    if (options->launch)
        return NULL;
    FOR_EACH (process, &wanted)
        add(vigil, *process);
    id_list pids = {0};
    FOR_EACH (process, &vigil->watched)
        *LIST_PUSH(&options->arena, &pids) = process->pid;
    struct snapshot refusals CLEANUP(snapshot_clear) = {0};
    if (options->job_options.subprocesses)
        watch_descendants(vigil->watcher, &pids, &refusals);
    vigil->status = print_failures(&refusals) ?: vigil->status;
    if (pids.count && isatty(STDERR_FILENO))
        print_message("watching; Ctrl-C lets go");
    return NULL;
}

int watch_main(struct options *options)
{
    struct vigil vigil = {.options = options};
    struct error *error = check_usage(&vigil);
    if (error)
        return print_error(error);
    child_prepare(&vigil.child, options->launch ? CHILD_STAND_IN : CHILD_NONE);
    options->job_options.for_merging = vigil.format->write_snapshot == format_json;
    error = watcher_start(options->job_options.subprocesses, &vigil.watcher) ?: add_targets(&vigil);
    if (error)
        vigil.status = print_error(error);
    else if (vigil.watched.count)
        keep_vigil(&vigil);
    watcher_stop(vigil.watcher);
    if (vigil.child.pid)
        return child_finish(&vigil.child);
    witness_stop(&vigil.child.witness);
    return vigil.status;
}
