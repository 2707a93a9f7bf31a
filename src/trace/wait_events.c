/* See wait_events.h. Before Linux 4.7, waitid refuses __WALL, without which it sees no thread but a
 * main one. gVisor's waitid reports a stop as a death by no real signal. wait4 serves there, but it
 * always collects what it reports. */
#include "wait_events.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#define MAX_COLLECTED 256

/* The stops that wait_events_reap could not help collecting, oldest first. */
static siginfo_t collected[MAX_COLLECTED];
static size_t collected_count;
static bool lacks_waitid;

static bool collect(pid_t tid, siginfo_t *info)
{
    int status = 0;
    pid_t found = waitpid(tid ?: -1, &status, WNOHANG | __WALL);
    *info = (siginfo_t){.si_code = WIFSTOPPED(status) ? CLD_TRAPPED : CLD_EXITED};
    info->si_pid = found > 0 ? found : 0;
    info->si_status = status >> 8;
    return found >= 0;
}

static bool take_collected(pid_t tid, siginfo_t *info)
{
    for (size_t i = 0; i < collected_count; i++) {
        if (tid && collected[i].si_pid != tid)
            continue;
        *info = collected[i];
        memmove(&collected[i], &collected[i + 1], (--collected_count - i) * sizeof(*info));
        return true;
    }
    return false;
}

static bool ask_kernel(pid_t tid, siginfo_t *info)
{
    info->si_pid = 0;
    if (!lacks_waitid) {
        int flags = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL;
        int result = waitid(tid ? P_PID : P_ALL, (id_t)tid, info, flags);
        if (result == 0 && !(info->si_code == CLD_KILLED && info->si_status >= NSIG))
            return true;
        lacks_waitid = result == 0 || errno != ECHILD;
    }
    return lacks_waitid && collect(tid, info);
}

bool wait_events_peek(pid_t tid, siginfo_t *info)
{
    return take_collected(tid, info) || ask_kernel(tid, info);
}

void wait_events_collect_stop(pid_t tid)
{
    if (!lacks_waitid)
        waitid(P_PID, (id_t)tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
}

void wait_events_reap(void)
{
    for (siginfo_t info; collected_count < MAX_COLLECTED && ask_kernel(0, &info) && info.si_pid;) {
        if (lacks_waitid && info.si_code == CLD_TRAPPED)
            collected[collected_count++] = info;
        else if (!lacks_waitid &&
                 (info.si_code == CLD_TRAPPED || waitpid(info.si_pid, NULL, WNOHANG | __WALL) <= 0))
            return;
    }
}

void wait_events_forget(void)
{
    collected_count = 0;
}
