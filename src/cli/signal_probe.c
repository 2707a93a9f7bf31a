/* Telling a signal for lwpstack alone from one for the whole job.
 *
 * The kernel does not say which it was. A launched command must get each signal once: it is passed
 * on in the first case, and not in the second. So a small process sits in the same group and
 * reports what it gets. */
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

/* A service manager or a scheduler signals the processes one by one. */
#define PATIENCE_MS 100
/* Signals this close together are one: `timeout` sends to its child and then to the group. */
#define SAME_OCCASION SECOND

struct sighting {
    int signal;
    int64_t time;
};

static void keep_watch(int reports, const sigset_t *signals, pid_t parent)
{
    /* Under another name, so that `pkill lwpstack` counts as meant for lwpstack alone. */
    prctl(PR_SET_NAME, "signal-witness");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent) {
        struct sighting sighting = {sigwaitinfo(signals, NULL), 0};
        sighting.time = clock_now();
        if (sighting.signal > 0 && write(reports, &sighting, sizeof(sighting)) < 0)
            break;
    }
    _exit(0);
}

void witness_start(struct witness *witness, const sigset_t *signals)
{
    int ends[2];
    pid_t parent = getpid();
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    witness->pid = fork();
    if (witness->pid == 0) {
        /* It must not keep a pipe of the job's open. */
        for (int fd = 0; fd < ends[1]; fd++)
            close(fd);
        keep_watch(ends[1], signals, parent);
    }
    fd_close(&ends[1]);
    witness->reports = ends[0];
}

bool witness_saw(struct witness *witness, int signal)
{
    struct pollfd reports = {.fd = witness->reports, .events = POLLIN};
    struct sighting sighting;
    while (!witness->seen_at[signal] || clock_now() - witness->seen_at[signal] > SAME_OCCASION) {
        if (witness->pid <= 0 || poll(&reports, 1, PATIENCE_MS) != 1 ||
            read(reports.fd, &sighting, sizeof(sighting)) != sizeof(sighting))
            return false;
        witness->seen_at[sighting.signal] = sighting.time;
    }
    return true;
}

void witness_stop(struct witness *witness)
{
    if (witness->pid <= 0)
        return;
    kill(witness->pid, SIGKILL);
    waitpid(witness->pid, NULL, 0);
    fd_close(&witness->reports);
    witness->pid = 0;
}
