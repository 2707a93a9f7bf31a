/* Opens input files, tells their kind from their first bytes, and splits them into lines. */
#include "input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WHITESPACE " \t\r\n"
#define RECORDING_KEY "\"lwpstack\""
#define BOM "\xef\xbb\xbf"

static void peek(struct input_file *input, size_t size)
{
    input->peek = check_allocation(realloc(input->peek, size + 1));
    for (int byte; input->peek_size < size && (byte = gzgetc(input->file)) >= 0;)
        input->peek[input->peek_size++] = (char)byte;
    input->peek[input->peek_size] = '\0';
}

struct error *input_file_open(const char *path, struct input_file **opened)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno("cannot read %s", path);
    struct input_file *input = must_calloc(sizeof(*input));
    *opened = input;
    *input = (struct input_file){
        .path = path, .file = check_allocation(gzdopen(fd, "rb")), .line_capacity = 4096};
    input->line = must_calloc(input->line_capacity);
    peek(input, PEEK_BYTES);
    input->peek_at = text_starts_with(input->peek, BOM) ? strlen(BOM) : 0;
    if (input_file_kind(input) == FILE_FOREIGN)
        peek(input, MAX_PEEK_BYTES);
    return NULL;
}

void input_file_close(struct input_file *input)
{
    gzclose(input->file);
    free(input->peek);
    free(input->line);
    free(input);
}

/* Whether a dump, or the end of one, follows some other text. */
static bool has_dump_further_on(const struct input_file *input)
{
    static const char *const marks[] = {"\"schema\":", "\"errors\": [", "\"errors\":["};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (memmem(input->peek, input->peek_size, marks[i], strlen(marks[i])))
            return true;
    }
    return false;
}

enum file_kind input_file_kind(const struct input_file *input)
{
    /* A dump may start with any of its keys, because another program may have reordered them. */
    static const char *const dump_keys[] = {"\"schema\"", "\"processes\"", "\"findings\"",
                                            "\"errors\"", "\"neighbours\""};
    if (packing_of(input->peek, input->peek_size))
        return FILE_PACKED;
    const char *start = input->peek + input->peek_at;
    start += strspn(start, WHITESPACE);
    if (start == input->peek + input->peek_size)
        return FILE_EMPTY;
    if (*start != '{')
        return has_dump_further_on(input) ? FILE_DUMP : FILE_FOREIGN;
    start += 1 + strspn(start + 1, WHITESPACE);
    for (size_t i = 0; i < COUNT_OF(dump_keys); i++) {
        if (text_starts_with(start, dump_keys[i]))
            return FILE_DUMP;
    }
    size_t left = input->peek_size - (size_t)(start - input->peek);
    return memmem(start, min_u64(left, PEEK_BYTES), RECORDING_KEY, strlen(RECORDING_KEY))
               ? FILE_RECORDING
               : FILE_FOREIGN;
}

struct error *input_file_check_unpacked(const struct input_file *input)
{
    const struct packing *packing = packing_of(input->peek, input->peek_size);
    if (!packing)
        return NULL;
    return error_set_remedy(
        error_new(ERROR_UNSUPPORTED, "cannot read %s: it is %s", input->path, packing->description),
        "Unpack it first, or pipe it in: `%s %s | lwpstack report -`.", packing->unpack,
        input->path);
}

bool input_file_read_line(struct input_file *input)
{
    size_t length = 0;
    input->line_too_long = false;
    /* Read byte by byte: a crash can leave NULs in a file, and gzgets cannot return those. */
    int byte;
    while ((byte = input_file_read_byte(input)) >= 0 && byte != '\n') {
        if (length == input->line_capacity && length < MAX_LINE_BYTES) {
            input->line_capacity = min_u64(2 * length + 1, MAX_LINE_BYTES);
            input->line = check_allocation(realloc(input->line, input->line_capacity));
        }
        if (length < input->line_capacity) {
            input->line[length++] = (char)byte;
            continue;
        }
        input->line_too_long = true;
        /* Give up on an overlong first line: a foreign file may have no newline at all. */
        if (!input->line_number)
            break;
    }
    input->line_length = length;
    if (byte < 0 && !input->line_length)
        return false;
    input->line_number++;
    return true;
}

const char *input_file_error_text(struct input_file *input)
{
    int code;
    gzerror(input->file, &code);
    /* Z_BUF_ERROR means an unfinished gzip stream. The readers notice that themselves, because the
     * last line is missing. */
    if (code == Z_OK || code == Z_BUF_ERROR)
        return NULL;
    return code == Z_ERRNO ? strerror(errno) : "the compressed data is damaged";
}
