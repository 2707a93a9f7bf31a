/* Writes a JSON dump in short lines, for launchers that cut or break long ones. */
#include "lwpstack/format.h"

/* A line ends at the first comma from this column on. That keeps it under the 1,024 bytes at which
 * srun breaks one, unless a single string is long. */
#define WRAP_COLUMN 400

struct line_wrapper {
    FILE *out;
    size_t column;
    bool in_string, escaped, after_comma;
};

static ssize_t write_wrapped(void *context, const char *bytes, size_t size)
{
    struct line_wrapper *wrapper = context;
    for (const char *byte = bytes; byte < bytes + size; byte++) {
        bool wraps = wrapper->after_comma && *byte == ' ' && wrapper->column >= WRAP_COLUMN;
        putc_unlocked(wraps ? '\n' : *byte, wrapper->out);
        wrapper->column = wraps ? 0 : wrapper->column + 1;
        wrapper->after_comma = !wrapper->in_string && *byte == ',';
        wrapper->in_string ^= *byte == '"' && !wrapper->escaped;
        wrapper->escaped = !wrapper->escaped && *byte == '\\';
    }
    return (ssize_t)size;
}

void format_json_wrapped(FILE *out, const struct snapshot *snapshot,
                         const struct format_options *options)
{
    struct line_wrapper wrapper = {.out = out};
    FILE *stream = check_allocation(
        fopencookie(&wrapper, "w", (cookie_io_functions_t){.write = write_wrapped}));
    format_json(stream, snapshot, options);
    fclose(stream);
}
