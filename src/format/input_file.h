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
    size_t peek_size, peek_at;
    size_t line_number; /* of the current line, from 1 */
    char *line;         /* without its newline, and cut if it is `line_too_long` */
    size_t line_length, line_capacity;
    bool line_too_long;
};

/* -1 at the end. */
static inline int input_file_read_byte(struct input_file *input)
{
    if (input->peek_at < input->peek_size)
        return (uint8_t)input->peek[input->peek_at++];
    return gzgetc(input->file);
}

bool input_file_read_line(struct input_file *input);

#endif
