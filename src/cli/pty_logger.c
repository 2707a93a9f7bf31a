/* Collects the output of a command that `top` launched, and prints it once `top` has quit.
 *
 * The command gets a pty of its own, so that it buffers by line as it would on the real terminal. A
 * small process, the logger, copies what arrives there to a file. The logger never waits for the
 * real terminal and it outlives lwpstack, so the command's writes neither block nor fail. */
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
/* Once this much more of the log has been printed, the disk space of that part is freed. */
#define PRINTED_MAX_BYTES (16 << 20)
/* How long to wait for the last output after the command exits. Also how long to wait for the
 * command, once lwpstack has been asked to quit, before saying how to kill it. */
#define DRAIN_TIMEOUT SECOND
/* After a request to quit, how long to wait for the last output, and for a blocked terminal. */
#define QUIT_DRAIN_TIMEOUT (300 * MILLISECOND)

/* Returns how many bytes were written, which is less than `size` after an error. */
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

/* The logger process. It exits when every process has closed the pty's slave end. */
static void run_logger(const struct pty_logger *logger)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "output-keeper");
    /* Close inherited descriptors. Holding a pipe of the job, or the slave end, would keep its
     * reader from seeing end of file. */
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
        return error_set_remedy(error_from_errno("cannot keep the command's output in %s", path),
                                "Set TMPDIR to a folder that you can write to.");
    logger->path = path;
    struct termios modes;
    struct winsize size;
    tcgetattr(STDOUT_FILENO, &modes);
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    logger->modes = modes;
    /* The real terminal will do the output processing when it gets the bytes. */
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

/* Prints the next chunk of the log, if the terminal is ready for it. Returns false once the log is
 * printed up to `end`, or printing has failed. */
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

/* Prints a message of lwpstack's on a line of its own, between the command's output. */
static void print_notice(struct pty_logger *logger, const char *text)
{
    struct pollfd out = {STDOUT_FILENO, POLLOUT, 0};
    if (logger->mid_line && poll(&out, 1, 0) > 0)
        logger->mid_line = !write_all(STDOUT_FILENO, "\n", 1);
    print_message_nonblocking(text);
}

/* Copies the window size to the pty, and turns off line editing and echo on the real terminal,
 * since the pty does those as the command wishes. This is called repeatedly, because the shell sets
 * its own modes while the job is suspended. */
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

/* In the background, reading the terminal or changing its modes would stop the whole job, with
 * SIGTTIN or SIGTTOU. */
static bool in_foreground(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* Waits at most `timeout_ms` for keyboard input, and writes it to the pty. */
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

/* Prints the backlog, says that the command is still running, and then relays input and output. */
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

/* Waits for the logger to exit. Returns false if it does not, because other processes still have
 * the pty open. */
static bool wait_for_logger(const struct pty_logger *logger, struct child *child)
{
    int64_t start = clock_now();
    while (waitpid(logger->pid, NULL, WNOHANG) == 0) {
        if (clock_now() - start > (child->quit_requested ? QUIT_DRAIN_TIMEOUT : DRAIN_TIMEOUT))
            return false;
        child_wait_event(child, MILLISECOND);
    }
    return true;
}

void pty_logger_finish(struct pty_logger *logger, struct child *child)
{
    SCOPED_ARENA(arena);
    relay_until_exit(logger, child);
    bool complete = wait_for_logger(logger, child);
    off_t end = log_size(logger);
    /* Print the rest of the log. Give up on a new request to quit, or if there was an earlier one
     * and the terminal has stopped reading. */
    int64_t last_write_at = clock_now();
    while (!logger->stdout_failed && logger->printed < end) {
        off_t before = logger->printed;
        print_chunk(logger, end);
        if (logger->printed > before)
            last_write_at = clock_now();
        if (child_wait_event(child, 0) == CHILD_QUIT_REQUESTED ||
            (child->quit_requested && clock_now() - last_write_at > QUIT_DRAIN_TIMEOUT))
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
