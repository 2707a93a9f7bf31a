/* The status line that `record` shows on a terminal, and the summary that it prints at the end. */
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

/* The warning about late ticks is printed even into a log, so it is kept for recordings in which
 * more than a tenth were late, and which are long enough for that to mean something. */
#define LATE_WARNING_DIVISOR 10
#define LATE_WARNING_MIN_TIME (5 * SECOND)

static const char *format_size(struct arena *arena, uint64_t bytes)
{
    if (bytes < 1000000)
        return arena_printf(arena, "%.0f kB", (double)bytes / 1e3);
    return arena_printf(arena, "%.1f MB", (double)bytes / 1e6);
}

void record_status_draw(struct record_status *status_line, const struct tick *tick, size_t threads,
                        uint64_t bytes)
{
    if (!status_line->redraws || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    SCOPED_ARENA(arena);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const char *line = arena_printf(
        &arena,
        "Recording: %s, %zu thread%s, %" PRIu64 " ticks, %" PRIu64 " late, %s. Ctrl-C finishes.",
        clock_format_duration(&arena, tick->time), threads, threads == 1 ? "" : "s",
        tick->slot + 1 - tick->late, tick->late, format_size(&arena, bytes));
    fprintf(stderr, "\r\033[K%.*s", (window.ws_col ?: 80) - 1, line);
    fflush(stderr);
    status_line->drawn = true;
}

void record_status_erase(struct record_status *status_line)
{
    if (status_line->drawn) {
        fputs("\r\033[K", stderr);
        fflush(stderr);
    }
    status_line->drawn = false;
}

void record_status_summarize(struct record_status *status_line, const struct tick *last,
                             const char *path, bool is_recording)
{
    SCOPED_ARENA(arena);
    record_status_erase(status_line);
    uint64_t taken = last->slot - last->late;
    struct stat file;
    if (status_line->on_terminal) {
        const char *text =
            arena_printf(&arena, "recorded %s: %" PRIu64 " ticks, %" PRIu64 " late",
                         clock_format_duration(&arena, last->time), taken, last->late);
        if (path && stat(path, &file) == 0)
            text = arena_printf(&arena, "%s; %s in %s", text,
                                format_size(&arena, (uint64_t)file.st_size), path);
        print_message(text);
        if (path && is_recording)
            fprintf(stderr, "See it with: lwpstack report %s\n", text_printable(&arena, path));
    }
    if (last->late > last->slot / LATE_WARNING_DIVISOR && last->time > LATE_WARNING_MIN_TIME)
        print_message(arena_printf(
            &arena, "%" PRIu64 " of %" PRIu64 " ticks were late; the rate held was %.1f Hz",
            last->late, last->slot, (double)taken * SECOND / (double)last->time));
}
