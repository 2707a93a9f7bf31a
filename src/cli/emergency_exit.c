/* Ends lwpstack when the usual way out is blocked, or when a tracer has left the heap in disorder.
 *
 * Any thread may get here, while the others are anywhere. So nothing here allocates, uses a stream
 * or takes a lock. A tracer that holds threads is left to release them, which its timer ensures. */
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/tui.h"

#define STDERR_TIMEOUT_MS 30
#define CLEANUP_TIME_MS 100

struct emergency_plan emergency_plan;

static void sleep_for_ever(int signal)
{
    (void)signal;
    for (;;)
        pause();
}

/* Keeps the main thread from drawing, writing or taking signals from now on. Its TID is the PID. */
static void stop_main_thread(void)
{
    struct sigaction action = {.sa_handler = sleep_for_ever};
    sigfillset(&action.sa_mask);
    if (syscall(SYS_gettid) != getpid() && sigaction(SIGURG, &action, NULL) == 0)
        syscall(SYS_tgkill, getpid(), getpid(), SIGURG);
}

static void write_unless_blocked(const char *text)
{
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, STDERR_TIMEOUT_MS) > 0)
        (void)!write(STDERR_FILENO, text, strlen(text));
}

/* Prints "lwpstack: TEXTPATH", with a question mark for each control character. */
static void print_line(const char *text, const char *path)
{
    char line[PIPE_BUF];
    snprintf(line, sizeof(line) - 1, "lwpstack: %s%s", text, path);
    char *end = line;
    for (; *end; end++) {
        if ((unsigned char)*end < ' ')
            *end = '?';
    }
    end[0] = '\n';
    end[1] = '\0';
    write_unless_blocked(line);
}

static void report(const char *reason)
{
    const struct record_status *status_line = emergency_plan.status_line;
    if (status_line && status_line->drawn)
        write_unless_blocked("\r\033[K");
    print_line(reason, "");
    if (emergency_plan.recording)
        print_line("the samples are kept in ", emergency_plan.recording);
    if (emergency_plan.log)
        print_line("the command's output is in ", emergency_plan.log);
}

/* Standard error and the temporary output can be on a file server that does not answer. So a child
 * process deals with them, and gets only a moment. The C library's fork would take the heap's
 * locks.
 */
static void report_and_clean_up(const char *reason)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
    if (pid <= 0 && reason)
        report(reason);
    if (pid == 0) {
        if (emergency_plan.temporary_output)
            unlink(emergency_plan.temporary_output);
        _exit(0);
    }
    for (int ms = 0; pid > 0 && ms < CLEANUP_TIME_MS && !waitpid(pid, NULL, WNOHANG | __WALL); ms++)
        poll(NULL, 0, 1);
}

void emergency_exit(const char *reason)
{
    static atomic_bool begun;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (atomic_exchange(&begun, true))
        sleep_for_ever(0);
    stop_main_thread();
    watchdog_set_cancelled(true);
    fd_closer_start();
    tui_restore_terminal();
    struct child *child = emergency_plan.child;
    bool dies_of_signal = !child && quit_signal_is_pending();
    report_and_clean_up(dies_of_signal ? NULL : reason);
    if (dies_of_signal) {
        sigset_t quitting = quit_signals(false);
        sigprocmask(SIG_UNBLOCK, &quitting, NULL);
    }
    if (!child || !child->pid)
        _exit(EXIT_ERROR);
    /* This also disconnects the watcher, which would otherwise go on holding a crashed command. */
    fd_close_pipes_and_sockets(child->signal_probe.pipe_fd);
    _exit(child_finish(child));
}
