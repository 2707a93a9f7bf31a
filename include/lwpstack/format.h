/* Writes snapshots and profiles in every output format, and reads saved dumps and recordings back.
 * Nothing here touches a process. Choosing a format, opening the output and checking the stream for
 * write errors are left to the caller.
 *
 * Whatever bytes the target holds, the text that is written is valid UTF-8, and any control
 * characters from the target are escaped. */
#ifndef LWPSTACK_FORMAT_H
#define LWPSTACK_FORMAT_H

#include "lwpstack/present.h"
#include "lwpstack/profile_costs.h"

/* Sets up the JSON library. Call it before any other function in this header. */
void format_init(void);

struct format_options {
    struct view view;
    bool group;           /* merge threads with equal stacks; false for --no-group */
    bool color;           /* use ANSI colors in the formats for terminals */
    bool shows_idle;      /* --idle */
    bool shows_all_tasks; /* --tasks, for a dump that was saved without it */
    /* The height of the terminal that a dump goes to, or 0 for a file or a pipe. On a terminal, the
     * stacks of idle threads are left out unless `shows_idle` is set. */
    int terminal_rows;
    /* The rest is for profiles. */
    enum grouping by;
    const struct profile *baseline; /* what to compare with, or NULL */
    bool hides_source;
    text_list source_roots;
    struct py_spy_style *py_spy; /* for the writers of format_py_spy.h */
};

/* Returns the options with a view that leaves out the frames which tell a person nothing. */
static inline struct format_options format_options_for_people(const struct format_options *options)
{
    struct format_options copy = *options;
    copy.view.for_people = true;
    return copy;
}

typedef void snapshot_writer(FILE *out, const struct snapshot *snapshot,
                             const struct format_options *options);

/* The default format, for people: each group of threads with its stack. */
snapshot_writer format_text;
/* Writes lwpstack-json(5), with every thread and every frame. It ignores `group` and the view's
 * frame mode. */
snapshot_writer format_json;
/* The same JSON, in short lines. */
snapshot_writer format_json_wrapped;
/* Imitates gdb's `thread apply all bt`. */
snapshot_writer format_gdb;
/* Merges the stacks of all threads into one tree, for people. */
snapshot_writer format_tree;
/* Writes ABRT's core_backtrace, as one line for each process. */
snapshot_writer format_abrt;
/* One page for a browser: the verdict, who waits for whom, and the stacks. */
snapshot_writer format_html_dump;

/* Input files. A file may be gzipped, may begin with a UTF-8 byte order mark, and may be truncated
 * or damaged. */

struct input_file;

enum file_kind {
    FILE_EMPTY, /* empty, or blank as far as it was examined */
    FILE_RECORDING,
    FILE_DUMP,
    FILE_PACKED,  /* an archive, or compressed in another way than by gzip */
    FILE_FOREIGN, /* not a file that lwpstack writes */
};

/* Opens `path`, or standard input for "-". `path` must outlive `*input`, which the caller
 * closes. */
struct error *input_file_open(const char *path, struct input_file **input);
void input_file_close(struct input_file *input);
/* Guesses the kind from the first bytes of the file. Call it before reading from the file. */
enum file_kind input_file_kind(const struct input_file *input);
/* Returns the error for a file of the kind FILE_PACKED, and otherwise NULL. */
struct error *input_file_check_unpacked(const struct input_file *input);
/* Returns the I/O or decompression error that ended reading early, or NULL if there was none. */
const char *input_file_error_text(struct input_file *input);

/* Adds the JSON dumps in the file to `snapshot`, except for their findings. The undamaged parts are
 * added even if an error is returned. Without `keep_addresses`, the frames get an address of 0, so
 * that equal stacks of different processes are interned as one. `input` stays open. */
struct error *format_read_dumps(struct input_file *input, bool keep_addresses,
                                struct snapshot *snapshot);

/* Profiles. Without the `group` option, the stacks of different threads are not merged. */

typedef void profile_writer(FILE *out, const struct profile *profile,
                            const struct format_options *options);

/* These three need a profile for people. With a baseline or with `by`, it needs a timeline too. */
profile_writer format_summary;
profile_writer format_flamegraph;
profile_writer format_html_profile;
profile_writer format_folded;
profile_writer format_pprof;
/* speedscope and Chrome traces show time in order, so they need a profile with `keep_spans`. */
profile_writer format_speedscope;
profile_writer format_chrome_trace;

/* Labels: the wording that the formats and the live view share. A label is a constant, is allocated
 * in `arena`, or points into another argument. It is not escaped unless its comment says so. */

/* Returns the frame's source file, shortened unless the view has `full_names`. The frame must have
 * a file. */
const char *label_file(const struct frame *frame, const struct view *view);
/* Returns the base name of the frame's module, or else "generated code" or "kernel". Returns NULL
 * for a Python frame, and for an address that has no code at it. */
const char *label_module(const struct frame *frame);
/* Returns "file:line" (or the file alone, if the line is unknown), or else label_module's
 * result. */
const char *label_file_or_module(const struct frame *frame, const struct view *view,
                                 struct arena *arena);
/* Returns an array, indexed by frame ID, that has "function (file or module)" for each frame of the
 * call tree. These labels are escaped. */
const char **label_frames(const struct call_tree *call_tree, const struct view *view,
                          struct arena *arena);
/* Returns "wall", "cpu" or "gil". */
const char *label_mode(enum profile_mode mode);
/* Says what idle time is set aside, and that `remedy` includes it. Returns NULL if there is none.
 */
const char *label_idle_time(const struct profile *profile, const char *remedy, struct arena *arena);
/* Says that time was not sampled, or why the shares are rough. Returns NULL if neither holds. */
const char *label_accuracy(const struct profile *profile, struct arena *arena);
/* Says for how long threads waited for a processor and why. Returns NULL if that is little. */
const char *label_queued_time(const struct profile *profile, struct arena *arena);
/* Lists that remark, and the others that a reader needs before the lines that cost most. */
text_list label_warnings(const struct profile *profile, struct arena *arena);
/* Returns a title for the profile, made from the first thread's command line. It is escaped. */
const char *label_profile(const struct profile *profile, struct arena *arena);
/* Returns the function's qualified name, or else its plain name, or else the frame's offset. */
const char *label_function(const struct frame *frame, const struct view *view, struct arena *arena);
/* Returns a keyword such as "native" or "python". JSON dumps and recordings use these too. */
const char *label_frame_kind(enum frame_kind kind);
/* Returns the three columns that precede a frame in a stack: "py " for Python, " k " for the
 * kernel, " ? " for a guessed frame, and otherwise spaces. */
const char *label_frame_prefix(const struct frame *frame);
/* Says whether the thread holds or waits for the GIL and whether it is collecting garbage, as in
 * "holds the GIL, ". Each part ends in ", ", so that label_state can follow. If neither applies,
 * the result is empty. */
const char *label_gil_gc(const struct thread *thread, struct arena *arena);
/* Says that the thread crashed, or else describes its wait, or else its state. With `plural`, the
 * wording suits several threads. */
const char *label_state(const struct process *process, const struct thread *thread, bool plural,
                        struct arena *arena);
/* Returns how many spaces to write after a function name that is `columns` wide, so that the text
 * after the names lines up. */
int label_padding(size_t columns);

/* One line of a stack as it is displayed. Either `frame` or `note` is set. */
struct stack_line {
    const struct frame *frame;
    const char *note;
    enum {
        NOTE_REPEAT, /* the frames above repeat */
        NOTE_CAVEAT, /* the stack is truncated or uncertain */
        NOTE_REMARK, /* any other, such as that the view shows none of the thread's frames */
    } kind;          /* of the note */
};

typedef LIST(struct stack_line) stack_line_list;

/* Returns the lines for `frames`, in the same order. Recursion is folded into one period and a
 * note. The lines are in `arena`, and borrow the frames. */
stack_line_list stack_lines_of_frames(const frame_refs *frames, const struct view *view,
                                      struct arena *arena);
/* Returns the lines for the thread's frames that the view shows, innermost first and with recursion
 * folded. Notes at the end say what is missing or uncertain. */
stack_line_list stack_lines_of_thread(const struct thread *thread, const struct view *view,
                                      struct arena *arena);

/* Recordings, as lwpstack(5) specifies them. */

struct recording_writer;

/* Starts a recording on `fd`, which the writer then owns. `name` is for error messages, and
 * `stacks` is the table that the ticks will refer to. Both must outlive the writer. */
struct recording_writer *recording_create(int fd, const char *name, bool compress,
                                          const struct recording_header *header,
                                          const struct stack_table *stacks);
/* Appends a tick to a buffer in memory, and does no I/O. A tick that has nothing new to report gets
 * no line. */
void recording_add(struct recording_writer *writer, const struct tick *tick);
/* Call this when the stack table has been rebuilt. Its contents are then defined anew, with new
 * IDs. */
void recording_change_table(struct recording_writer *writer);
/* Writes the buffer to the file. With `count_ticks`, it first adds a line for the latest tick if
 * that tick has none, so that the file shows how far the recording has come. A write error is
 * returned once; later data is dropped. */
struct error *recording_flush(struct recording_writer *writer, bool count_ticks);
/* Returns the number of bytes written so far. For a pipe, this is the size before compression. */
uint64_t recording_size(const struct recording_writer *writer);
/* Flushes and closes the file, and frees the writer even if it returns an error. */
struct error *recording_close(struct recording_writer *writer);
/* Like recording_close, but writes nothing more. */
void recording_abandon(struct recording_writer *writer);

struct recording_reader;

/* Receives a message about damage in a recording, after which reading continues. `message` is valid
 * only during the call. */
typedef void damage_handler(void *context, const char *message);

/* Reads the header of a recording. The reader owns `input` from then on, and interns frames, stacks
 * and texts in `stacks`. The caller must free `*reader` even after an error. */
struct error *recording_open(struct input_file *input, struct stack_table *stacks,
                             damage_handler *handler, void *context,
                             struct recording_reader **reader);
void recording_free(struct recording_reader *reader);
const struct recording_header *recording_get_header(const struct recording_reader *reader);
/* Returns the next tick, which is valid until the next call. Even a truncated recording ends with a
 * tick that has `last` set; after that tick the result is NULL. The result is also NULL if the next
 * tick is not the first and its time is later than `until`. That tick is left for a later call. */
const struct tick *recording_next(struct recording_reader *reader, int64_t until);
/* Lists the threads that are alive after the ticks read so far. The reader owns the tracks. */
track_list recording_tracks(const struct recording_reader *reader, struct arena *arena);

#endif
