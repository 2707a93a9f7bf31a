/* The output of a command that `top` launched.
 *
 * The command gets a terminal of its own, so it buffers by line as it would on ours. A small
 * process copies what arrives there to a file. It never waits for our terminal, and it outlives
 * lwpstack, so the command is neither held nor cut off. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pty.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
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

/* Prints some of what lies before `end`. False if that is all done, or cannot be. */
static bool print_more(struct keeper *keeper, off_t end)
{
    char bytes[PIPE_BUF];
    struct pollfd out = {STDOUT_FILENO, POLLOUT, 0};
    if (keeper->broken || keeper->printed >= end)
        return false;
    if (poll(&out, 1, LOOK_EVERY_MS) <= 0)
        return true;
    ssize_t count = pread(keeper->file, bytes, sizeof(bytes), keeper->printed);
    size_t written = count > 0 ? write_all(STDOUT_FILENO, bytes, (size_t)count) : 0;
    keeper->printed += (off_t)written;
    keeper->broken = !written;
    keeper->in_line = written && bytes[written - 1] != '\n';
    return true;
}

static off_t size_kept(const struct keeper *keeper)
{
    struct stat file;
    return fstat(keeper->file, &file) == 0 ? file.st_size : 0;
}

static void say(struct keeper *keeper, const char *text)
{
    struct pollfd out = {STDOUT_FILENO, POLLOUT, 0};
    if (keeper->in_line && poll(&out, 1, 0) > 0)
        keeper->in_line = !write_all(STDOUT_FILENO, "\n", 1);
    report_without_waiting(text);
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

static void follow(struct keeper *keeper, struct child *child)
{
    bool input_open = true, told = false;
    for (off_t backlog = size_kept(keeper); child->pid && !child->exited; child_await(child, 0)) {
        if (!told && keeper->printed >= backlog && !child->asked_to_end) {
            say(keeper, "the command runs on; Ctrl-C interrupts it");
            told = true;
        }
        if (!print_more(keeper, told || child->asked_to_end ? size_kept(keeper) : backlog))
            pass_input(keeper, &input_open);
    }
}

/* False if others still have the command's terminal. */
static bool await_last_output(const struct keeper *keeper)
{
    for (int64_t deadline = clock_now() + DRAIN_PATIENCE; !waitpid(keeper->pid, NULL, WNOHANG);) {
        if (clock_now() > deadline)
            return false;
        clock_sleep(MILLISECOND);
    }
    return true;
}

void keeper_finish(struct keeper *keeper, struct child *child)
{
    SCOPED_ARENA(arena);
    follow(keeper, child);
    bool complete = await_last_output(keeper);
    off_t end = size_kept(keeper);
    /* Whoever has asked us to end does not wait for a terminal that has stopped reading. */
    for (int64_t moved = clock_now(); !keeper->broken && keeper->printed < end;) {
        off_t before = keeper->printed;
        print_more(keeper, end);
        moved = keeper->printed > before ? clock_now() : moved;
        keeper->broken |= child_await(child, 0) == CHILD_ASKED_TO_END ||
                          (child->asked_to_end && clock_now() - moved > DRAIN_PATIENCE);
    }
    if (*keeper->lost)
        say(keeper, arena_printf(&arena, "%zu bytes of the command's output did not fit into %s",
                                 *keeper->lost, keeper->path));
    if (complete && keeper->printed >= end)
        unlink(keeper->path);
    else
        say(keeper, arena_printf(&arena,
                                 complete ? "all of the command's output is in %s"
                                          : "the command's children go on writing to %s",
                                 keeper->path));
    fd_close(&keeper->master);
    fd_close(&keeper->file);
}
