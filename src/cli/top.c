/* `lwpstack top`: starts the sampler and the live view, and does what the view leaves to its
 * caller: signals, noticing that processes exit, and saving files. */
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "lwpstack/diagnose.h"
#include "lwpstack/target.h"
#include "lwpstack/tui.h"

/* How many stacks, frames and rows the live profile holds before it drops the rarest. */
#define LIVE_PROFILE_LIMIT 30000
#define EARLY_EXIT_TIME SECOND
#define EXIT_CHECK_INTERVAL (100 * MILLISECOND)

/* A target that lwpstack did not launch, and that has not been seen to exit. */
struct named_process {
    struct proc_info process;
    int pidfd;
};

struct top_session {
    struct options *options;
    struct child child;
    struct pty_logger logger;
    struct tui *tui;
    LIST(struct named_process) named;
    int64_t exits_checked_at;
    int status;
    struct tui_outcome outcome;
};

/* `status` is a wait status, or -1 if it is unknown. */
static const char *describe_exit(int status, struct arena *arena)
{
    if (status < 0)
        return "has ended; only its parent knows how";
    if (WIFEXITED(status))
        return arena_printf(arena, "exited with status %d", WEXITSTATUS(status));
    return arena_printf(arena, "died of signal %d (%s)%s", WTERMSIG(status),
                        strsignal(WTERMSIG(status)), WCOREDUMP(status) ? ", with a core" : "");
}

static void announce_exit(struct top_session *session, pid_t pid, int status)
{
    SCOPED_ARENA(arena);
    const char *how = describe_exit(status, &arena);
    tui_announce_end(session->tui, arena_printf(&arena, "Process %d %s", pid, how));
}

static void list_named_processes(struct top_session *session)
{
    FOR_EACH (pid, &session->options->pids) {
        struct named_process named = {.process.pid = proc_tgid(*pid)};
        bool repeated = false;
        FOR_EACH (earlier, &session->named)
            repeated |= earlier->process.pid == named.process.pid;
        if (repeated || session->child.pid)
            continue;
        proc_read_info(named.process.pid, &named.process);
        named.pidfd = proc_open_pidfd(named.process.pid);
        *LIST_PUSH(&session->options->arena, &session->named) = named;
    }
}

static void check_for_exits(struct top_session *session)
{
    if (clock_now() - session->exits_checked_at < EXIT_CHECK_INTERVAL)
        return;
    session->exits_checked_at = clock_now();
    size_t kept = 0;
    FOR_EACH (named, &session->named) {
        if (proc_is_alive(&named->process)) {
            session->named.items[kept++] = *named;
            continue;
        }
        announce_exit(session, named->process.pid, proc_wait_status(&named->process, named->pidfd));
        fd_close(&named->pidfd);
    }
    session->named.count = kept;
}

static void write_dump(FILE *out, const struct format *format,
                       const struct tui_save_request *request)
{
    const struct thread_table *thread_table = request->thread_table;
    struct snapshot snapshot = {0};
    track_list tracks = {0};
    FOR_EACH (thread, &thread_table->threads)
        *LIST_PUSH(&snapshot.arena, &tracks) = &thread->track;
    snapshot_add_tracks(&snapshot, &tracks, thread_table->header.start + thread_table->time);
    snapshot.findings = thread_table->findings;
    diagnose_summarize(&snapshot);
    format->write_snapshot(out, &snapshot, &request->display);
    snapshot_clear(&snapshot);
}

static struct error *choose_format(const char *path, bool dump, const struct format **format)
{
    const char *extensions = dump ? ".txt, .json or .html" : ".svg, .html, .folded, .pb.gz or .txt";
    struct error *error = format_choose(&(struct options){.output = path},
                                        dump ? FORMATS_SNAPSHOT : FORMATS_PROFILE, "text", format);
    bool refused = error || (*format)->needs_spans;
    error_free(error);
    if (refused)
        return error_new(ERROR_USAGE, "cannot write %s: its name must end in %s", path, extensions);
    return NULL;
}

static struct error *save(struct tui_save_request request, bool dump, const char *path)
{
    const struct format *format;
    struct output output;
    struct stat old;
    TRY(choose_format(path, dump, &format));
    if (lstat(path, &old) == 0)
        return error_new(ERROR_SYSTEM, "cannot write %s: it exists", path);
    request.profile->options.for_people = format->for_people;
    profile_choose(request.profile);
    if (!dump && !request.profile->total)
        return error_new(ERROR_SYSTEM, "the profile is empty: no sample counts in this mode");
    TRY(output_open(&output, path, format));
    request.display.color = false;
    request.display.view.for_people = false;
    if (dump)
        write_dump(output.stream, format, &request);
    else
        format->write_profile(output.stream, request.profile, &request.display);
    return output_close(&output, true);
}

static void handle_save_request(struct top_session *session, bool dump)
{
    SCOPED_ARENA(arena);
    struct tui_save_request request = tui_save_request(session->tui);
    /* The name was typed into the view, so no shell has expanded "~/". Standard output is the
     * screen, so "-" means a file of that name. */
    const char *home = getenv("HOME"), *path = request.path;
    if (home && text_starts_with(path, "~/"))
        path = arena_printf(&arena, "%s%s", home, path + 1);
    else if (strcmp(path, "-") == 0)
        path = "./-";
    struct error *error = save(request, dump, path);
    tui_show_message(session->tui, error,
                     error ? error->text : arena_printf(&arena, "Saved %s", path));
    error_free(error);
}

static void run_event_loop(struct top_session *session, int signal_fd)
{
    struct child *child = &session->child;
    for (int64_t start = clock_now();;) {
        enum tui_request request = tui_step(session->tui, signal_fd);
        bool had_exited = child->exited;
        if (child_wait_event(child, 0) == CHILD_QUIT_REQUESTED)
            return;
        if (child->exited && !had_exited)
            announce_exit(session, child->pid, child->status);
        /* A command that fails right after its start has usually printed why, so show its output.
         */
        if (child->exited && !had_exited && child->status && clock_now() - start < EARLY_EXIT_TIME)
            tui_show_output(session->tui);
        check_for_exits(session);
        /* py-spy's view closes when the job ends. */
        if (session->options->py_spy && (child->pid ? child->exited : !session->named.count))
            return;
        if (request == TUI_SAVE_DUMP || request == TUI_SAVE_PROFILE)
            handle_save_request(session, request == TUI_SAVE_DUMP);
        if (request == TUI_FAILED)
            session->status = EXIT_ERROR;
        if (request == TUI_QUIT || request == TUI_FAILED)
            return;
    }
}

static struct error *run_tui(struct top_session *session, struct sampler *sampler,
                             struct live_profile *live_profile)
{
    struct options *options = session->options;
    struct tui_options settings = {
        .display = options->display,
        .mode = options->profile.mode,
        .interval = options->job_options.interval,
        .refresh_interval = options->refresh_interval,
        .starts_on_functions = options->py_spy,
        .output_fd = session->logger.file,
        .output_path = session->logger.path,
    };
    settings.display.view.for_people = true;
    settings.display.color = output_wants_color(&(struct output){.stream = stdout}, options->color);
    int signal_fd CLEANUP(fd_close) = signalfd(-1, &session->child.handled, SFD_CLOEXEC);
    TRY(tui_open(&settings, sampler, live_profile, &session->tui));
    if (session->status)
        tui_show_message(session->tui, true,
                         "Not every process can be read; quit with q to see why");
    list_named_processes(session);
    struct interruptible_write interruptible_write;
    interruptible_write_init(&interruptible_write, tui_output(session->tui));
    interruptible_write_arm(&interruptible_write, true);
    run_event_loop(session, signal_fd);
    interruptible_write_arm(&interruptible_write, false);

    session->outcome = tui_close(session->tui, &options->arena);
    FOR_EACH (named, &session->named)
        fd_close(&named->pidfd);
    FOR_EACH (warning, &session->outcome.warnings)
        print_message_nonblocking(*warning);
    if (session->outcome.sampling_stuck) {
        fd_closer_start();
        print_message_nonblocking(
            "the last sample is not done; it releases the job within --timeout");
    }
    return NULL;
}

int top_main(struct options *options)
{
    struct top_session session = {.options = options, .logger = {.file = -1, .slave = -1}};
    struct error *error = targets_check_usage(options, "show") ?: tui_check_terminal();
    if (!error && options->launch_argv)
        error = pty_logger_start(&session.logger, &options->arena);
    if (error)
        return print_error(error);
    emergency_plan.log = session.logger.path;
    options->job_options.jitter = options->job_options.capture.tasks = true;
    if (!options->job_options.interval)
        options->job_options.interval = DEFAULT_INTERVAL;
    child_prepare(&session.child, options->launch_argv ? CHILD_FORWARD_COMMON : CHILD_NONE);
    struct live_profile *live_profile = live_profile_new(LIVE_PROFILE_LIMIT);
    struct sampler *sampler = sampler_new(&options->job_options, live_profile_stacks(live_profile));
    sampler_keep_source_text(sampler);
    bool found = targets_add_to_sampler(options, &session.child, session.logger.slave, sampler,
                                        &session.status);
    fd_close(&session.logger.slave);
    if (found)
        error = run_tui(&session, sampler, live_profile);
    if (error)
        session.status = print_error(error);
    child_end_work(&session.child);
    /* A sampling thread that is stuck in a tick still uses the sampler and the profile. */
    if (!session.outcome.sampling_stuck) {
        sampler_free(sampler);
        live_profile_free(live_profile);
    }
    if (session.outcome.fatal_signal)
        raise(session.outcome.fatal_signal);
    if (options->launch_argv)
        pty_logger_finish(&session.logger, &session.child);
    emergency_plan.log = NULL;
    if (session.child.pid && !options->py_spy)
        return child_finish(&session.child);
    signal_probe_stop(&session.child.signal_probe);
    return session.status;
}
