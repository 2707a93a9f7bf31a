/* Creating and freeing error values. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lwpstack/base.h"

static char *format_text(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

static char *format_text(const char *format, va_list arguments)
{
    char *text;
    return check_allocation(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

struct error *error_new(enum error_kind kind, const char *format, ...)
{
    struct error *error = must_calloc(sizeof(*error));
    va_list arguments;
    va_start(arguments, format);
    error->kind = kind;
    error->text = format_text(format, arguments);
    va_end(arguments);
    return error;
}

struct error *error_from_errno(const char *format, ...)
{
    const char *reason = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    char *what = format_text(format, arguments);
    va_end(arguments);
    struct error *error = error_new(ERROR_SYSTEM, "%s: %s", what, reason);
    free(what);
    return error;
}

struct error *error_set_remedy(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    free(error->remedy);
    error->remedy = format_text(format, arguments);
    va_end(arguments);
    return error;
}

void error_free(struct error *error)
{
    if (!error)
        return;
    free(error->text);
    free(error->remedy);
    free(error);
}

const char *error_kind_name(enum error_kind kind)
{
    static const char *const names[] = {
        [ERROR_SYSTEM] = "system",           [ERROR_USAGE] = "usage",
        [ERROR_NO_PROCESS] = "no-process",   [ERROR_PERMISSION] = "permission",
        [ERROR_UNSUPPORTED] = "unsupported", [ERROR_TIMEOUT] = "timeout",
        [ERROR_TRACED] = "traced",           [ERROR_CHANGED] = "changed",
    };
    return names[kind];
}
