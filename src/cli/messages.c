/* Prints messages, warnings and errors on standard error. */
#include <poll.h>
#include <unistd.h>

#include "cli.h"

#define STDERR_TIMEOUT_MS 200
#define MAX_WARNINGS 20

void print_message(const char *text)
{
    fputs("lwpstack: ", stderr);
    text_print(stderr, text);
    putc('\n', stderr);
}

void print_message_nonblocking(const char *text)
{
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, STDERR_TIMEOUT_MS) > 0)
        print_message(text);
}

void print_harm_warnings(void)
{
    for (const char *warning; (warning = harm_log_next_warning());)
        print_message(warning);
}

void print_warnings(const struct snapshot *snapshot)
{
    print_harm_warnings();
    SCOPED_ARENA(arena);
    struct intern_table seen = {0};
    FOR_EACH (process, &snapshot->processes) {
        FOR_EACH (warning, &process->warnings) {
            size_t before = intern_count(&seen);
            intern_text(&seen, &arena, *warning);
            if (intern_count(&seen) > before && before < MAX_WARNINGS)
                print_message(*warning);
        }
    }
    if (intern_count(&seen) > MAX_WARNINGS)
        print_message("further warnings are listed by -f json");
    intern_clear(&seen);
}

int print_failures(const struct snapshot *snapshot)
{
    FOR_EACH (failure, &snapshot->failures) {
        struct error *error = error_new(failure->kind, "%s", failure->text);
        if (failure->remedy)
            error = error_set_remedy(error, "%s", failure->remedy);
        print_error(error);
    }
    return snapshot->failures.count ? EXIT_ERROR : 0;
}

int print_error(struct error *error)
{
    bool usage = error->kind == ERROR_USAGE;
    const char *remedy = error->remedy;
    if (!remedy && usage)
        remedy = "Try 'lwpstack --help'.";
    print_message(error->text);
    if (remedy) {
        text_print(stderr, remedy);
        putc('\n', stderr);
    }
    error_free(error);
    return usage ? EXIT_USAGE : EXIT_ERROR;
}
