#include "line_source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOM "\xef\xbb\xbf"

struct error *line_source_open(struct line_source *source, const char *path)
{
    *source = (struct line_source){.capacity = 4096};
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno("cannot read %s", path);
    source->file = must_have(gzdopen(fd, "rb"));
    source->text = must_calloc(source->capacity);
    return NULL;
}

void line_source_close(struct line_source *source)
{
    if (source->file)
        gzclose(source->file);
    free(source->text);
}

bool line_source_next(struct line_source *source)
{
    source->length = 0;
    source->too_long = false;
    /* Byte by byte, as a crash can leave zeros in a file, and gzgets would stop at those. */
    int byte;
    while ((byte = gzgetc(source->file)) >= 0 && byte != '\n') {
        if (source->length == source->capacity && source->capacity < MAX_LINE_BYTES) {
            source->capacity = min_u64(2 * source->length + 1, MAX_LINE_BYTES);
            source->text = must_have(realloc(source->text, source->capacity));
        }
        if (source->length < source->capacity)
            source->text[source->length++] = (char)byte;
        else
            source->too_long = true;
        /* A foreign file may have no newline at all. */
        if (source->too_long && !source->number)
            break;
    }
    if (byte < 0 && !source->length)
        return false;
    if (!source->number++ && source->length >= strlen(BOM) &&
        memcmp(source->text, BOM, strlen(BOM)) == 0)
        memmove(source->text, source->text + strlen(BOM), source->length -= strlen(BOM));
    return true;
}

const char *line_source_fault(struct line_source *source)
{
    int code;
    gzerror(source->file, &code);
    /* Z_BUF_ERROR is a stream that was not finished, which the missing last line shows anyway. */
    if (code == Z_OK || code == Z_BUF_ERROR)
        return NULL;
    return code == Z_ERRNO ? strerror(errno) : "the compressed data is damaged";
}
