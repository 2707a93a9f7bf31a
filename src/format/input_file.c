#include "input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLANKS " \t\r\n"
#define BOM "\xef\xbb\xbf"

struct error *input_file_open(const char *path, struct input_file **opened)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno("cannot read %s", path);
    struct input_file *source = *opened = must_calloc(sizeof(*source));
    *source = (struct input_file){path, must_have(gzdopen(fd, "rb")), .capacity = 4096};
    source->text = must_calloc(source->capacity);
    for (int byte; source->peeked < PEEK_BYTES && (byte = gzgetc(source->file)) >= 0;)
        source->peek[source->peeked++] = (char)byte;
    source->used = text_starts_with(source->peek, BOM) ? strlen(BOM) : 0;
    return NULL;
}

void input_file_close(struct input_file *source)
{
    gzclose(source->file);
    free(source->text);
    free(source);
}

enum file_kind input_file_kind(const struct input_file *source)
{
    /* Another program may have put a dump's keys in another order. */
    static const char *const keys[] = {"\"schema\"", "\"processes\"", "\"findings\"", "\"errors\"",
                                       "\"neighbours\""};
    const char *start = source->peek + source->used;
    start += strspn(start, BLANKS);
    if (start == source->peek + source->peeked)
        return FILE_EMPTY;
    start = *start == '{' ? start + 1 + strspn(start + 1, BLANKS) : "";
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (text_starts_with(start, keys[i]))
            return FILE_DUMP;
    }
    return strstr(start, "\"lwpstack\"") ? FILE_RECORDING : FILE_FOREIGN;
}

bool input_file_next(struct input_file *source)
{
    source->length = 0;
    source->too_long = false;
    /* Byte by byte, as a crash can leave zeros in a file, and gzgets would stop at those. */
    int byte;
    while ((byte = input_file_byte(source)) >= 0 && byte != '\n') {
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
    source->number++;
    return true;
}

const char *input_file_error_text(struct input_file *source)
{
    int code;
    gzerror(source->file, &code);
    /* Z_BUF_ERROR is a stream that was not finished, which the missing last line shows anyway. */
    if (code == Z_OK || code == Z_BUF_ERROR)
        return NULL;
    return code == Z_ERRNO ? strerror(errno) : "the compressed data is damaged";
}
