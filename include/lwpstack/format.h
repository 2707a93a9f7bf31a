/* The files that lwpstack writes and reads. Whatever bytes the target holds, the output is
 * UTF-8 with no control characters of the target's. The caller checks the stream for errors. */
#ifndef LWPSTACK_FORMAT_H
#define LWPSTACK_FORMAT_H

#include "lwpstack/present.h"
#include "lwpstack/profile.h"

/* Before any other call. */
void format_init(void);

struct format_options {
    struct view view;
    bool group;
    bool color;
};

typedef void snapshot_writer(FILE *out, const struct snapshot *snapshot,
                             const struct format_options *options);

snapshot_writer format_text;
/* Every thread and every frame, whatever the options say of groups and frame modes. */
snapshot_writer format_json;
snapshot_writer format_gdb;
snapshot_writer format_tree;
/* ABRT's core_backtrace, a line for each process. */
snapshot_writer format_abrt;

/* Files that are read. They may be gzipped, may begin with a BOM, and may be cut or damaged. */

struct input_file;

enum file_kind {
    FILE_EMPTY,
    FILE_RECORDING,
    FILE_DUMP,
    FILE_FOREIGN,
};

/* "-" is standard input. `path` must outlive the source. */
struct error *input_file_open(const char *path, struct input_file **input);
void input_file_close(struct input_file *input);
/* By how it begins. */
enum file_kind input_file_kind(const struct input_file *input);
/* Why reading ended before the end of the file, or NULL. */
const char *input_file_error_text(struct input_file *input);

/* Adds the file's JSON dumps to the snapshot, but for their findings. What is sound is added even
 * if there is an error. Without `keep_addresses` frames lose theirs, and processes share their
 * stacks.
 */
struct error *format_read_dumps(struct input_file *input, bool keep_addresses,
                                struct snapshot *snapshot);

/* Profiles. Without `group`, stacks are kept apart by thread. */

typedef void profile_writer(FILE *out, const struct profile *profile,
                            const struct format_options *options);

profile_writer format_summary;
profile_writer format_folded;
profile_writer format_flamegraph;
profile_writer format_pprof;
/* These two need the profile's spans. */
profile_writer format_speedscope;
profile_writer format_chrome_trace;

/* Labels: the words that the formats and the live view share. */

/* The frame's file, which it must have, as short as the view wants it. */
const char *label_file(const struct frame *frame, const struct view *view);
/* NULL for Python frames, and for an address with no code at it. */
const char *label_module(const struct frame *frame);
/* Its file and line, or else its module, or NULL. */
const char *label_file_or_module(const struct frame *frame, const struct view *view,
                                 struct arena *arena);
/* "function (place)" for each frame, by its ID, with nothing left to escape for a terminal. */
const char **label_frames(const struct call_tree *call_tree, const struct view *view,
                          struct arena *arena);
const char *label_mode(enum profile_mode mode);
/* What was recorded. */
const char *label_profile(const struct profile *profile, struct arena *arena);
/* The function's name, qualified if it can be, or else its offset. */
const char *label_function(const struct frame *frame, const struct view *view, struct arena *arena);
const char *label_frame_kind(enum frame_kind kind);
/* Three columns that tell its kind, or that it is guessed. */
const char *label_mark(const struct frame *frame);
/* What it has to do with the GIL and the collector. Each part ends in a comma and a blank. */
const char *label_gil_gc(const struct thread *thread, struct arena *arena);
/* Its wait, or else its state. */
const char *label_state(const struct thread *thread, bool plural, struct arena *arena);
/* The blanks that line up what follows a function's name of `columns`. */
int label_padding(size_t columns);

/* One line of a stack as people read it: a frame, or else a note. */
struct stack_line {
    const struct frame *frame;
    const char *note;
    enum {
        NOTE_REPEAT,
        NOTE_CAVEAT,
        NOTE_EMPTY,
    } kind;
};

typedef LIST(struct stack_line) stack_line_list;

/* In their order, with recursion folded. */
stack_line_list stack_lines_of_frames(const frame_refs *frames, const struct view *view,
                                      struct arena *arena);
/* Innermost first, with recursion folded. The notes at the end say what is uncertain. */
stack_line_list stack_lines_of_thread(const struct thread *thread, const struct view *view,
                                      struct arena *arena);

/* Recordings, as lwpstack(5) specifies them. */

struct recording_writer;

/* Takes `fd` over. `name` and `stacks` must outlive the writer. */
struct recording_writer *recording_create(int fd, const char *name, bool compress,
                                          const struct recording_header *header,
                                          const struct stack_table *stacks);
/* Only adds to a buffer. */
void recording_add(struct recording_writer *writer, const struct tick *tick);
/* Writes the buffer out. With `count_ticks`, a line first accounts for ticks that changed nothing.
 */
struct error *recording_flush(struct recording_writer *writer, bool count_ticks);
uint64_t recording_size(const struct recording_writer *writer);
struct error *recording_close(struct recording_writer *writer);

struct recording_reader;

/* Told of each fault in a file, after which reading goes on. */
typedef void damage_handler(void *context, const char *message);

/* Takes `input` over, and reads the header. `*reader` must be freed even after an error. */
struct error *recording_open(struct input_file *input, struct stack_table *stacks,
                             damage_handler *handler, void *context,
                             struct recording_reader **reader);
void recording_free(struct recording_reader *reader);
const struct recording_header *recording_get_header(const struct recording_reader *reader);
/* The next tick, which lasts until the next call. There is always a `last` one. NULL after that, or
 * if the next is later than `until` and not the first. */
const struct tick *recording_next(struct recording_reader *reader, int64_t until);
/* The threads that are alive after the ticks read so far. */
track_list recording_tracks(const struct recording_reader *reader, struct arena *arena);

#endif
