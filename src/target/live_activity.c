/* Reads from /proc what a live thread has been doing, and how it would take a signal. */
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "backend.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/target_activity.h"

struct lwp_activity lwp_read_activity(struct target *target, pid_t tid)
{
    char text[512];
    live_read_task_file(target, tid, "io", text, sizeof(text));
    struct lwp_activity activity = {
        .read_bytes = procfs_number(text, "rchar", 0, 10),
        .read_calls = procfs_number(text, "syscr", 0, 10),
        .written_bytes = procfs_number(text, "wchar", 0, 10),
        .write_calls = procfs_number(text, "syscw", 0, 10),
        .disk_bytes = procfs_number(text, "write_bytes", 0, 10),
    };
    struct procfs_stat stat;
    if (live_read_task_stat(target, tid, &stat)) {
        uint64_t user_time = stat.user_time * (uint64_t)(SECOND / sysconf(_SC_CLK_TCK));
        activity.processor = stat.processor;
        activity.user_time = (int64_t)user_time;
        activity.system_time = (int64_t)((uint64_t)stat.cpu_time - user_time);
    }
    struct lwp_signals status;
    if (activity.system_time && lwp_read_signals(target, tid, &status))
        activity.sleeps = status.sleeps;
    return activity;
}

bool lwp_read_signals(struct target *target, pid_t tid, struct lwp_signals *signals)
{
    char status[8192];
    if (!live_read_task_file(target, tid, "status", status, sizeof(status)))
        return false;
    /* The line has the real, the effective and the saved user. The kernel compares the first and
     * the last with the user of the descriptor's owner. */
    uid_t self = geteuid();
    *signals = (struct lwp_signals){
        .blocked = procfs_number(status, "SigBlk", 0, 16),
        .caught = procfs_number(status, "SigCgt", 0, 16),
        .ignored = procfs_number(status, "SigIgn", 0, 16),
        .pending = procfs_number(status, "SigPnd", 0, 16),
        .sleeps = procfs_number(status, "voluntary_ctxt_switches", 0, 10),
        .preemptions = procfs_number(status, "nonvoluntary_ctxt_switches", 0, 10),
        .traced = procfs_number(status, "TracerPid", 0, 10),
        .reachable = !self || self == procfs_number(status, "Uid", 0, 10) ||
                     self == procfs_number(status, "Uid", 2, 10),
    };
    /* A very long list of groups can push the masks out of the text that was read. */
    signals->reachable &= *procfs_field(status, "SigCgt") != '\0';
    return true;
}

bool lwp_has_children(struct target *target, pid_t tid)
{
    char text[16];
    errno = 0;
    return live_read_task_file(target, tid, "children", text, sizeof(text)) || errno;
}

uint64_t target_children_faults(struct target *target)
{
    struct procfs_stat stat;
    /* A thread's file has the total of the process, and is quicker to read than the process's. */
    return live_read_task_stat(target, target->facts.pid, &stat) ? stat.children_faults : 0;
}

int64_t target_cpu_time(const struct target *target)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(target->facts.pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return 0;
    return time.tv_sec * SECOND + time.tv_nsec;
}
