/* Source files: their lines, and the checksums by which a file or a line is recognised again.
 * Finding and opening a file is left to the caller. */
#ifndef LWPSTACK_MODEL_SOURCE_H
#define LWPSTACK_MODEL_SOURCE_H

#include "lwpstack/model.h"

#define MAX_SOURCE_BYTES ((size_t)4 << 20)

struct source_file {
    const char *name; /* as frames have it */
    const char *path; /* the absolute path, if `name` is relative; else NULL */
    uint32_t checksum;
    /* For a file of own code, a hash of each line that stays the same when the line is moved. */
    LIST(uint16_t) line_keys;
    text_list lines; /* empty unless the text is at hand */
};

typedef LIST(const struct source_file *) source_file_list;

/* Reads a regular file of at most MAX_SOURCE_BYTES, and splits it into lines. The list is empty if
 * that fails. A byte order mark is dropped, and any kind of line ending is accepted. */
text_list source_read_lines(int fd, struct arena *arena);
uint32_t source_checksum(const text_list *lines);
/* Fills in the file's `line_keys`. */
void source_compute_line_keys(struct source_file *file, const text_list *lines,
                              struct arena *arena);
/* Returns the line with this number, from 1, without its indentation and shortened for display.
 * Returns NULL if it is blank or does not exist. */
const char *source_line_text(const text_list *lines, int number, struct arena *arena);

/* Whether the frame is of a function that Cython has compiled, and has its line in the source. */
bool frame_is_cython(const struct frame *frame);
/* Whether the frame names a file of Python or Cython source. */
bool frame_has_source_file(const struct frame *frame);
/* Whether it does, and that is the user's own code. */
bool frame_is_own_source(const struct frame *frame);

#endif
