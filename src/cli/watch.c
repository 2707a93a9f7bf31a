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
    wanted_list watched;
    struct stall *stall;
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
        report_without_waiting(news);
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
    vigil->status = report_failures(snapshot) ?: vigil->status;
    report_warnings(snapshot);
    if (error) {
        vigil->status = report_error(error_advise(error, "The dump follows here instead."));
        vigil->format->write_snapshot(stderr, snapshot, &options->layout);
    }
    snapshot_clear(snapshot);
}

static void dump_crash(struct vigil *vigil, const struct fatality *fatality)
{
    SCOPED_ARENA(arena);
    struct snapshot snapshot = {0};
    sampler_dump_remains(&(struct remains){.fatality = *fatality}, &vigil->options->plan.options,
                         &snapshot);
    /* Its death can take the whole job along, and us too. So a file is written first. */
    bool to_file = vigil->options->output && !text_equal(vigil->options->output, "-");
    if (!to_file)
        watcher_let_die(vigil->watcher, fatality->pid);
    if (!snapshot.processes.count)
        report_without_waiting(arena_printf(&arena, "process %d crashed with %s", fatality->pid,
                                            signal_name(fatality->signal.number, &arena)));
    publish(vigil, &snapshot);
    if (to_file)
        watcher_let_die(vigil->watcher, fatality->pid);
}

/* False if nothing is watched any more. */
static bool read_news(struct vigil *vigil)
{
    struct fatality fatality;
    enum watcher_news news;
    while ((news = watcher_read_news(vigil->watcher, &fatality)) == WATCHER_CRASH)
        dump_crash(vigil, &fatality);
    if (news == WATCHER_LOST)
        vigil->status = report_error(error_new(
            ERROR_SYSTEM, "the watching process was killed, so the job runs on unwatched"));
    return news == WATCHER_QUIET;
}

static void keep_vigil(struct vigil *vigil)
{
    struct options *options = vigil->options;
    watcher_seal(vigil->watcher);
    if (options->stall)
        vigil->stall = stall_new(&options->plan, &vigil->watched, options->stall);
    /* A command that was asked to end can still crash on its way out. */
    while (read_news(vigil) && !vigil->child.exited &&
           (options->launch || !vigil->child.asked_to_end)) {
        struct snapshot snapshot = {0};
        int64_t wait = vigil->stall ? stall_next_look(vigil->stall) - clock_now() : LONGEST_WAIT;
        if (wait <= 0 && stall_look(vigil->stall, &snapshot))
            publish(vigil, &snapshot);
        child_await(&vigil->child, earlier_of(wait, LONGEST_WAIT));
    }
    stall_free(vigil->stall);
}

static void add(struct vigil *vigil, struct wanted_process process)
{
    struct error *error = watcher_add(vigil->watcher, process.pid);
    if (error && !(process.found && error->kind == ERROR_NO_PROCESS))
        vigil->status = report_error(error);
    else
        error_free(error);
    if (!error)
        *LIST_PUSH(&vigil->options->arena, &vigil->watched) =
            (struct wanted_process){target_process_of(process.pid), true};
}

static void add_command(void *vigil, pid_t pid)
{
    add(vigil, (struct wanted_process){pid, true});
}

/* Has the watcher watch the descendants that `pids` have now. Those that it cannot are added to the
 * snapshot's failures. */
static void sampler_watch_descendants(struct watcher *watcher, const tid_list *pids,
                                      struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    tid_list known = {0};
    FOR_EACH (pid, pids)
        *LIST_PUSH(&arena, &known) = *pid;
    /* One that is not watched yet can fork meanwhile. The children of the others are watched
     * anyway. */
    for (int look = 0; look < LOOKS_BEFORE_WATCHING; look++) {
        struct family family = {.self = getpid()};
        census_entries newcomers = family_find_newcomers(&family, &known, &arena);
        family_clear(&family);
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
    wanted_list wanted = {0};
    if (!targets_launch(options, &vigil->child,
                        (struct launch){.terminal = -1, .hook = add_command, .context = vigil},
                        &vigil->status))
        vigil->watched.count = 0;
    TRY(targets_list(options, &wanted, &vigil->status));
    if (options->launch)
        return NULL;
    FOR_EACH (process, &wanted)
        add(vigil, *process);
    tid_list pids = {0};
    FOR_EACH (process, &vigil->watched)
        *LIST_PUSH(&options->arena, &pids) = process->pid;
    struct snapshot refusals CLEANUP(snapshot_clear) = {0};
    if (options->plan.subprocesses)
        sampler_watch_descendants(vigil->watcher, &pids, &refusals);
    vigil->status = report_failures(&refusals) ?: vigil->status;
    if (pids.count && isatty(STDERR_FILENO))
        report_message("watching; Ctrl-C lets go");
    return NULL;
}

int watch_main(struct options *options)
{
    struct vigil vigil = {.options = options};
    struct error *error = check_usage(&vigil);
    if (error)
        return report_error(error);
    child_prepare(&vigil.child, options->launch ? CHILD_STAND_IN : CHILD_NONE);
    options->plan.for_merging = vigil.format->write_snapshot == format_json;
    error = watcher_start(options->plan.subprocesses, &vigil.watcher) ?: add_targets(&vigil);
    if (error)
        vigil.status = report_error(error);
    else if (vigil.watched.count)
        keep_vigil(&vigil);
    watcher_stop(vigil.watcher);
    if (vigil.child.pid)
        return child_finish(&vigil.child);
    witness_stop(&vigil.child.witness);
    return vigil.status;
}
