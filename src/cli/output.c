/* Results and messages. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "lwpstack/target.h"

#define PATIENCE_MS 200
#define MAX_WARNINGS 20

void report_message(const char *text)
{
    fputs("lwpstack: ", stderr);
    text_print(stderr, text);
    putc('\n', stderr);
}

void report_without_waiting(const char *text)
{
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, PATIENCE_MS) > 0)
        report_message(text);
}

void report_warnings(const struct snapshot *snapshot)
{
    SCOPED_ARENA(arena);
    struct pool given = {0};
    FOR_EACH (process, &snapshot->processes) {
        FOR_EACH (warning, &process->warnings) {
            size_t before = pool_count(&given);
            pool_text(&given, &arena, *warning);
            if (pool_count(&given) > before && before < MAX_WARNINGS)
                report_message(*warning);
        }
    }
    if (pool_count(&given) > MAX_WARNINGS)
        report_message("further warnings are listed by -f json");
    pool_clear(&given);
}

int report_failures(const struct snapshot *snapshot)
{
    FOR_EACH (failure, &snapshot->failures) {
        struct error *error = error_new(failure->kind, "%s", failure->text);
        report_error(failure->remedy ? error_advise(error, "%s", failure->remedy) : error);
    }
    return snapshot->failures.count ? EXIT_UNREAD : 0;
}

int report_error(struct error *error)
{
    bool usage = error->kind == ERROR_USAGE;
    const char *remedy = error->remedy ?: usage ? "Try 'lwpstack --help'." : NULL;
    report_message(error->text);
    if (remedy) {
        text_print(stderr, remedy);
        putc('\n', stderr);
    }
    error_free(error);
    return usage ? EXIT_USAGE : EXIT_UNREAD;
}

/* A plain file, or none yet, is replaced whole. Links, pipes and devices are written through. */
static FILE *open_beside(struct output *output, const char *path)
{
    struct stat old;
    bool exists = lstat(path, &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || old.st_nlink > 1 || access(path, W_OK) != 0))
        return NULL;
    char *temporary = arena_printf(&output->arena, "%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return NULL;
    mode_t mask = umask(0);
    umask(mask);
    /* Only root can give a file away; for anyone else it becomes theirs. */
    if (exists && fchown(fd, old.st_uid, old.st_gid) != 0)
        old.st_mode &= ~mask;
    fchmod(fd, exists ? old.st_mode & 0777 : 0666 & ~mask);
    output->path = path;
    output->temporary = temporary;
    return must_have(fdopen(fd, "w"));
}

static FILE *open_in_place(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    return fd < 0 ? NULL : must_have(fdopen(fd, "w"));
}

static const char *expansion(char letter, pid_t pid, struct arena *arena)
{
    switch (letter) {
    case 'h':
        return census_host(arena);
    case 'p':
        return arena_printf(arena, "%d", pid);
    case 't':
        return arena_printf(arena, "%lld", (long long)(clock_wall() / SECOND));
    case '%':
        return "%";
    default:
        return NULL;
    }
}

const char *output_expand(const char *path, pid_t pid, struct arena *arena)
{
    const char *done = "";
    for (const char *mark; path && (mark = strchr(path, '%'));) {
        const char *value = expansion(mark[1], pid, arena);
        done = arena_printf(arena, "%s%.*s%s", done, (int)(mark - path), path, value ?: "%");
        path = mark + (value ? 2 : 1);
    }
    return path ? arena_printf(arena, "%s%s", done, path) : NULL;
}

static bool has_contents(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0;
}

struct error *output_open(struct output *output, const char *path)
{
    *output = (struct output){.stream = stdout, .name = "standard output"};
    if (!path || strcmp(path, "-") == 0)
        return NULL;
    output->name = path = arena_strdup(&output->arena, path);
    output->replaces = has_contents(path);
    output->stream = open_beside(output, path) ?: open_in_place(path);
    if (output->stream)
        return NULL;
    struct error *error = error_from_errno("cannot write %s", path);
    arena_clear(&output->arena);
    return error;
}

struct error *output_open_new(struct output *output, const char *path)
{
    struct arena names = {0};
    const char *name = path;
    for (int number = 2; name && strcmp(name, "-") != 0 && has_contents(name); number++) {
        const char *base = text_basename(path), *dot = strrchr(base, '.');
        const char *ending = dot && dot != base ? dot : "";
        name = arena_printf(&names, "%.*s.%d%s", (int)(strlen(path) - strlen(ending)), path, number,
                            ending);
    }
    struct error *error = output_open(output, name);
    arena_clear(&names);
    return error;
}

void output_hide(const struct output *output)
{
    struct stat file;
    if (output->stream != stdout && fstat(fileno(output->stream), &file) == 0 &&
        S_ISREG(file.st_mode))
        fchmod(fileno(output->stream), S_IRUSR | S_IWUSR);
}

struct error *output_close(struct output *output, bool keep)
{
    bool written = fflush(output->stream) == 0 && !ferror(output->stream);
    if (written && keep && output->replaces && !output->temporary)
        written = ftruncate(fileno(output->stream), ftello(output->stream)) == 0;
    if (output->stream != stdout) {
        int cause = errno;
        bool closed = fclose(output->stream) == 0;
        errno = written ? errno : cause;
        written &= closed;
    }
    if (written && keep && output->temporary)
        written = rename(output->temporary, output->path) == 0;
    struct error *error = written ? NULL : error_from_errno("cannot write %s", output->name);
    if (output->temporary && (error || !keep))
        unlink(output->temporary);
    arena_clear(&output->arena);
    return error;
}

bool output_wants_color(const struct output *output, enum color_mode mode)
{
    if (mode != COLOR_AUTO)
        return mode == COLOR_ALWAYS;
    const char *no_color = getenv("NO_COLOR");
    return isatty(fileno(output->stream)) && !(no_color && *no_color) &&
           !text_equal(getenv("TERM"), "dumb");
}
