/* `lwpstack record`: runs the sampler and writes its ticks as a recording, as a dump at each
 * interval, or as a profile. A profile is made at the end, from a temporary recording. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "py_spy.h"

#define DEFAULT_DUMP_INTERVAL SECOND
/* How long the sampler runs before signals are checked and the file is written. */
#define RUN_SLICE (200 * MILLISECOND)
/* A process that has only just started gets this long to load its interpreter. */
#define PYTHON_PATIENCE SECOND

/* Frames and stacks together. They take about 10 MiB. */
#define MAX_STACKS 100000

struct recorder {
    struct options *options;
    const struct format *format;
    struct stack_table stacks;
    struct sampler *sampler;
    struct recording_header header;
    struct child child;
    struct record_status status_line;
    struct interruptible_write interruptible_write;
    bool children_checked; /* the one check for unrecorded child processes has been made */
    int status;

    /* Ticks go to this file: the output itself, or the temporary recording for a profile. Once
     * writing starts, `recording` or `dumps` owns the descriptor. */
    const char *path; /* NULL for standard output */
    int fd;
    /* While the file still has the contents that --force is to replace, the writer's descriptor, or
     * else -1. Nothing is written until there is a sample. */
    int old_contents_fd;
    bool has_samples;
    bool has_python; /* some process has had an interpreter whose frames can be read */
    bool created;    /* the file is new, so it is removed if there is nothing to record */
    struct recording_writer *recording;
    FILE *dumps;
    struct output profile;

    struct tick latest;    /* only its counters and time are valid, not its lists */
    struct tick last_dump; /* like `latest`, for the last tick that was written as a dump */
    bool has_new_tick;     /* a tick has come since the last write */
    bool has_dumped;
};

static void print_failure(struct recorder *recorder, struct error *error)
{
    record_status_erase(&recorder->status_line);
    recorder->status = print_error(error);
}

static struct error *check_usage(struct recorder *recorder)
{
    struct options *options = recorder->options;
    recorder->format = options->fixed_format;
    if (!options->fixed_format)
        TRY(format_choose(options, FORMATS_SNAPSHOT | FORMATS_PROFILE | FORMATS_RECORDING, "lwps",
                          &recorder->format));
    const struct format *format = recorder->format;
    TRY(targets_check_usage(options, "record"));
    if (!options->fixed_format)
        TRY(output_expand_option(options));
    if (!options->output && !options->format)
        return error_new(ERROR_USAGE, "no file was named: add -o NAME.lwps");
    if (options->profile_option && !format->write_profile)
        return error_set_remedy(
            error_new(ERROR_USAGE, "%s does not apply to -f %s", options->profile_option,
                      format->name),
            "A recording keeps everything. Give that option to `lwpstack report`.");
    TRY(report_check_comparison(options, format));
    if (options->profile.shows_idle && !format->write_profile && !format->write_snapshot)
        return error_set_remedy(
            error_new(ERROR_USAGE, "--idle does not apply to a recording"),
            "A recording keeps everything. Give that option to `lwpstack report`.");
    if (options->profile.filter.threads.count && !format->write_profile && !format->write_snapshot)
        return error_set_remedy(
            error_new(ERROR_USAGE, "--thread does not apply to a recording"),
            "A recording keeps everything. Give that option to `lwpstack report`.");
    if (format->write_snapshot && output_name_is_gzip(options->output))
        return error_set_remedy(
            error_new(ERROR_USAGE, "cannot write %s: a dump at each interval is not compressed",
                      options->output),
            "Pipe it through gzip, or record to NAME.lwps.gz.");
    if (text_equal(options->output, "-"))
        options->output = NULL;
    options->job_options.jitter = !format->write_snapshot;
    if (!options->job_options.interval)
        options->job_options.interval =
            format->write_snapshot ? DEFAULT_DUMP_INTERVAL : DEFAULT_INTERVAL;
    return NULL;
}

static struct error *refuse_to_overwrite(const char *path)
{
    return error_set_remedy(error_new(ERROR_SYSTEM, "cannot write %s: it exists", path),
                            "Choose another name, or add --force to overwrite it.");
}

/* Opens the profile's output, and the recording that the profile will be made from. If lwpstack is
 * killed, or the profile cannot be written, the samples survive in that recording. */
static struct error *open_temporary_recording(struct recorder *recorder)
{
    struct options *options = recorder->options;
    TRY(report_open_output(options, recorder->format, &recorder->profile));
    const char *stem = options->output;
    if (!recorder->profile.temporary)
        stem = arena_printf(&options->arena, "%s/lwpstack", getenv("TMPDIR") ?: "/tmp");
    char *path = arena_printf(&options->arena, "%s.XXXXXX.lwps.gz", stem);
    recorder->fd = mkostemps(path, strlen(".lwps.gz"), O_CLOEXEC);
    recorder->path = path;
    recorder->created = recorder->fd >= 0;
    return recorder->created ? NULL : error_from_errno("cannot write %s", path);
}

/* Opens the output without truncating it. start_writing does that, once there is something to
 * record. */
static struct error *open_files(struct recorder *recorder)
{
    const char *path = recorder->options->output;
    recorder->path = path;
    struct stat old;
    bool exists = path && stat(path, &old) == 0;
    if (exists && S_ISREG(old.st_mode) && old.st_size && !recorder->options->force)
        return refuse_to_overwrite(path);
    if (recorder->format->write_profile)
        return open_temporary_recording(recorder);
    if (!path)
        recorder->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (exists)
        recorder->fd = output_open_existing(path);
    else
        recorder->fd = open(path, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    recorder->created = path && !exists && recorder->fd >= 0;
    if (recorder->fd < 0)
        return error_from_errno("cannot write %s", path ?: "standard output");
    return NULL;
}

static void start_writing(struct recorder *recorder)
{
    struct options *options = recorder->options;
    struct stat file;
    if (recorder->path && fstat(recorder->fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size)
        recorder->old_contents_fd = recorder->fd;
    recorder->status_line.on_terminal = isatty(STDERR_FILENO);
    recorder->status_line.redraws = recorder->status_line.on_terminal && !isatty(recorder->fd) &&
                                    !(options->launch_argv && isatty(STDOUT_FILENO));
    /* A write can block for ever on an output that cannot seek, such as a pipe. */
    if (lseek(recorder->fd, 0, SEEK_CUR) < 0)
        interruptible_write_init(&recorder->interruptible_write, recorder->fd);
    recorder->header = sampler_start(recorder->sampler);
    if (recorder->format->write_snapshot) {
        recorder->dumps = check_allocation(fdopen(recorder->fd, "w"));
        options->display.color =
            output_wants_color(&(struct output){.stream = recorder->dumps}, options->color);
    } else {
        const char *name = recorder->path ?: "standard output";
        recorder->recording = recording_create(recorder->fd, name, output_name_is_gzip(name),
                                               &recorder->header, &recorder->stacks);
        emergency_plan.recording = recorder->old_contents_fd < 0 ? recorder->path : NULL;
    }
    emergency_plan.status_line = &recorder->status_line;
    recorder->fd = -1;
}

static void handle_tick(void *context, const struct tick *tick)
{
    struct recorder *recorder = context;
    recorder->latest = *tick;
    recorder->has_new_tick = true;
    recorder->has_samples |= tick->named.count;
    FOR_EACH (program, &tick->programs)
        recorder->has_python |= process_has_readable_python(&(*program)->process);
    if (recorder->recording)
        recording_add(recorder->recording, tick);
}

/* After a late tick, the next one is due at once. A profile needs both, but as a dump the second
 * would repeat the first, even in its timestamp. A slot that is retried after an exec is kept. */
static bool repeats_last_dump(const struct recorder *recorder)
{
    return recorder->has_dumped && recorder->latest.slot != recorder->last_dump.slot &&
           recorder->latest.time - recorder->last_dump.time < recorder->header.interval / 2;
}

static struct error *drop_old_contents(struct recorder *recorder)
{
    int fd = recorder->old_contents_fd;
    recorder->old_contents_fd = -1;
    if (fd >= 0 && recorder->recording)
        emergency_plan.recording = recorder->path;
    return fd < 0 || ftruncate(fd, 0) == 0 ? NULL
                                           : error_from_errno("cannot empty %s", recorder->path);
}

/* Writes what has gathered since the last call: warnings, ticks or a dump, and the status line.
 * `new_second` is true on the first call in each second of the recording. */
static struct error *write_pending(struct recorder *recorder, bool new_second)
{
    SCOPED_ARENA(scratch);
    for (const char *warning; (warning = sampler_next_warning(recorder->sampler));) {
        record_status_erase(&recorder->status_line);
        print_message(warning);
    }
    if (recorder->old_contents_fd >= 0 && !recorder->has_samples)
        return NULL;
    TRY(drop_old_contents(recorder));
    track_list tracks = {0};
    if (recorder->dumps || recorder->status_line.redraws)
        tracks = sampler_tracks(recorder->sampler, &scratch);
    if (recorder->recording)
        TRY(recording_flush(recorder->recording, new_second));
    if (recorder->dumps && recorder->has_new_tick && tracks.count && !repeats_last_dump(recorder)) {
        recorder->last_dump = recorder->latest;
        recorder->has_dumped = true;
        report_moment(recorder->options, recorder->format, recorder->dumps, &recorder->header,
                      recorder->latest.time, &tracks);
        if (fflush(recorder->dumps) != 0)
            return error_from_errno("cannot write %s", recorder->path ?: "standard output");
    }
    recorder->has_new_tick = false;
    struct tick now = recorder->latest;
    now.time = sampler_now(recorder->sampler);
    size_t threads = 0;
    FOR_EACH (track, &tracks)
        threads += !(*track)->task_kind;
    record_status_draw(&recorder->status_line, &now, threads,
                       recorder->recording ? recording_size(recorder->recording)
                                           : (uint64_t)ftello(recorder->dumps));
    return NULL;
}

static struct error *write_pending_with_timeout(struct recorder *recorder, bool new_second)
{
    if (new_second && recorder->status_line.on_terminal && !recorder->children_checked) {
        recorder->children_checked = true;
        if (sampler_misses_children(recorder->sampler)) {
            record_status_erase(&recorder->status_line);
            print_message("the target has child processes, which only -s records");
        }
    }
    interruptible_write_arm(&recorder->interruptible_write, true);
    struct error *error = write_pending(recorder, new_second);
    interruptible_write_arm(&recorder->interruptible_write, false);
    return error;
}

static bool lacks_python(const struct recorder *recorder)
{
    return recorder->options->py_spy && !recorder->has_python;
}

/* With py-spy's --subprocesses, a command's descendants are recorded after it has exited. */
static bool ends_recording(const struct recorder *recorder, enum child_event event)
{
    const struct options *options = recorder->options;
    if (event == CHILD_EXITED)
        return !options->py_spy || !options->job_options.subprocesses;
    return event == CHILD_QUIT_REQUESTED;
}

static struct error *run_sampling_loop(struct recorder *recorder)
{
    struct sampler *sampler = recorder->sampler;
    int64_t end = recorder->options->duration ?: INT64_MAX, second = 0;
    for (;;) {
        int64_t now = sampler_now(sampler), until = min_i64((now / RUN_SLICE + 1) * RUN_SLICE, end);
        /* Each dump is written before the next is taken. */
        if (recorder->dumps)
            until = min_i64(until, sampler_next_tick(sampler) + 1);
        TRY(sampler_run(sampler, until, handle_tick, recorder));
        if (recorder->dumps && recorder->has_new_tick)
            TRY(write_pending_with_timeout(recorder, false));

        int64_t wake = min_i64(min_i64(sampler_next_tick(sampler), (second + 1) * SECOND), end);
        if (!sampler_has_work(sampler) || sampler_is_refused(sampler) ||
            ends_recording(recorder,
                           child_wait_event(&recorder->child, wake - sampler_now(sampler))))
            return NULL;
        now = sampler_now(sampler);
        bool may_start_python = recorder->child.pid || recorder->options->job_options.subprocesses;
        if (now >= end || (lacks_python(recorder) && !may_start_python && now > PYTHON_PATIENCE))
            return NULL;
        TRY(write_pending_with_timeout(recorder, now / SECOND > second));
        second = now / SECOND;
        if (stack_table_compact(&recorder->stacks, MAX_STACKS, sampler_copy_stacks, sampler) &&
            recorder->recording)
            recording_change_table(recorder->recording);
    }
}

static void make_profile(struct recorder *recorder)
{
    struct options *options = recorder->options;
    /* A long recording takes a while. That is not cut short by the signal that ended it. */
    child_take_repeated_signals(&recorder->child);
    quit_deadline_allow_work();
    *LIST_PUSH(&options->arena, &options->files) = recorder->path;
    options->sources = sampler_sources(recorder->sampler);
    int status = report_profile(options, recorder->format, &recorder->profile);
    recorder->profile.stream = NULL;
    emergency_plan.recording = NULL;
    if (status) {
        recorder->status = status;
        print_message(arena_printf(&options->arena, "the samples are kept in %s", recorder->path));
    } else {
        unlink(recorder->path);
    }
}

/* Ends a recording in which no thread could be read, and leaves no file of it. */
static void give_up(struct recorder *recorder)
{
    if (recorder->recording)
        recording_abandon(recorder->recording);
    else
        fclose(recorder->dumps);
    if (recorder->created)
        unlink(recorder->path);
}

static void record(struct recorder *recorder)
{
    start_writing(recorder);
    if (recorder->options->py_spy)
        py_spy_announce_start(recorder->options);
    /* The header is written first, so that the file is a recording even if no tick ever ends. */
    struct error *error = recorder->recording ? write_pending_with_timeout(recorder, false) : NULL;
    error = error ?: run_sampling_loop(recorder) ?: write_pending_with_timeout(recorder, false);
    bool has_failed = error;
    if (error)
        print_failure(recorder, error);
    /* A command that ends at once gives an empty recording, which a script can go on to read. */
    if (!recorder->has_samples && (!recorder->child.pid || sampler_is_refused(recorder->sampler))) {
        give_up(recorder);
        if (!has_failed)
            print_failure(recorder, error_new(ERROR_SYSTEM,
                                              "nothing was recorded, as no thread could be read"));
        return;
    }
    if (lacks_python(recorder)) {
        give_up(recorder);
        print_failure(recorder, py_spy_no_python_error());
        return;
    }
    error = drop_old_contents(recorder);
    if (error)
        print_failure(recorder, error);
    struct tick last = sampler_stop(recorder->sampler);
    interruptible_write_arm(&recorder->interruptible_write, true);
    if (recorder->recording) {
        recording_add(recorder->recording, &last);
        error = recording_close(recorder->recording);
        if (error)
            print_failure(recorder, error);
    } else {
        fclose(recorder->dumps);
    }
    interruptible_write_arm(&recorder->interruptible_write, false);
    record_status_erase(&recorder->status_line);
    if (recorder->format->write_profile)
        make_profile(recorder);
    record_status_summarize(&recorder->status_line, &last, recorder->options->output,
                            recorder->recording && !recorder->format->write_profile);
}

int record_main(struct options *options)
{
    struct recorder recorder = {.options = options, .fd = -1, .old_contents_fd = -1};
    struct error *error = check_usage(&recorder) ?: open_files(&recorder);
    if (error) {
        print_failure(&recorder, error);
    } else {
        child_prepare(&recorder.child, options->launch_argv ? CHILD_FORWARD_COMMON : CHILD_NONE);
        recorder.sampler = sampler_new(&options->job_options, &recorder.stacks);
        if (recorder.format->for_people)
            sampler_keep_source_text(recorder.sampler);
        if (targets_add_to_sampler(options, &recorder.child, -1, recorder.sampler,
                                   &recorder.status))
            record(&recorder);
        else if (recorder.created)
            unlink(recorder.path);
        child_end_work(&recorder.child);
        sampler_free(recorder.sampler);
    }
    emergency_plan.status_line = NULL;
    emergency_plan.recording = NULL;
    if (recorder.profile.stream)
        error_free(output_close(&recorder.profile, false));
    fd_close(&recorder.fd);
    stack_table_clear(&recorder.stacks);
    if (recorder.child.pid && !options->py_spy)
        return child_finish(&recorder.child);
    /* py-spy would kill the command now. Its callers do not expect to wait for it. */
    if (recorder.child.pid && !recorder.child.quit_requested && child_is_running(&recorder.child))
        print_message(arena_printf(&options->arena, "the command runs on, as process %d",
                                   recorder.child.pid));
    signal_probe_stop(&recorder.child.signal_probe);
    return recorder.status;
}
