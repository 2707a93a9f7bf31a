/* Hardware breakpoints through perf_event_open, which only count their hits. A breakpoint that was
 * set through ptrace would outlive a killed tracer, and would then kill the target. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lwpstack/trace_perf.h"

int hw_breakpoint_open(pid_t tid, remote_addr address)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(event),
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
        .bp_len = sizeof(long),
        .sample_period = 1,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
    int fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    /* Enable the breakpoint for one hit only, because each hit costs the thread a trap. */
    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) != 0)
        fd_close(&fd);
    return fd;
}

bool hw_breakpoint_was_hit(int breakpoint_fd)
{
    uint64_t hits;
    return read(breakpoint_fd, &hits, sizeof(hits)) != sizeof(hits) || hits;
}
