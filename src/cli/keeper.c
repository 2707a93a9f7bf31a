/* The output of a command that `top` launched.
 *
 * The command gets a terminal of its own, so it buffers by line as it would on ours. A small
 * process copies what arrives there to a file. It never waits for our terminal, and it outlives
 * lwpstack, so the command is neither held nor cut off. */
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

#define CHUNK 65536
#define LOOK_EVERY_MS 50
/* For the last output to arrive after the command's exit. */
#define DRAIN_PATIENCE SECOND

/* How much was written. */
static size_t write_all(int fd, const char *bytes, size_t size)
{
    size_t done = 0;
    for (ssize_t count; done < size && (count = write(fd, bytes + done, size - done)) > 0;)
        done += (size_t)count;
    return done;
}

static void keep(const struct keeper *keeper)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "output-keeper");
    /* It must not keep a pipe of the job's open, or its own terminal. */
    for (int fd = 0; fd <= keeper->slave || fd < keeper->master; fd++) {
        if (fd != keeper->master && fd != keeper->file)
            close(fd);
    }
    char bytes[CHUNK];
    for (ssize_t count; (count = read(keeper->master, bytes, sizeof(bytes))) > 0;)
        *keeper->lost += (size_t)count - write_all(keeper->file, bytes, (size_t)count);
    _exit(0);
}

struct error *keeper_start(struct keeper *keeper, struct arena *arena)
{
    *keeper = (struct keeper){.file = -1, .master = -1, .slave = -1};
    char *path = arena_printf(arena, "%s/lwpstack-output.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    keeper->file = mkostemp(path, O_CLOEXEC);
    if (keeper->file < 0)
        return error_advise(error_from_errno("cannot keep the command's output in %s", path),
                            "Set TMPDIR to a folder that you can write to.");
    keeper->path = path;
    struct termios modes;
    struct winsize size;
    tcgetattr(STDOUT_FILENO, &modes);
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    /* Our own terminal does these, when it gets the bytes. */
    modes.c_oflag &= ~(tcflag_t)OPOST;
    modes.c_lflag &= ~(tcflag_t)ECHO;
    keeper->lost = mmap(NULL, sizeof(*keeper->lost), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (keeper->lost == MAP_FAILED ||
        openpty(&keeper->master, &keeper->slave, NULL, &modes, &size) != 0 ||
        (keeper->pid = fork()) < 0) {
        struct error *error = error_from_errno("cannot make a terminal for the command");
        unlink(path);
        return error;
    }
    if (!keeper->pid)
        keep(keeper);
    fcntl(keeper->master, F_SETFD, FD_CLOEXEC);
    fcntl(keeper->slave, F_SETFD, FD_CLOEXEC);
    return NULL;
}

/* False if there was nothing to print. */
static bool print_more(struct keeper *keeper)
{
    char bytes[CHUNK];
    struct pollfd out = {STDOUT_FILENO, POLLOUT, 0};
    ssize_t count = pread(keeper->file, bytes, sizeof(bytes), keeper->printed);
    if (count <= 0 || keeper->broken)
        return false;
    if (poll(&out, 1, LOOK_EVERY_MS) <= 0)
        return true;
    size_t written = write_all(STDOUT_FILENO, bytes, (size_t)count);
    keeper->printed += (off_t)written;
    keeper->broken = written < (size_t)count;
    return true;
}

/* Waits a moment for a typed line, and passes it on. */
static void pass_input(struct keeper *keeper, bool *open)
{
    char line[4096];
    /* In the background, a read would stop the whole job. */
    bool ours = *open && tcgetpgrp(STDIN_FILENO) == getpgrp();
    struct pollfd in = {ours ? STDIN_FILENO : -1, POLLIN, 0}, room = {keeper->master, POLLOUT, 0};
    if (poll(&in, 1, LOOK_EVERY_MS) <= 0 || poll(&room, 1, LOOK_EVERY_MS) <= 0)
        return;
    struct termios modes;
    ssize_t count = read(STDIN_FILENO, line, sizeof(line));
    *open = count >= 0 && !(in.revents & POLLHUP);
    if (count == 0 && *open && tcgetattr(keeper->master, &modes) == 0)
        line[count++] = (char)modes.c_cc[VEOF];
    if (count > 0)
        write_all(keeper->master, line, (size_t)count);
}

void keeper_finish(struct keeper *keeper, struct child *child)
{
    SCOPED_ARENA(arena);
    bool input_open = true, drained = false, asked = false;
    int64_t exit_time = 0;
    for (;;) {
        asked |= child_await(child, 0) == CHILD_ASKED_TO_END;
        bool over = !child->pid || child->exited;
        exit_time = over && !exit_time ? clock_now() : exit_time;
        drained = drained || waitpid(keeper->pid, NULL, WNOHANG) != 0;
        bool late = over && clock_now() - exit_time > DRAIN_PATIENCE;
        keeper->broken |= late && asked;
        /* What its children go on writing must not keep us here. */
        if (late && !drained && !keeper->end)
            keeper->end = lseek(keeper->file, 0, SEEK_CUR) ?: -1;
        if (!(keeper->end && keeper->printed >= keeper->end) && print_more(keeper))
            continue;
        if (over && (drained || late))
            break;
        if (over)
            clock_sleep(MILLISECOND);
        else
            pass_input(keeper, &input_open);
    }
    if (*keeper->lost)
        report_message(arena_printf(&arena, "%zu bytes of the command's output did not fit into %s",
                                    *keeper->lost, keeper->path));
    if (drained && !keeper->broken)
        unlink(keeper->path);
    else if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, LOOK_EVERY_MS) > 0)
        report_message(arena_printf(&arena,
                                    drained ? "all of the command's output is in %s"
                                            : "the command's children go on writing to %s",
                                    keeper->path));
    fd_close(&keeper->master);
    fd_close(&keeper->file);
}
