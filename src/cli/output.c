/* Opens and closes output files. It replaces files atomically where it can, and keeps dumps
 * with local variables private. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

/* The height that is assumed of a terminal that does not tell its own. */
#define USUAL_TERMINAL_ROWS 24
#define PRIVATE_MODE (S_IRUSR | S_IWUSR)

/* Opens a temporary file next to `path`, to be renamed over it. Returns NULL if `path` must be
 * written in place: it is a symbolic or hard link, a pipe or a device, it is not writable, or no
 * file can be made beside it. */
static FILE *open_temporary(struct output *output, const char *path)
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
    output->mode = exists ? old.st_mode & 0777 : 0666 & ~mask;
    output->owner = exists ? old.st_uid : (uid_t)-1;
    output->group = exists ? old.st_gid : (gid_t)-1;
    output->path = path;
    emergency_plan.temporary_output = output->temporary = temporary;
    return check_allocation(fdopen(fd, "w"));
}

static bool has_trusted_owner(const struct stat *file)
{
    return file->st_uid == geteuid() || file->st_uid == 0;
}

/* Another user who can write to the directory could plant a symbolic link there, to make root
 * overwrite any file, or a FIFO, to make it block for ever. */
int output_open_existing(const char *path)
{
    struct stat file;
    bool trusted = lstat(path, &file) == 0 && has_trusted_owner(&file);
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_CREAT | (trusted ? 0 : O_NOFOLLOW | O_NONBLOCK),
                  PRIVATE_MODE);
    /* ELOOP means a symbolic link, and ENXIO a FIFO with no reader. Both become EACCES. */
    if (trusted || (fd < 0 && errno != ELOOP && errno != ENXIO))
        return fd;
    if (fd >= 0 && fstat(fd, &file) == 0 && !S_ISFIFO(file.st_mode) && fcntl(fd, F_SETFL, 0) == 0)
        return fd;
    fd_close(&fd);
    errno = EACCES;
    return -1;
}

static FILE *open_in_place(const char *path)
{
    int fd = output_open_existing(path);
    return fd < 0 ? NULL : check_allocation(fdopen(fd, "w"));
}

struct error *output_open(struct output *output, const char *path, const struct format *format)
{
    *output = (struct output){.stream = stdout, .file = stdout, .name = "standard output"};
    if (!path || strcmp(path, "-") == 0)
        return NULL;
    path = arena_strdup(&output->arena, path);
    output->name = path;
    output->replaces = output_has_contents(path);
    bool in_place = format && format->is_py_spys && access(path, F_OK) == 0;
    output->file = in_place ? NULL : open_temporary(output, path);
    output->stream = output->file = output->file ?: open_in_place(path);
    if (output->file && output_name_is_gzip(path) &&
        !(format && (format->binary || format->is_py_spys)))
        output->stream = gzip_stream_open(fileno(output->file));
    if (output->stream)
        return NULL;
    struct error *error = error_from_errno("cannot write %s", path);
    arena_clear(&output->arena);
    return error;
}

static bool has_locals(const thread_list *threads)
{
    FOR_EACH (thread, threads) {
        FOR_EACH (frame, &thread->frames) {
            if (frame->locals)
                return true;
        }
    }
    return false;
}

/* Makes the output readable only by its owner, if it is a regular file. A temporary file is private
 * from the start. Returns false if the file is written in place and cannot be protected. */
static bool make_private(struct output *output)
{
    struct stat file;
    int fd = fileno(output->file);
    output->mode = PRIVATE_MODE;
    output->owner = (uid_t)-1;
    if (output->stream == stdout || fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) ||
        output->temporary)
        return true;
    return has_trusted_owner(&file) && fchmod(fd, PRIVATE_MODE) == 0;
}

void output_write_dump(struct output *output, const struct options *options,
                       const struct format *format, const struct snapshot *snapshot)
{
    struct format_options display = options->display;
    bool has_secrets = options->job_options.capture.locals;
    FOR_EACH (process, &snapshot->processes)
        has_secrets = has_secrets || has_locals(&process->threads) || has_locals(&process->tasks);
    output->refused = has_secrets && !make_private(output);
    if (output->refused)
        return;
    display.color = output_wants_color(output, options->color);
    struct winsize size;
    if (ioctl(fileno(output->stream), TIOCGWINSZ, &size) == 0)
        display.terminal_rows = size.ws_row ?: USUAL_TERMINAL_ROWS;
    format->write_snapshot(output->stream, snapshot, &display);
}

static void apply_owner_and_mode(const struct output *output)
{
    mode_t mask = umask(0);
    umask(mask);
    /* Only root can give a file away. If that fails, the file stays this user's, and this user's
     * umask applies to it. */
    bool owner_set = fchown(fileno(output->file), output->owner, output->group) == 0;
    fchmod(fileno(output->file), output->mode & (owner_set ? 0777 : ~mask));
}

/* Returns whether all has been written. If not, errno is that of the first failure. */
static bool close_stream(FILE *stream, bool written)
{
    int saved_errno = errno;
    bool closed = fclose(stream) == 0;
    if (!written)
        errno = saved_errno;
    return written && closed;
}

struct error *output_close(struct output *output, bool keep)
{
    if (output->refused)
        errno = EACCES;
    bool written = !output->refused && fflush(output->stream) == 0 && !ferror(output->stream);
    int fd = fileno(output->file);
    if (output->stream != output->file) {
        written = close_stream(output->stream, written);
        if (written && keep && lseek(fd, 0, SEEK_CUR) == 0)
            written = gzip_write_empty(fd);
    }
    if (written && keep && output->replaces && !output->temporary)
        written = ftruncate(fd, lseek(fd, 0, SEEK_CUR)) == 0;
    if (written && output->temporary)
        apply_owner_and_mode(output);
    if (output->file != stdout)
        written = close_stream(output->file, written);
    if (written && keep && output->temporary)
        written = rename(output->temporary, output->path) == 0;
    struct error *error = written ? NULL : error_from_errno("cannot write %s", output->name);
    if (output->temporary && (error || !keep))
        unlink(output->temporary);
    emergency_plan.temporary_output = NULL;
    arena_clear(&output->arena);
    return error;
}

bool output_is_same_file(const char *path, const char *input)
{
    struct stat written, read;
    return path && stat(path, &written) == 0 && stat(input, &read) == 0 &&
           written.st_dev == read.st_dev && written.st_ino == read.st_ino;
}

bool output_wants_color(const struct output *output, enum color_mode mode)
{
    if (mode != COLOR_AUTO)
        return mode == COLOR_ALWAYS;
    const char *no_color = getenv("NO_COLOR");
    return isatty(fileno(output->stream)) && !(no_color && *no_color) &&
           !text_equal(getenv("TERM"), "dumb");
}
