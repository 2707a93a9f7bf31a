/* What the subcommands share. Only this folder prints messages or chooses an exit status. */
#ifndef LWPSTACK_CLI_H
#define LWPSTACK_CLI_H

#include <signal.h>
#include <termios.h>
#include <time.h>

#include "lwpstack/dump.h"
#include "lwpstack/format.h"
#include "lwpstack/sampler.h"

enum {
    EXIT_ERROR = 1,
    EXIT_USAGE = 2,
};

enum color_mode {
    COLOR_AUTO,
    COLOR_ALWAYS,
    COLOR_NEVER,
};

/* As bits, so that an option can belong to several. */
enum subcommand {
    SUBCOMMAND_DUMP = 1,
    SUBCOMMAND_RECORD = 2,
    SUBCOMMAND_REPORT = 4,
    SUBCOMMAND_TOP = 8,
    SUBCOMMAND_WATCH = 16,
};

/* options.c */

#define DEFAULT_INTERVAL (10 * MILLISECOND)

/* A point in a recording: a time since its start, or one by the clock. */
struct moment {
    const char *text; /* NULL if none was given */
    bool by_clock;
    int64_t offset;
    struct time_of_day time_of_day;
};

struct options {
    struct arena arena;
    enum subcommand subcommand;
    bool help, version, force;
    LIST(pid_t) pids;
    text_list patterns, files;
    struct input_file **inputs; /* by the file's index: those that were opened to see their kind */
    char **launch_argv;         /* the words after --, or NULL */
    const char *format, *output;
    enum color_mode color;
    struct job_options job_options; /* an interval of 0 is the default */
    int64_t duration, stall;
    struct postmortem_source postmortem;
    struct format_options display;
    struct profile_options profile;
    const char *live_option;    /* one that was given and a core cannot honour */
    const char *profile_option; /* one that was given and only a profile can honour */
    struct moment from, to, at;
};

/* The arena must be cleared even after an error. */
struct error *options_parse(int argc, char **argv, struct options *options);
void options_print_help(FILE *out, enum subcommand subcommand);

/* formats.c */

/* With no writer, it is a recording. */
struct format {
    const char *name;
    const char *extension;
    snapshot_writer *write_snapshot;
    profile_writer *write_profile;
    bool needs_spans, binary;
};

enum format_kinds {
    FORMATS_SNAPSHOT = 1,
    FORMATS_PROFILE = 2,
    FORMATS_RECORDING = 4,
};

/* By -f, else by the ending of -o, else `fallback`. */
struct error *format_choose(const struct options *options, unsigned kinds, const char *fallback,
                            const struct format **format);

/* messages.c */

/* Prints "lwpstack: TEXT" on standard error. */
void print_message(const char *text);
/* The same, but not to a terminal that has stopped reading. */
void print_message_nonblocking(const char *text);
/* Those of its processes, each once. */
void print_warnings(const struct snapshot *snapshot);
/* Prints those, and returns the exit status for them. */
int print_failures(const struct snapshot *snapshot);
/* Prints the error and its remedy, frees it, and returns the exit status for it. */
int print_error(struct error *error);

/* output.c */

/* Where a result goes. A file that exists keeps its contents until the new ones are whole. */
struct output {
    FILE *stream;
    const char *name;
    const char *path, *temporary; /* NULL when writing in place */
    bool replaces;                /* there are earlier contents */
    bool refused;                 /* it is another user's, and was to hold secrets */
    /* The temporary gets these once it is whole. */
    mode_t mode;
    uid_t owner;
    gid_t group;
    struct arena arena;
};

/* Replaces %h, %p, %t and %% in a name that may be NULL. */
const char *output_expand(const char *path, pid_t pid, struct arena *arena);
/* Does that to `options->output`, before any process is known but those named. */
struct error *output_expand_option(struct options *options);
/* For writing in place. It takes no link or FIFO of another user's. -1 sets errno. */
int output_open_existing(const char *path);
/* NULL and "-" mean standard output. */
struct error *output_open(struct output *output, const char *path);
/* The same, but a file that has contents stays, and the new one gets a number in its name. */
struct error *output_open_numbered(struct output *output, const char *path);
/* Locals can be secrets, so only its owner may then read the file. */
void output_write_dump(struct output *output, const struct options *options,
                       const struct format *format, const struct snapshot *snapshot);
/* Without `keep`, nothing must have been written, and the file is left as it was. */
struct error *output_close(struct output *output, bool keep);
/* Whether `path`, which may be NULL, is that very file. */
bool output_is_same_file(const char *path, const char *input);
bool output_wants_color(const struct output *output, enum color_mode mode);

/* signal_probe.c */

/* A zeroed one sees nothing. */
struct signal_probe {
    pid_t pid;
    int pipe_fd;
    int64_t received_at[NSIG];
};

/* `signals` must be blocked. */
void signal_probe_start(struct signal_probe *probe, const sigset_t *signals);
/* Whether a signal that we have just got went to the rest of the job too. */
bool signal_probe_received(struct signal_probe *probe, int signal);
void signal_probe_stop(struct signal_probe *probe);

/* write_timeout.c */

struct write_timeout {
    timer_t timer;
    bool ready;
};

void write_timeout_init(struct write_timeout *write_timeout, int fd);
void write_timeout_arm(struct write_timeout *write_timeout, bool armed);

/* child.c */

/* The signals that end sampling, and the command that was launched for it, if any. */
struct child {
    pid_t pid; /* 0 if there is none */
    bool exited;
    bool quit_requested; /* we were, by a signal */
    bool mirrors_stops;  /* we stop when the terminal stops it */
    int status;
    sigset_t handled, original_mask;
    struct signal_probe signal_probe;
};

enum child_mode {
    CHILD_NONE,
    CHILD_FORWARD_COMMON, /* we pass on the usual signals, and are suspended with the job */
    CHILD_FORWARD_ALL,    /* we pass on all, and are suspended only if the command is */
};

/* Blocks the signals, so that only child_wait_event sees them. */
void child_prepare(struct child *child, enum child_mode mode);

enum child_event {
    CHILD_NO_EVENT,
    CHILD_EXITED,
    CHILD_QUIT_REQUESTED,
};

/* Waits for at most `timeout`. A signal that was sent to us alone is passed on to the command. */
enum child_event child_wait_event(struct child *child, int64_t timeout);
/* Waits for the command and returns its exit status, or dies of the signal that it died of. */
int child_finish(struct child *child);

/* launch.c */

/* It is called with the new process, before that becomes the command. */
typedef void launch_hook(void *context, pid_t pid);

struct launch {
    char *const *command;
    const sigset_t *mask;
    int terminal; /* unless -1, it takes the place of each standard stream that is a terminal */
    launch_hook *hook; /* or NULL */
    void *context;
};

/* Returns once the command's program is in place. If there is no such program, the error is
 * ERROR_NO_PROCESS. */
struct error *launch_command(const struct launch *launch, pid_t *pid);

/* match.c */

/* Adds the processes whose command line matches the extended regular expression, but never an
 * lwpstack, nor one that started this one. */
struct error *match_processes(const char *pattern, target_pid_list *targets, struct arena *arena);

/* targets.c */

/* Those named and those matched. A pattern with no match is reported, and sets `*status`. */
struct error *targets_list(struct options *options, target_pid_list *targets, int *status);
/* `verb` is for the message. */
struct error *targets_check_usage(const struct options *options, const char *verb);
/* Launches the command, if there is one, and makes it the only process named. If that fails, it
 * says so, sets `*status` and gives false. */
bool targets_launch(struct options *options, struct child *child, struct launch launch,
                    int *status);
/* Launches the command, if any, and adds the processes to the sampler. One that cannot be read is
 * reported, sets `*status` and leaves `options->pids`. False if none is left. */
bool targets_add_to_sampler(struct options *options, struct child *child, int terminal,
                            struct sampler *sampler, int *status);

/* pty_logger.c */

struct pty_logger {
    pid_t pid;
    int master, slave; /* the command's terminal */
    int file;
    const char *path;
    size_t *lost;         /* bytes that the file did not take */
    struct termios modes; /* of our terminal, at the start */
    off_t printed, punched;
    bool mid_line;      /* what was printed does not end one */
    bool stdout_failed; /* our terminal takes no more */
};

struct error *pty_logger_start(struct pty_logger *logger, struct arena *arena);
/* Prints what was kept, and passes output and input along until the command has exited. */
void pty_logger_finish(struct pty_logger *logger, struct child *child);

/* record_status.c: what a terminal is told during and after a recording. */

struct record_status {
    bool on_terminal, redraws; /* without `redraws`, another program is using the terminal */
    bool drawn;
};

void record_status_draw(struct record_status *status_line, const struct tick *tick, size_t threads,
                        uint64_t bytes);
void record_status_erase(struct record_status *status_line);
void record_status_summarize(struct record_status *status_line, const struct tick *last,
                             const char *path, bool is_recording);

/* The subcommands. Each returns the exit status. */

int dump_main(struct options *options);
int record_main(struct options *options);
int report_main(struct options *options);
int top_main(struct options *options);
int watch_main(struct options *options);

/* The parts of `report`, some of which `record` borrows. */

/* The file at `index`. The caller closes it. */
struct error *report_open_input(struct options *options, size_t index, struct input_file **source);
/* These two write their result to `output`, and close that. */
int report_dumps(struct options *options, const struct format *format, struct output *output);
int report_at(struct options *options, const struct format *format, struct output *output);
struct error *report_open_output(const struct options *options, const struct format *format,
                                 struct output *output);
/* Writes the profile of `options->files` to `output`, and closes that. */
int report_profile(struct options *options, const struct format *format, struct output *output);
/* Writes a dump of the tracks, under a line with its time if the format is text. False if the
 * selection left none. */
bool report_moment(const struct options *options, const struct format *format, FILE *out,
                   const struct recording_header *header, int64_t time, const track_list *tracks);

#endif
