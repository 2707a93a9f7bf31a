/* Finds the descriptor behind the sockets and transports that tasks wait on. */
#include <limits.h>

#include "tasks.h"

#define MAX_WRAPPERS 8
/* The offset of io_watcher.fd in libuv's uv_stream_t, which is part of its stable ABI. */
#define UV_STREAM_FD_OFFSET 184

/* The first field after uvloop's table of methods is a handle, which begins with a pointer back. */
static int uv_stream_descriptor(struct object stream)
{
    struct object handle =
        object_follow(&stream, stream.interpreter->layout.object_body + WORD_SIZE);
    int fd = object_int(&handle, UV_STREAM_FD_OFFSET);
    return object_pointer(&handle, 0) == stream.address ? fd : -1;
}

static struct object unwrap(struct object object)
{
    static const char *const attributes[] = {"_sock_fd",   "_fileno",   "_sock",    "_ssl_protocol",
                                             "_transport", "transport", "_protocol"};
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        struct object inner = object_attribute(object, attributes[i]);
        if (!inner.failed)
            return inner;
    }
    /* uvloop's layers of TLS have been compiled by Cython. */
    return object_member_of_class(object, object_has_class(object, "SSLProtocol") ? "UVStream"
                                                                                  : "SSLProtocol");
}

int task_descriptor_of(struct object object)
{
    for (int depth = 0; depth < MAX_WRAPPERS && !object.failed; depth++) {
        int64_t number = object_as_count(object);
        if (number >= 0)
            return (int)min_i64(number, INT_MAX);
        if (object_has_class(object, "_socket.socket"))
            return object_int(&object, object.interpreter->layout.object_body);
        if (object_has_class(object, "UVStream"))
            return uv_stream_descriptor(object);
        object = unwrap(object);
    }
    return -1;
}
