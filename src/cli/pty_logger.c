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
#define LOOK_EVERY_MS 20
#define PRINTED_TO_KEEP (16 << 20)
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
    keeper->modes = modes;
    /* Our own terminal does that, when it gets the bytes. */
    modes.c_oflag &= ~(tcflag_t)OPOST;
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
    if (keeper->printed - keeper->freed > PRINTED_TO_KEEP) {
        fallocate(keeper->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, keeper->printed);
        keeper->freed = keeper->printed;
    }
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
    print_message_nonblocking(text);
}

/* The command's terminal edits and echoes as the command wishes, so ours must not. The shell sets
 * its own modes during a suspension, so this is looked at again and again. */
static void hand_keys_over(const struct keeper *keeper)
{
    struct termios modes;
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(keeper->master, TIOCSWINSZ, &size);
    if (tcgetattr(STDIN_FILENO, &modes) != 0 || !(modes.c_lflag & (ICANON | ECHO)))
        return;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

/* In the background, to read or to change the terminal would stop the whole job. */
static bool has_keyboard(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* Waits a moment for keys, and passes them on. */
static void pass_input(const struct keeper *keeper, int patience_ms)
{
    char keys[256];
    struct pollfd room = {keeper->master, POLLOUT, 0};
    bool wanted = has_keyboard() && poll(&room, 1, 0) > 0 && room.revents == POLLOUT;
    if (wanted)
        hand_keys_over(keeper);
    if (poll(&(struct pollfd){wanted ? STDIN_FILENO : -1, POLLIN, 0}, 1, patience_ms) <= 0)
        return;
    ssize_t count = has_keyboard() ? read(STDIN_FILENO, keys, sizeof(keys)) : 0;
    if (count > 0)
        write_all(keeper->master, keys, (size_t)count);
}

static void follow(struct keeper *keeper, struct child *child)
{
    SCOPED_ARENA(arena);
    bool told = false, told_of_signal = false;
    int64_t calm_at = clock_now();
    for (off_t backlog = size_kept(keeper); child->pid && !child->exited; child_await(child, 0)) {
        bool printing = print_more(keeper, told ? size_kept(keeper) : backlog);
        pass_input(keeper, printing ? 0 : LOOK_EVERY_MS);
        if (!printing && !told && !child->asked_to_end)
            say(keeper, "the command runs on; Ctrl-C interrupts it");
        told |= !printing;
        calm_at = child->asked_to_end ? calm_at : clock_now();
        if (told && !told_of_signal && clock_now() - calm_at > DRAIN_PATIENCE) {
            say(keeper,
                arena_printf(&arena, "the command has not ended; `kill -9 %d` or Ctrl-\\ ends it",
                             child->pid));
            told_of_signal = true;
        }
    }
    if (has_keyboard())
        tcsetattr(STDIN_FILENO, TCSANOW, &keeper->modes);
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
                                 complete ? "the rest of the command's output is in %s"
                                          : "the command's children go on writing to %s",
                                 keeper->path));
    fd_close(&keeper->master);
    fd_close(&keeper->file);
}
