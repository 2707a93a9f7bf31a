/* The command line: options, messages, output files, launching a command, and the five subcommands.
 * Only this folder prints messages or chooses an exit status. Reading processes and formatting the
 * results are left to the other folders.
 *
 * A "subcommand" is dump, record, report, top or watch. The "command" is the program after --,
 * which lwpstack launches. */
#ifndef LWPSTACK_CLI_H
#define LWPSTACK_CLI_H

#include <signal.h>
#include <termios.h>
#include <time.h>

#include "lwpstack/dump.h"
#include "lwpstack/format.h"
#include "lwpstack/sampler.h"

enum {
    EXIT_ERROR = 1, /* something could not be read or written */
    EXIT_USAGE = 2,
};

enum color_mode {
    COLOR_AUTO,
    COLOR_ALWAYS,
    COLOR_NEVER,
};

/* Each subcommand is a bit, so that an option can belong to several. */
enum subcommand {
    SUBCOMMAND_DUMP = 1,
    SUBCOMMAND_RECORD = 2,
    SUBCOMMAND_REPORT = 4,
    SUBCOMMAND_TOP = 8,
    SUBCOMMAND_WATCH = 16,
};

/* options.c */

#define DEFAULT_INTERVAL (10 * MILLISECOND)

/* A point in a recording, as the user gave it to --from, --to or --at. */
struct moment {
    const char *text; /* as typed; NULL if the option was not given */
    bool by_clock;    /* selects `time_of_day` instead of `offset` */
    int64_t offset;   /* since the start of the recording */
    struct time_of_day time_of_day;
};

/* Who a launched command runs as. A UID of 0 means whoever runs lwpstack. */
struct launch_user {
    uid_t uid;
    gid_t gid;
};

/* The parsed command line. */
struct options {
    struct arena arena;
    enum subcommand subcommand;
    bool help, version, licenses, force, no_crashes;
    LIST(pid_t) pids;
    text_list patterns, files, own_patterns, baselines;
    source_file_list sources;   /* those that `record` has read, with their text */
    struct input_file **inputs; /* for each of `files`: its handle if it is open already, or NULL */
    char **launch_argv;         /* the words after --, or NULL */
    const char *format, *output;
    enum color_mode color;
    struct job_options job_options; /* an interval of 0 means that none was given */
    int64_t duration, stall;
    struct postmortem_source postmortem;
    struct format_options display;
    struct profile_options profile;
    /* For usage errors, the name of a given option that only some inputs allow, or NULL. */
    const char *live_option;    /* needs a live process, not a core */
    const char *profile_option; /* needs the output to be a profile */
    struct moment from, to, at;

    /* Only py-spy's command line sets the rest. See py_spy.h. */
    struct py_spy_request *py_spy;
    const struct format *fixed_format; /* `output` is then used as it is, whatever its ending */
    struct launch_user launch_user;
    int64_t refresh_interval; /* as in struct tui_options */
};

/* Fills the zeroed `options`. The caller clears `options->arena`, even after an error. */
struct error *options_parse(int argc, char **argv, struct options *options);
void options_print_help(FILE *out, enum subcommand subcommand);
/* These parts of options_parse serve py-spy's command line too. */
void options_set_defaults(struct options *options);
struct error *options_add_pid(struct options *options, const char *text, int base);
struct error *options_parse_rate_or_interval(struct options *options, bool as_rate,
                                             const char *text);

/* formats.c */

/* An output format. A format with neither writer is a recording. */
struct format {
    const char *name;
    const char *extension; /* of the file names that select this format, or NULL */
    snapshot_writer *write_snapshot;
    profile_writer *write_profile;
    bool needs_spans; /* it shows a timeline, so the profile must keep when each stack was seen */
    bool for_people;  /* it is written from a profile for people */
    bool needs_timeline;
    bool is_json_dump; /* `report` can read it, and merge it with others */
    /* It is never compressed. An old file is written in place, as the caller may have that open. */
    bool is_py_spys;
    bool binary; /* it is compressed with gzip, and so is not fit for a terminal */
};

enum format_kinds {
    FORMATS_SNAPSHOT = 1,
    FORMATS_PROFILE = 2,
    FORMATS_RECORDING = 4,
};

/* Chooses a format among `kinds`, a mask of enum format_kinds. It is the one that -f names, or else
 * the one for the extension of -o, or else the one called `fallback`. */
struct error *format_choose(const struct options *options, unsigned kinds, const char *fallback,
                            const struct format **format);

/* messages.c */

/* Prints "lwpstack: TEXT" on standard error. */
void print_message(const char *text);
/* Like print_message, but drops the message if standard error does not soon become writable. */
void print_message_nonblocking(const char *text);
/* Prints a warning for each system call that a stop has cut short since the last such call. */
void print_harm_warnings(void);
/* Prints those, and the warnings of the snapshot's processes, each distinct warning once. */
void print_warnings(const struct snapshot *snapshot);
/* Prints why each failed process could not be read. Returns the exit status: 0 if none failed. */
int print_failures(const struct snapshot *snapshot);
/* Prints the error and its remedy, frees it, and returns the exit status for it. */
int print_error(struct error *error);

/* output_names.c */

#define GZIP_ENDING ".gz"

/* Whether the name, which may be NULL, ends in .gz, in any letter case. */
bool output_name_is_gzip(const char *path);
/* Expands %h (host), %p (PID), %t (time) and %% in a file name. A NULL `path` gives NULL. */
const char *output_expand(const char *path, pid_t pid, struct arena *arena);
/* Expands `options->output` in place, before any process is launched or matched. %p is therefore an
 * error unless a PID is on the command line. */
struct error *output_expand_option(struct options *options);
/* The folder of a name with placeholders, as far as it is the same for every expansion. */
const char *output_fixed_folder(const char *path, struct arena *arena);
/* Like output_expand, but also makes those folders of the name that come after its fixed one. */
const char *output_expand_making_folders(const char *path, pid_t pid, struct arena *arena);
/* Returns `path`, or if that file has contents a name with a number in it, as in crash.2.txt. */
const char *output_unused_name(const char *path, struct arena *arena);
bool output_has_contents(const char *path);

/* gzip_stream.c */

/* Returns a stream that compresses into `fd`, which must stay open until the stream is closed. If
 * nothing is written to the stream, nothing is written to `fd`. */
FILE *gzip_stream_open(int fd);
/* Writes what no data compresses to, which such a stream leaves out. Returns whether it could. */
bool gzip_write_empty(int fd);

/* output.c */

/* Where a result is written. A regular file is normally written under a temporary name and then
 * renamed, so that it keeps its old contents until the new ones are complete. */
struct output {
    FILE *stream;
    FILE *file;                   /* the same, unless `stream` compresses into it */
    const char *name;             /* for messages */
    const char *path, *temporary; /* both NULL when writing in place */
    bool replaces;                /* the file existed and was not empty */
    bool refused; /* nothing was written, as the dump has secrets and the file is another user's */
    /* The temporary file gets this mode and ownership once it is complete. */
    mode_t mode;
    uid_t owner;
    gid_t group;
    struct arena arena;
};

/* Opens a file for writing in place, without truncating it. Refuses a symbolic link or FIFO that
 * belongs to neither this user nor root. Returns the descriptor, or -1 with errno set. */
int output_open_existing(const char *path);
/* Opens `path`, where NULL and "-" mean standard output. A name that ends in .gz is compressed,
 * unless the format, which may be NULL, does that itself. On success, output_close must follow. */
struct error *output_open(struct output *output, const char *path, const struct format *format);
/* Writes the snapshot. Local variables can be secrets, so a file with them is made readable only by
 * its owner. If that is not possible, nothing is written and output_close fails. */
void output_write_dump(struct output *output, const struct options *options,
                       const struct format *format, const struct snapshot *snapshot);
/* Finishes the output, and reports any error in writing it. If `keep` is false, the caller must
 * have written nothing, and the file is left as it was. */
struct error *output_close(struct output *output, bool keep);
/* Whether `path`, which may be NULL, names the same inode as `input`. */
bool output_is_same_file(const char *path, const char *input);
bool output_wants_color(const struct output *output, enum color_mode mode);

/* group_signal_probe.c */

/* A small process in lwpstack's process group, which reports the signals that it receives. A zeroed
 * probe reports none. */
struct signal_probe {
    pid_t pid;
    int pipe_fd;               /* the end that lwpstack reads the reports from */
    int64_t received_at[NSIG]; /* when the probe last got each signal, or 0 */
};

/* Forks the probe. The caller must have blocked `signals`. */
void signal_probe_start(struct signal_probe *probe, const sigset_t *signals);
/* Whether a signal that lwpstack has just received reached the probe too, and so was sent to the
 * whole job. It may wait briefly for the probe's report. */
bool signal_probe_received(struct signal_probe *probe, int signal);
void signal_probe_stop(struct signal_probe *probe);

/* interruptible_write.c */

/* Lets SIGINT, SIGTERM or SIGHUP end a write that would otherwise block for ever. */
struct interruptible_write {
    timer_t timer;
    bool ready; /* the timer exists */
};

/* Sets up the timeout for writes to `fd`, disarmed. It takes over SIGALRM. */
void interruptible_write_init(struct interruptible_write *interruptible_write, int fd);
/* Starts or stops the timer. It does nothing to a zeroed struct. */
void interruptible_write_arm(struct interruptible_write *interruptible_write, bool armed);

/* quit_deadline.c: the time limit for quitting. It runs while a quit signal is pending, and from
 * quit_deadline_start to quit_deadline_stop. */

/* Returns the signals that ask lwpstack to quit: SIGINT, SIGTERM and SIGHUP. One that is ignored is
 * left out, though with `keep_ignored` that goes only for SIGHUP. */
sigset_t quit_signals(bool keep_ignored);
/* Starts the thread that enforces the limit. */
void quit_deadline_init(const sigset_t *signals);
void quit_deadline_start(void);
void quit_deadline_stop(void);
/* From now on, the limit is put off while the main thread gets on with its work, unless a further
 * signal is pending. */
void quit_deadline_allow_work(void);
/* These two may be called in a signal handler. */
bool quit_deadline_is_running(void);
bool quit_signal_is_pending(void);

/* forward_signals.c */

/* The launched command, if any, and the state of lwpstack's own signal handling. */
struct child {
    pid_t pid; /* 0 if no command was launched */
    bool exited;
    bool quit_requested;    /* lwpstack has received SIGINT, SIGTERM or SIGHUP */
    int64_t quit_time;      /* when the latest of those was taken */
    bool only_waits;        /* lwpstack goes on until the command exits, even after those signals */
    bool mirrors_stops;     /* lwpstack stops itself when job control stops the command */
    int status;             /* the command's wait status */
    sigset_t handled;       /* the signals that child_wait_event takes */
    sigset_t original_mask; /* from before child_prepare; the command gets this mask */
    struct signal_probe signal_probe;
};

enum child_mode {
    CHILD_NONE,           /* no command will be launched */
    CHILD_FORWARD_COMMON, /* forward the usual signals; lwpstack is suspended with the job */
    CHILD_FORWARD_ALL,    /* forward nearly all; lwpstack is suspended only if the command is */
};

/* Initialises `child`, and blocks the signals of that mode so that only child_wait_event sees them.
 * It sets up the quit deadline and, unless the mode is CHILD_NONE, starts the signal probe. */
void child_prepare(struct child *child, enum child_mode mode);

enum child_event {
    CHILD_NO_EVENT,
    CHILD_EXITED,
    CHILD_QUIT_REQUESTED,
};

/* Waits at most `timeout` for one signal, and handles it. A signal that was sent to lwpstack alone
 * is forwarded to the command. */
enum child_event child_wait_event(struct child *child, int64_t timeout);
/* Says that lwpstack's own work is done, so that the quit deadline no longer applies to a signal
 * that has been taken. */
void child_end_work(struct child *child);
bool child_is_running(struct child *child);
/* Waits for the command and returns its exit status. If a signal killed the command, lwpstack dies
 * of the same signal. It uses no heap. */
int child_finish(struct child *child);
/* Takes the signals that only repeat a request to quit, as timeout(1) sends one twice. */
void child_take_repeated_signals(struct child *child);

/* emergency_exit.c */

/* What emergency_exit has to see to. Each field is NULL while there is no such thing. */
struct emergency_plan {
    struct child *_Atomic child;
    const struct record_status *_Atomic status_line;
    const char *_Atomic recording, *_Atomic log; /* files to tell the user of */
    const char *_Atomic temporary_output;        /* a file to remove */
};

extern struct emergency_plan emergency_plan;

/* Restores the terminal, prints `reason` and exits with EXIT_ERROR, all without using the heap. If
 * a command was launched, it ends as child_finish does. A dump dies of a pending quit signal. */
void emergency_exit(const char *reason) __attribute__((noreturn));

/* launch.c */

/* Called in lwpstack with the PID of the forked child, which waits for the hook before it execs. */
typedef void launch_hook(void *context, pid_t pid);

struct launch {
    char *const *command;
    const sigset_t *mask; /* the command's signal mask */
    int terminal;         /* replaces each standard stream that is a terminal; -1 for none */
    struct launch_user user;
    launch_hook *hook; /* or NULL */
    void *context;
};

/* Forks and execs the command, and returns once the exec has succeeded or failed. If there is no
 * such program, the error's kind is ERROR_NO_PROCESS. */
struct error *launch_command(const struct launch *launch, pid_t *pid);

/* match.c */

/* Appends to `targets` the processes whose command line matches the extended regular expression. It
 * leaves out every lwpstack process, and this one's ancestors. No match at all is an error. */
struct error *match_processes(const char *pattern, target_pid_list *targets, struct arena *arena);

/* targets.c */

/* Lists the PIDs on the command line and the processes that --match selects, in the options' arena.
 * A pattern with no match is reported and sets `*status`; only a usage error is returned. It also
 * raises the limit on open files. */
struct error *targets_list(struct options *options, target_pid_list *targets, int *status);
/* Checks that either processes or a command were given, and not both. `verb` completes the message
 * "nothing to ...". */
struct error *targets_check_usage(const struct options *options, const char *verb);
/* Launches the command, if there is one, and adds its PID to `options->pids`. It fills in the
 * command, mask and user of `launch` itself. On failure it prints the error, sets `*status` and
 * returns false. */
bool targets_launch(struct options *options, struct child *child, struct launch launch,
                    int *status);
/* Launches the command, if there is one, and adds all targets to the sampler. A process that cannot
 * be read is reported and sets `*status`. Afterwards `options->pids` lists the other processes.
 * Returns false if there are none. `terminal` is as in struct launch. */
bool targets_add_to_sampler(struct options *options, struct child *child, int terminal,
                            struct sampler *sampler, int *status);

/* pty_logger.c */

/* A process that copies the output of a command launched by `top` from a pty to a log file. */
struct pty_logger {
    pid_t pid;
    int master, slave;    /* the command's pty */
    int file;             /* the log */
    const char *path;     /* the log's path */
    size_t *lost;         /* in shared memory: bytes that could not be written to the log */
    struct termios modes; /* the modes that lwpstack's terminal had at the start */
    off_t printed;        /* how much of the log has been printed */
    off_t punched;        /* how much of the log has had its disk space freed */
    bool mid_line;        /* the last byte printed was not a newline */
    bool stdout_failed;   /* printing has failed, or was given up */
};

/* Makes the pty and the log, and forks the logger. The caller gives `slave` to the command, and
 * then closes it. The log's path is allocated in `arena`. */
struct error *pty_logger_start(struct pty_logger *logger, struct arena *arena);
/* Prints the log so far, and then relays output and keyboard input until the command exits. It
 * removes the log if all of it was printed, and otherwise says where it is. */
void pty_logger_finish(struct pty_logger *logger, struct child *child);

/* record_status.c: the status line of `record`, and its closing summary. */

struct record_status {
    bool on_terminal; /* standard error is a terminal */
    bool redraws;     /* the line is shown, as nothing else writes to that terminal */
    bool drawn;       /* the line is on the screen, and must be erased before a message */
};

void record_status_draw(struct record_status *status_line, const struct tick *tick, size_t threads,
                        uint64_t bytes);
void record_status_erase(struct record_status *status_line);
/* Prints the totals if standard error is a terminal, and in any case warns if many ticks were late.
 * `path` is the output file or NULL, and `is_recording` says whether `report` can read it. */
void record_status_summarize(struct record_status *status_line, const struct tick *last,
                             const char *path, bool is_recording);

/* The subcommands. Each returns the exit status. */

int dump_main(struct options *options);
int record_main(struct options *options);
int report_main(struct options *options);
int top_main(struct options *options);
int watch_main(struct options *options);

/* The parts of `report`. `record` uses some of them too. */

/* Opens `options->files[index]`, or hands over its handle if it is open. The caller closes it. */
struct error *report_open_input(struct options *options, size_t index, struct input_file **source);
/* Writes the merged JSON dumps to `output`, closes it, and returns the exit status. */
int report_dumps(struct options *options, const struct format *format, struct output *output);
/* Writes each recording's dump for --at to `output`, closes it, and returns the exit status. */
int report_at(struct options *options, const struct format *format, struct output *output);
/* Opens the output of -o. Refuses to overwrite an input, or to send binary data to a terminal. */
struct error *report_open_output(const struct options *options, const struct format *format,
                                 struct output *output);
/* Checks that --baseline and --by go with the format, and with each other. */
struct error *report_check_comparison(const struct options *options, const struct format *format);
/* Writes the profile of the recordings to `output`, closes it, and returns the exit status. */
int report_profile(struct options *options, const struct format *format, struct output *output);
/* Writes a dump of the tracks that --pid and --thread select. In the text and tree formats, a line
 * with the time comes first. Returns false if no track was selected. */
bool report_moment(const struct options *options, const struct format *format, FILE *out,
                   const struct recording_header *header, int64_t time, const track_list *tracks);

#endif
