/* Reading a file by lines or by bytes, after a peek at its start. */
#ifndef LWPSTACK_FORMAT_INPUT_FILE_H
#define LWPSTACK_FORMAT_INPUT_FILE_H

#include <zlib.h>

#include "lwpstack/format.h"

#define MAX_LINE_BYTES ((size_t)16 << 20)
#define PEEK_BYTES 256

struct input_file {
    const char *path;
    gzFile file;
    char peek[PEEK_BYTES + 1];
    size_t peeked, used;
    size_t number; /* of the current line, from 1 */
    char *text;    /* without its newline, and cut if it is `too_long` */
    size_t length, capacity;
    bool too_long;
};

/* -1 at the end. */
static inline int input_file_byte(struct input_file *source)
{
    return source->used < source->peeked ? (uint8_t)source->peek[source->used++]
                                         : gzgetc(source->file);
}

bool input_file_next(struct input_file *source);

#endif
