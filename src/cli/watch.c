/* `lwpstack watch`: hands processes to the watcher, and writes a dump when one crashes or when the
 * job stalls. With --no-crashes there is no watcher, and /proc shows when the job has ended. */
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "lwpstack/trace_watcher.h"

/* How often the watcher is checked at the least. If SIGCHLD is ignored, no signal tells of its
 * death. */
#define EVENT_TIMEOUT (5 * SECOND)
/* Without a watcher, how often processes are checked for having exited or forked. */
#define POLL_INTERVAL (250 * MILLISECOND)
#define DESCENDANT_SCANS 3

struct watch_session {
    struct options *options;
    const struct format *format;
    struct child child;
    struct watcher *watcher; /* NULL with --no-crashes */
    target_pid_list watched;
    /* Only without a watcher: the processes that have not exited, and the search for new ones. */
    proc_info_list alive;
    struct descendant_scanner scanner;
    struct stall_detector *stall;
    int status;
};

/* Also checks that the output can be written, since it is better to fail now than at the crash. */
static struct error *check_usage(struct watch_session *session)
{
    SCOPED_ARENA(arena);
    struct options *options = session->options;
    TRY(format_choose(options, FORMATS_SNAPSHOT, "text", &session->format));
    TRY(targets_check_usage(options, "watch"));
    if (options->no_crashes && !options->stall)
        return error_set_remedy(
            error_new(ERROR_USAGE, "--no-crashes needs --stall, or there is nothing to watch for"),
            "Add the time without progress that counts as a stall, like --stall 10m.");
    if (!options->output || text_equal(options->output, "-"))
        return NULL;
    struct stat file;
    const char *path =
        output_expand(options->output, options->pids.count ? options->pids.items[0] : 0, &arena);
    const char *directory = arena_printf(&arena, "%.*s.", (int)(text_basename(path) - path), path);
    /* A folder with a placeholder in its name is made when it is needed. */
    if (access(directory, F_OK) != 0)
        directory = arena_printf(&arena, "%s.", output_fixed_folder(options->output, &arena));
    bool exists = stat(path, &file) == 0;
    if (exists && S_ISDIR(file.st_mode))
        return error_set_remedy(error_new(ERROR_SYSTEM, "cannot write %s: it is a folder", path),
                                "Add a name, like %%h-%%p.txt.");
    const char *must_be_writable = exists && !S_ISREG(file.st_mode) ? path : directory;
    if (access(must_be_writable, W_OK) != 0)
        return error_from_errno("cannot write %s", options->output);
    return NULL;
}

static struct error *save_dump(struct watch_session *session, const struct snapshot *snapshot,
                               const char *path)
{
    SCOPED_ARENA(arena);
    struct options *options = session->options;
    struct output output;
    TRY(output_open(&output, output_unused_name(path, &arena), session->format));
    const struct finding *first = snapshot->findings.items;
    const char *message = NULL;
    if (output.stream != stdout && first)
        message =
            arena_printf(&arena, "the %s of process %d is in %s", finding_kind_name(first->kind),
                         snapshot->processes.items->pid, output.name);
    output_write_dump(&output, options, session->format, snapshot);
    TRY(output_close(&output, true));
    if (message)
        print_message_nonblocking(message);
    return NULL;
}

/* Local variables can be secrets, and standard error often goes to a log that many can read. */
static void drop_locals(const struct process *process)
{
    for (size_t i = 0; i < process_member_count(process); i++) {
        FOR_EACH (frame, &process_member(process, i)->frames)
            frame->locals = NULL;
    }
}

/* Saves the snapshot, or prints it on standard error if that fails. Clears the snapshot. */
static void write_dump(struct watch_session *session, struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    struct options *options = session->options;
    struct error *error = NULL;
    if (snapshot->processes.count)
        error = save_dump(
            session, snapshot,
            output_expand_making_folders(options->output, snapshot->processes.items->pid, &arena));
    session->status = print_failures(snapshot) ?: session->status;
    print_warnings(snapshot);
    if (error) {
        bool has_locals = options->job_options.capture.locals;
        session->status = print_error(error_set_remedy(error, "The dump follows here instead%s.",
                                                       has_locals ? ", without its locals" : ""));
        FOR_EACH (process, &snapshot->processes)
            drop_locals(process);
        FOR_EACH (process, &snapshot->neighbours)
            drop_locals(process);
        session->format->write_snapshot(stderr, snapshot, &options->display);
    }
    snapshot_clear(snapshot);
}

static void dump_crash(struct watch_session *session, const struct fatal_signal *fatal_signal)
{
    SCOPED_ARENA(arena);
    struct snapshot snapshot = {0};
    dump_postmortem(&(struct postmortem_source){.fatal_signal = *fatal_signal},
                    &session->options->job_options.capture, &snapshot);
    /* The death of this process can end the whole job, and lwpstack with it. So a file is written
     * before the process is released. Standard output can block, so it is written afterwards. */
    bool to_file = session->options->output && !text_equal(session->options->output, "-");
    if (!to_file)
        watcher_release_crash(session->watcher, fatal_signal->pid);
    if (!snapshot.processes.count)
        print_message_nonblocking(arena_printf(&arena, "process %d crashed with %s",
                                               fatal_signal->pid,
                                               signal_name(fatal_signal->signal.number, &arena)));
    write_dump(session, &snapshot);
    if (to_file)
        watcher_release_crash(session->watcher, fatal_signal->pid);
}

static void print_cut_call(const struct watcher_event *event)
{
    SCOPED_ARENA(arena);
    print_message_nonblocking(arena_printf(
        &arena,
        "being watched interrupted a call of %s in process %d, which %s; that call cannot be "
        "repeated, so consider --no-crashes",
        arch_syscall_name(event->syscall) ?: "the kernel", event->pid,
        event->result < 0 ? "failed with EINTR" : "returned a short count"));
}

static void print_signal_race(pid_t pid)
{
    SCOPED_ARENA(arena);
    print_message_nonblocking(arena_printf(
        &arena,
        "process %d gets signals that it ignores in such quick succession that, while it is "
        "watched, one may interrupt a system call; --no-crashes avoids that",
        pid));
}

static struct error *explain_lost_watcher(pid_t dependent)
{
    struct error *error =
        error_new(ERROR_SYSTEM, "the watching process was killed, so the job runs on unwatched");
    if (!dependent)
        return error;
    return error_set_remedy(error,
                            "It was finishing a system call of process %d. That call may return "
                            "too low a count, or leave an ignored signal blocked. Check the data "
                            "that the job reads and writes.",
                            dependent);
}

/* Acts on all that the watcher has reported. Returns false if nothing is watched any more. */
static bool handle_watcher_events(struct watch_session *session)
{
    for (;;) {
        struct watcher_event event = watcher_read_event(session->watcher);
        switch (event.kind) {
        case WATCHER_CRASH:
            dump_crash(session, &event.crash);
            break;
        case WATCHER_CUT_CALL:
            print_cut_call(&event);
            break;
        case WATCHER_SIGNAL_RACE:
            print_signal_race(event.pid);
            break;
        case WATCHER_LOST:
            session->status = print_error(explain_lost_watcher(event.pid));
            return false;
        case WATCHER_FINISHED:
            return false;
        case WATCHER_NO_EVENT:
            return true;
        }
    }
}

/* Does without a watcher: drops the processes that have exited from `watched`, so that a reused PID
 * is not read, and with -s adds new descendants. Returns false if no process is left. */
static bool poll_processes(struct watch_session *session)
{
    SCOPED_ARENA(arena);
    struct options *options = session->options;
    proc_info_list *alive = &session->alive;
    id_list pids = {0};
    FOR_EACH (process, alive) {
        if (!proc_is_alive(process)) {
            descendants_forget(&session->scanner, process->pid);
            continue;
        }
        alive->items[pids.count] = *process;
        *LIST_PUSH(&arena, &pids) = process->pid;
    }
    alive->count = pids.count;
    proc_info_list descendants = {0};
    if (options->job_options.subprocesses)
        descendants = descendants_find_new(&session->scanner, &pids, &arena);
    FOR_EACH (process, &descendants)
        *LIST_PUSH(&options->arena, alive) = *process;
    session->watched.count = 0;
    FOR_EACH (process, alive)
        *LIST_PUSH(&options->arena, &session->watched) =
            (struct target_pid){.pid = process->pid, .found = true};
    return alive->count;
}

static void run_watch_loop(struct watch_session *session)
{
    struct options *options = session->options;
    if (session->watcher)
        watcher_finish_adding(session->watcher);
    if (options->stall)
        session->stall =
            stall_detector_new(&options->job_options, &session->watched, options->stall);
    /* After a request to quit, a launched command stays watched: it can still crash on its way out.
     */
    while ((session->watcher ? handle_watcher_events(session) : poll_processes(session)) &&
           !session->child.exited && (options->launch_argv || !session->child.quit_requested)) {
        struct snapshot snapshot = {0};
        int64_t wait = session->stall ? stall_detector_next_check(session->stall) - clock_now()
                                      : EVENT_TIMEOUT;
        if (wait <= 0 && stall_detector_check(session->stall, &snapshot))
            write_dump(session, &snapshot);
        for (const char *text;
             session->stall && (text = stall_detector_next_warning(session->stall));)
            print_message_nonblocking(text);
        print_harm_warnings();
        child_wait_event(&session->child,
                         min_i64(wait, session->watcher ? EVENT_TIMEOUT : POLL_INTERVAL));
    }
    stall_detector_free(session->stall);
}

static void watch_process(struct watch_session *session, struct target_pid process)
{
    struct error *error = watcher_add(session->watcher, process.pid);
    if (error && !(process.found && error->kind == ERROR_NO_PROCESS))
        session->status = print_error(error);
    else
        error_free(error);
    if (error)
        return;
    struct arena *arena = &session->options->arena;
    pid_t pid = proc_tgid(process.pid);
    struct proc_info info;
    *LIST_PUSH(arena, &session->watched) = (struct target_pid){.pid = pid, .found = true};
    if (!session->watcher && proc_read_info(pid, &info))
        *LIST_PUSH(arena, &session->alive) = info;
}

static void watch_launched_command(void *session, pid_t pid)
{
    watch_process(session, (struct target_pid){.pid = pid, .found = true});
}

/* Adds the existing descendants of `pids` to the watcher. Those that cannot be watched are added to
 * the snapshot's failures. */
static void watch_descendants(struct watcher *watcher, const id_list *pids,
                              struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    id_list known = {0};
    FOR_EACH (pid, pids)
        *LIST_PUSH(&arena, &known) = *pid;
    /* Scan several times, since a descendant can fork between being listed and being watched. Once
     * a process is watched, the watcher follows its new children by itself. */
    for (int scan = 0; scan < DESCENDANT_SCANS; scan++) {
        struct descendant_scanner scanner = {.self = getpid()};
        proc_info_list new_children = descendants_find_new(&scanner, &known, &arena);
        descendants_clear(&scanner);
        FOR_EACH (process, &new_children) {
            struct error *error = watcher_add(watcher, process->pid);
            if (error && error->kind != ERROR_NO_PROCESS)
                snapshot_add_failure(snapshot, NULL, process->pid, error);
            else
                error_free(error);
            *LIST_PUSH(&arena, &known) = process->pid;
        }
    }
}

static struct error *add_targets(struct watch_session *session)
{
    struct options *options = session->options;
    target_pid_list targets = {0};
    if (!targets_launch(
            options, &session->child,
            (struct launch){.terminal = -1, .hook = watch_launched_command, .context = session},
            &session->status))
        session->watched.count = 0;
    TRY(targets_list(options, &targets, &session->status));
    if (options->launch_argv)
        return NULL;
    FOR_EACH (process, &targets)
        watch_process(session, *process);
    id_list pids = {0};
    FOR_EACH (process, &session->watched)
        *LIST_PUSH(&options->arena, &pids) = process->pid;
    struct snapshot failures CLEANUP(snapshot_clear) = {0};
    if (options->job_options.subprocesses && session->watcher)
        watch_descendants(session->watcher, &pids, &failures);
    session->status = print_failures(&failures) ?: session->status;
    if (pids.count && (session->watcher || options->stall) && isatty(STDERR_FILENO))
        print_message(session->watcher ? "watching; Ctrl-C detaches" : "watching; Ctrl-C quits");
    return NULL;
}

static void stop_watcher(struct watcher *watcher)
{
    SCOPED_ARENA(arena);
    pid_t staying = watcher_stop(watcher);
    if (staying)
        print_message_nonblocking(
            arena_printf(&arena,
                         "the watcher stays attached until a system call of the job has finished; "
                         "`kill %d` would cut that call short",
                         staying));
}

/* Returns why a watcher would not work here, or NULL. Without the signal masks, it could neither
 * tell a crash from a fault that the job handles, nor repair the calls that an ignored signal
 * interrupts while it is attached. */
static const char *why_no_watcher(void)
{
    if (!proc_shows_signal_masks())
        return "/proc does not show which signals a process handles, as under gVisor";
    if (!watcher_can_repair_calls())
        return "on this processor, that would interrupt the job's system calls before Linux 5.3";
    return NULL;
}

static void give_up_on_crashes(struct watch_session *session, const char *why)
{
    struct options *options = session->options;
    options->no_crashes = true;
    session->status = print_error(error_set_remedy(
        error_new(ERROR_UNSUPPORTED, "cannot watch for crashes: %s", why), "%s",
        options->stall ? "Only stalls are watched for. --no-crashes avoids this message."
                       : "--stall with --no-crashes works here."));
}

int watch_main(struct options *options)
{
    struct watch_session session = {.options = options, .scanner = {.self = getpid()}};
    struct error *error = check_usage(&session);
    if (error)
        return print_error(error);
    child_prepare(&session.child, options->launch_argv ? CHILD_FORWARD_ALL : CHILD_NONE);
    options->job_options.for_merging = session.format->is_json_dump;
    const char *why = options->no_crashes ? NULL : why_no_watcher();
    if (why)
        give_up_on_crashes(&session, why);
    if (!options->no_crashes)
        error = watcher_start(options->job_options.subprocesses, &session.watcher);
    error = error ?: add_targets(&session);
    if (error)
        session.status = print_error(error);
    else if (session.watched.count && (session.watcher || options->stall))
        run_watch_loop(&session);
    stop_watcher(session.watcher);
    descendants_clear(&session.scanner);
    if (session.child.pid)
        return child_finish(&session.child);
    signal_probe_stop(&session.child.signal_probe);
    return session.status;
}
