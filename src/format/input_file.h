/* Reads an input file by lines or by bytes, for the readers of dumps and recordings. zlib
 * decompresses the file if it is gzipped. Parsing is left to the readers. */
#ifndef LWPSTACK_FORMAT_INPUT_FILE_H
#define LWPSTACK_FORMAT_INPUT_FILE_H

#include <zlib.h>

#include "lwpstack/format.h"

#define MAX_LINE_BYTES ((size_t)16 << 20)
/* This much is read ahead when the file is opened, to tell its kind without seeking. */
#define PEEK_BYTES 512
/* If that does not tell, a dump is looked for this far, as banners can come before it. */
#define MAX_PEEK_BYTES ((size_t)1 << 20)

struct input_file {
    const char *path;
    gzFile file;
    char *peek;         /* ends with a NUL */
    size_t peek_size;   /* bytes in `peek` */
    size_t peek_at;     /* the next byte of `peek` to hand out */
    size_t line_number; /* of the current line, from 1 */
    char *line;         /* the current line, with no newline and no terminating NUL */
    size_t line_length, line_capacity;
    bool line_too_long; /* `line` holds only the first MAX_LINE_BYTES */
};

/* Returns the next byte, or -1 at the end of the file or after an error. */
static inline int input_file_read_byte(struct input_file *input)
{
    if (input->peek_at < input->peek_size)
        return (uint8_t)input->peek[input->peek_at++];
    return gzgetc(input->file);
}

/* Reads the next line into `input->line`. Returns false at the end of the file. */
bool input_file_read_line(struct input_file *input);

#endif
