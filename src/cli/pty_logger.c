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

#define COPY_BUFFER_BYTES 65536
#define POLL_INTERVAL_MS 20
#define PRINTED_MAX_BYTES (16 << 20)
/* For the last output to arrive after the command's exit. */
#define DRAIN_TIMEOUT SECOND

/* How much was written. */
static size_t write_all(int fd, const char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = write(fd, bytes + done, size - done);
        if (count <= 0)
            break;
        done += (size_t)count;
    }
    return done;
}

static void run_logger(const struct pty_logger *logger)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "output-keeper");
    /* It must not keep a pipe of the job's open, or its own terminal. */
    for (int fd = 0; fd <= logger->slave || fd < logger->master; fd++) {
        if (fd != logger->master && fd != logger->file)
            close(fd);
    }
    char bytes[COPY_BUFFER_BYTES];
    for (ssize_t count; (count = read(logger->master, bytes, sizeof(bytes))) > 0;)
        *logger->lost += (size_t)count - write_all(logger->file, bytes, (size_t)count);
    _exit(0);
}

struct error *pty_logger_start(struct pty_logger *logger, struct arena *arena)
{
    *logger = (struct pty_logger){.file = -1, .master = -1, .slave = -1};
    char *path = arena_printf(arena, "%s/lwpstack-output.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    logger->file = mkostemp(path, O_CLOEXEC);
    if (logger->file < 0)
        return error_advise(error_from_errno("cannot keep the command's output in %s", path),
                            "Set TMPDIR to a folder that you can write to.");
    logger->path = path;
    struct termios modes;
    struct winsize size;
    tcgetattr(STDOUT_FILENO, &modes);
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    logger->modes = modes;
    /* Our own terminal does that, when it gets the bytes. */
    modes.c_oflag &= ~(tcflag_t)OPOST;
    logger->lost = mmap(NULL, sizeof(*logger->lost), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (logger->lost == MAP_FAILED ||
        openpty(&logger->master, &logger->slave, NULL, &modes, &size) != 0 ||
        (logger->pid = fork()) < 0) {
        struct error *error = error_from_errno("cannot make a terminal for the command");
        unlink(path);
        return error;
    }
    if (!logger->pid)
        run_logger(logger);
    fcntl(logger->master, F_SETFD, FD_CLOEXEC);
    fcntl(logger->slave, F_SETFD, FD_CLOEXEC);
    return NULL;
}

/* Prints some of what lies before `end`. False if that is all done, or cannot be. */
static bool print_chunk(struct pty_logger *logger, off_t end)
{
    char bytes[PIPE_BUF];
    struct pollfd out = {STDOUT_FILENO, POLLOUT, 0};
    if (logger->stdout_failed || logger->printed >= end)
        return false;
    if (poll(&out, 1, POLL_INTERVAL_MS) <= 0)
        return true;
    ssize_t count = pread(logger->file, bytes, sizeof(bytes), logger->printed);
    size_t written = count > 0 ? write_all(STDOUT_FILENO, bytes, (size_t)count) : 0;
    logger->printed += (off_t)written;
    logger->stdout_failed = !written;
    if (logger->printed - logger->punched > PRINTED_MAX_BYTES) {
        fallocate(logger->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, logger->printed);
        logger->punched = logger->printed;
    }
    logger->mid_line = written && bytes[written - 1] != '\n';
    return true;
}

static off_t log_size(const struct pty_logger *logger)
{
    struct stat file;
    return fstat(logger->file, &file) == 0 ? file.st_size : 0;
}

static void print_notice(struct pty_logger *logger, const char *text)
{
    struct pollfd out = {STDOUT_FILENO, POLLOUT, 0};
    if (logger->mid_line && poll(&out, 1, 0) > 0)
        logger->mid_line = !write_all(STDOUT_FILENO, "\n", 1);
    print_message_nonblocking(text);
}

/* The command's terminal edits and echoes as the command wishes, so ours must not. The shell sets
 * its own modes during a suspension, so this is looked at again and again. */
static void sync_terminal(const struct pty_logger *logger)
{
    struct termios modes;
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(logger->master, TIOCSWINSZ, &size);
    if (tcgetattr(STDIN_FILENO, &modes) != 0 || !(modes.c_lflag & (ICANON | ECHO)))
        return;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

/* In the background, to read or to change the terminal would stop the whole job. */
static bool in_foreground(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* Waits a moment for keys, and passes them on. */
static void forward_input(const struct pty_logger *logger, int timeout_ms)
{
    char keys[256];
    struct pollfd master = {logger->master, POLLOUT, 0};
    bool can_forward = in_foreground() && poll(&master, 1, 0) > 0 && master.revents == POLLOUT;
    if (can_forward)
        sync_terminal(logger);
    if (poll(&(struct pollfd){can_forward ? STDIN_FILENO : -1, POLLIN, 0}, 1, timeout_ms) <= 0)
        return;
    ssize_t count = in_foreground() ? read(STDIN_FILENO, keys, sizeof(keys)) : 0;
    if (count > 0)
        write_all(logger->master, keys, (size_t)count);
}

static void relay_until_exit(struct pty_logger *logger, struct child *child)
{
    SCOPED_ARENA(arena);
    bool backlog_done = false, kill_hint_shown = false;
    int64_t quit_requested_at = clock_now();
    off_t backlog = log_size(logger);
    while (child->pid && !child->exited) {
        bool printing = print_chunk(logger, backlog_done ? log_size(logger) : backlog);
        forward_input(logger, printing ? 0 : POLL_INTERVAL_MS);
        if (!printing && !backlog_done && !child->quit_requested)
            print_notice(logger, "the command runs on; Ctrl-C interrupts it");
        backlog_done |= !printing;
        if (!child->quit_requested)
            quit_requested_at = clock_now();
        if (backlog_done && !kill_hint_shown && clock_now() - quit_requested_at > DRAIN_TIMEOUT) {
            print_notice(logger,
                         arena_printf(&arena,
                                      "the command has not ended; `kill -9 %d` or Ctrl-\\ ends it",
                                      child->pid));
            kill_hint_shown = true;
        }
        child_wait_event(child, 0);
    }
    if (in_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &logger->modes);
}

/* False if others still have the command's terminal. */
static bool wait_for_logger(const struct pty_logger *logger)
{
    int64_t deadline = clock_now() + DRAIN_TIMEOUT;
    while (waitpid(logger->pid, NULL, WNOHANG) == 0) {
        if (clock_now() > deadline)
            return false;
        clock_sleep(MILLISECOND);
    }
    return true;
}

void pty_logger_finish(struct pty_logger *logger, struct child *child)
{
    SCOPED_ARENA(arena);
    relay_until_exit(logger, child);
    bool complete = wait_for_logger(logger);
    off_t end = log_size(logger);
    /* Whoever has asked us to end does not wait for a terminal that has stopped reading. */
    int64_t last_write_at = clock_now();
    while (!logger->stdout_failed && logger->printed < end) {
        off_t before = logger->printed;
        print_chunk(logger, end);
        if (logger->printed > before)
            last_write_at = clock_now();
        if (child_wait_event(child, 0) == CHILD_QUIT_REQUESTED ||
            (child->quit_requested && clock_now() - last_write_at > DRAIN_TIMEOUT))
            logger->stdout_failed = true;
    }
    if (*logger->lost)
        print_notice(logger,
                     arena_printf(&arena, "%zu bytes of the command's output did not fit into %s",
                                  *logger->lost, logger->path));
    if (complete && logger->printed >= end)
        unlink(logger->path);
    else
        print_notice(logger, arena_printf(&arena,
                                          complete ? "the rest of the command's output is in %s"
                                                   : "the command's children go on writing to %s",
                                          logger->path));
    fd_close(&logger->master);
    fd_close(&logger->file);
}
