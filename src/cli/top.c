/* lwpstack top */
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "lwpstack/target.h"
#include "lwpstack/tui.h"

/* The stacks, frames and rows that are kept before the rarest are given up. */
#define LIVE_PROFILE_LIMIT 30000
#define EARLY SECOND
#define LOOK_FOR_EXITS_EVERY (100 * MILLISECOND)

/* A process that was named, and has not been seen to end. */
struct named {
    struct proc_info process;
    int handle;
};

struct session {
    struct options *options;
    struct child child;
    struct keeper keeper;
    struct tui *tui;
    LIST(struct named) named;
    int64_t looked_at;
    int status;
    struct tui_outcome outcome;
};

static void announce_end(struct session *session, pid_t pid, int status)
{
    SCOPED_ARENA(arena);
    const char *how =
        status < 0 ? "has ended; only its parent knows how"
        : WIFEXITED(status)
            ? arena_printf(&arena, "exited with status %d", WEXITSTATUS(status))
            : arena_printf(&arena, "died of signal %d (%s)%s", WTERMSIG(status),
                           strsignal(WTERMSIG(status)), WCOREDUMP(status) ? ", with a core" : "");
    tui_announce_end(session->tui, arena_printf(&arena, "Process %d %s", pid, how));
}

static void note_named(struct session *session)
{
    FOR_EACH (pid, &session->options->pids) {
        struct named named = {.process.pid = proc_tgid(*pid)};
        bool repeated = false;
        FOR_EACH (earlier, &session->named)
            repeated |= earlier->process.pid == named.process.pid;
        if (repeated || session->child.pid)
            continue;
        proc_read_info(named.process.pid, &named.process);
        named.handle = proc_open_pidfd(named.process.pid);
        *LIST_PUSH(&session->options->arena, &session->named) = named;
    }
}

static void look_for_exits(struct session *session)
{
    if (clock_now() - session->looked_at < LOOK_FOR_EXITS_EVERY)
        return;
    session->looked_at = clock_now();
    size_t kept = 0;
    FOR_EACH (named, &session->named) {
        if (proc_is_alive(&named->process)) {
            session->named.items[kept++] = *named;
            continue;
        }
        announce_end(session, named->process.pid, proc_wait_status(&named->process, named->handle));
        fd_close(&named->handle);
    }
    session->named.count = kept;
}

static void write_dump(FILE *out, const struct format *format,
                       const struct tui_save_request *subject)
{
    const struct thread_table *thread_table = subject->thread_table;
    struct snapshot snapshot = {0};
    track_list tracks = {0};
    FOR_EACH (thread, &thread_table->threads)
        *LIST_PUSH(&snapshot.arena, &tracks) = &thread->track;
    snapshot_add_tracks(&snapshot, &tracks, thread_table->header.start + thread_table->time);
    snapshot.findings = thread_table->findings;
    format->write_snapshot(out, &snapshot, &subject->display);
    snapshot_clear(&snapshot);
}

static struct error *choose_format(const char *path, bool dump, const struct format **format)
{
    const char *endings = dump ? ".txt or .json" : ".svg, .folded, .pb.gz or .txt";
    struct error *error = format_choose(&(struct options){.output = path},
                                        dump ? FORMATS_SNAPSHOT : FORMATS_PROFILE, "text", format);
    bool refused = error || (*format)->needs_spans;
    error_free(error);
    return refused
               ? error_new(ERROR_USAGE, "cannot write %s: its name must end in %s", path, endings)
               : NULL;
}

static struct error *save(struct tui_save_request subject, bool dump, const char *path)
{
    const struct format *format;
    struct output output;
    struct stat old;
    TRY(choose_format(path, dump, &format));
    if (lstat(path, &old) == 0)
        return error_new(ERROR_SYSTEM, "cannot write %s: it exists", path);
    if (!dump && !subject.profile->total)
        return error_new(ERROR_SYSTEM, "the profile is empty: no sample counts in this mode");
    TRY(output_open(&output, path));
    subject.display.color = false;
    if (dump)
        write_dump(output.stream, format, &subject);
    else
        format->write_profile(output.stream, subject.profile, &subject.display);
    return output_close(&output, true);
}

static void answer_save(struct session *session, bool dump)
{
    SCOPED_ARENA(arena);
    struct tui_save_request subject = tui_save_request(session->tui);
    /* No shell has seen the name. */
    const char *home = getenv("HOME"), *path = subject.path;
    if (home && text_starts_with(path, "~/"))
        path = arena_printf(&arena, "%s%s", home, path + 1);
    else if (strcmp(path, "-") == 0)
        path = "./-";
    struct error *error = save(subject, dump, path);
    tui_show_message(session->tui, error,
                     error ? error->text : arena_printf(&arena, "Saved %s", path));
    error_free(error);
}

static void run(struct session *session, int signals)
{
    struct child *child = &session->child;
    for (int64_t start = clock_now();;) {
        enum tui_request request = tui_step(session->tui, signals);
        bool had_exited = child->exited;
        if (child_await(child, 0) == CHILD_ASKED_TO_END)
            return;
        if (child->exited && !had_exited)
            announce_end(session, child->pid, child->status);
        /* A command that fails at its start has said why. */
        if (child->exited && !had_exited && child->status && clock_now() - start < EARLY)
            tui_show_output(session->tui);
        look_for_exits(session);
        if (request == TUI_SAVE_DUMP || request == TUI_SAVE_PROFILE)
            answer_save(session, request == TUI_SAVE_DUMP);
        if (request == TUI_FAILED)
            session->status = EXIT_UNREAD;
        if (request == TUI_QUIT || request == TUI_FAILED)
            return;
    }
}

static struct error *show(struct session *session, struct sampler *sampler,
                          struct live_profile *live_profile)
{
    struct options *options = session->options;
    struct tui_options settings = {options->display, options->profile.mode,
                                   options->job_options.interval, session->keeper.file,
                                   session->keeper.path};
    settings.display.color = output_wants_color(&(struct output){.stream = stdout}, options->color);
    int signals CLEANUP(fd_close) = signalfd(-1, &session->child.awaited, SFD_CLOEXEC);
    TRY(tui_open(&settings, sampler, live_profile, &session->tui));
    if (session->status)
        tui_show_message(session->tui, true,
                         "Not every process can be read; the reason shows after q");
    note_named(session);
    struct stall_guard guard;
    stall_guard_init(&guard, tui_output(session->tui));
    stall_guard_set(&guard, true);
    run(session, signals);
    stall_guard_set(&guard, false);

    session->outcome = tui_close(session->tui, &options->arena);
    FOR_EACH (named, &session->named)
        fd_close(&named->handle);
    FOR_EACH (warning, &session->outcome.warnings)
        print_message_nonblocking(*warning);
    if (session->outcome.sampling)
        print_message_nonblocking(
            "the last sample is not done; it lets go of the job within --timeout");
    return NULL;
}

int top_main(struct options *options)
{
    struct session session = {.options = options, .keeper = {.file = -1, .slave = -1}};
    struct error *error = targets_check_usage(options, "show") ?: tui_check_terminal();
    if (!error && options->launch)
        error = keeper_start(&session.keeper, &options->arena);
    if (error)
        return print_error(error);
    options->job_options.jitter = true;
    options->job_options.interval = options->job_options.interval ?: DEFAULT_INTERVAL;
    child_prepare(&session.child, options->launch ? CHILD_BESIDE : CHILD_NONE);
    struct live_profile *live_profile = live_profile_new(LIVE_PROFILE_LIMIT);
    struct sampler *sampler = sampler_new(&options->job_options, live_profile_stacks(live_profile));
    bool found =
        targets_add(options, &session.child, session.keeper.slave, sampler, &session.status);
    fd_close(&session.keeper.slave);
    if (found && (error = show(&session, sampler, live_profile)))
        session.status = print_error(error);
    if (!session.outcome.sampling) {
        sampler_free(sampler);
        live_profile_free(live_profile);
    }
    if (session.outcome.fatal_signal)
        raise(session.outcome.fatal_signal);
    if (options->launch)
        keeper_finish(&session.keeper, &session.child);
    if (session.child.pid)
        return child_finish(&session.child);
    witness_stop(&session.child.witness);
    return session.status;
}
