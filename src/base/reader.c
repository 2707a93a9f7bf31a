/* Bounds-checked reading of little-endian integers from a buffer. */
#include "lwpstack/base.h"

struct reader reader_of(const void *bytes, size_t size)
{
    return (struct reader){.bytes = bytes, .size = size};
}

bool reader_has_more(const struct reader *reader)
{
    return !reader->failed && reader->at < reader->size;
}

uint64_t reader_uint_at(struct reader *reader, size_t offset, size_t width)
{
    if (offset > reader->size || width > reader->size - offset) {
        reader->failed = true;
        return 0;
    }
    uint64_t value = 0;
    for (size_t i = width; i-- > 0;)
        value = value << 8 | reader->bytes[offset + i];
    reader->at = offset + width;
    return value;
}

uint64_t reader_uint(struct reader *reader, size_t width)
{
    return reader_uint_at(reader, reader->at, width);
}
