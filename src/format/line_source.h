/* The lines of a file that may be gzipped, may begin with a BOM, and may be cut or damaged. */
#ifndef LWPSTACK_FORMAT_LINE_SOURCE_H
#define LWPSTACK_FORMAT_LINE_SOURCE_H

#include <zlib.h>

#include "lwpstack/base.h"

#define MAX_LINE_BYTES ((size_t)16 << 20)

struct line_source {
    gzFile file;
    size_t number; /* of the current line, from 1 */
    char *text;    /* without its newline, and cut if it is `too_long` */
    size_t length, capacity;
    bool too_long;
};

/* "-" is standard input. */
struct error *line_source_open(struct line_source *source, const char *path);
void line_source_close(struct line_source *source);
bool line_source_next(struct line_source *source);
/* Why reading ended before the end of the file, or NULL. */
const char *line_source_fault(struct line_source *source);

#endif
