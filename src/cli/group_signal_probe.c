/* Tells a signal that was sent to lwpstack alone from one that was sent to the whole job.
 *
 * A launched command must get each signal exactly once, so lwpstack forwards the first kind and not
 * the second. The kernel does not say which kind a signal is. So a small process, the probe, sits
 * in the same process group and reports the signals that it receives. */
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

/* How long to wait for the probe's report. A service manager or a scheduler signals the processes
 * one by one, so the probe may get the signal after lwpstack. */
#define PROBE_TIMEOUT_MS 100
/* Signals this close together count as one: timeout(1) signals its child and then the group. */
#define SAME_SIGNAL_WINDOW SECOND

struct signal_receipt {
    int signal;
    int64_t time;
};

static void run_probe(int pipe_fd, const sigset_t *signals, pid_t parent)
{
    /* The probe takes another name, so that `pkill lwpstack` counts as meant for lwpstack alone. */
    prctl(PR_SET_NAME, "signal-witness");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent) {
        struct signal_receipt receipt = {.signal = sigwaitinfo(signals, NULL)};
        receipt.time = clock_now();
        if (receipt.signal > 0 && write(pipe_fd, &receipt, sizeof(receipt)) < 0)
            break;
    }
    _exit(0);
}

void signal_probe_start(struct signal_probe *probe, const sigset_t *signals)
{
    int ends[2];
    pid_t parent = getpid();
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    probe->pid = fork();
    if (probe->pid == 0) {
        /* The probe must not hold a pipe of the job open, or its reader would not see end of file.
         */
        for (int fd = 0; fd < ends[1]; fd++)
            close(fd);
        run_probe(ends[1], signals, parent);
    }
    fd_close(&ends[1]);
    probe->pipe_fd = ends[0];
}

bool signal_probe_received(struct signal_probe *probe, int signal)
{
    struct pollfd readable = {.fd = probe->pipe_fd, .events = POLLIN};
    struct signal_receipt receipt;
    while (!probe->received_at[signal] ||
           clock_now() - probe->received_at[signal] > SAME_SIGNAL_WINDOW) {
        if (probe->pid <= 0 || poll(&readable, 1, PROBE_TIMEOUT_MS) != 1 ||
            read(readable.fd, &receipt, sizeof(receipt)) != sizeof(receipt))
            return false;
        probe->received_at[receipt.signal] = receipt.time;
    }
    return true;
}

void signal_probe_stop(struct signal_probe *probe)
{
    if (probe->pid <= 0)
        return;
    kill(probe->pid, SIGKILL);
    waitpid(probe->pid, NULL, 0);
    fd_close(&probe->pipe_fd);
    probe->pid = 0;
}
