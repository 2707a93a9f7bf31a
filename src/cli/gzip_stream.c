/* A stdio stream that compresses with zlib. */
#include <fcntl.h>
#include <stdlib.h>
#include <zlib.h>

#include "cli.h"

struct gzip_stream {
    int fd;
    gzFile file; /* NULL until the first write, as zlib writes a header even for no data */
};

static ssize_t write_compressed(void *cookie, const char *bytes, size_t size)
{
    struct gzip_stream *stream = cookie;
    if (!stream->file)
        stream->file = gzdopen(fcntl(stream->fd, F_DUPFD_CLOEXEC, 0), "wb");
    return stream->file ? (ssize_t)gzfwrite(bytes, 1, size, stream->file) : 0;
}

static int close_compressed(void *cookie)
{
    struct gzip_stream *stream = cookie;
    bool closed = !stream->file || gzclose(stream->file) == Z_OK;
    free(stream);
    return closed ? 0 : EOF;
}

FILE *gzip_stream_open(int fd)
{
    struct gzip_stream *stream = must_calloc(sizeof(*stream));
    stream->fd = fd;
    cookie_io_functions_t functions = {.write = write_compressed, .close = close_compressed};
    return check_allocation(fopencookie(stream, "w", functions));
}

bool gzip_write_empty(int fd)
{
    return gzclose(gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "wb")) == Z_OK;
}
