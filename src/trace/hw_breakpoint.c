/* Hardware breakpoints and watchpoints through perf_event_open. One that was set through ptrace
 * would outlive a killed tracer, and would then kill the target. */
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "perf_event.h"

static int open_disabled(pid_t tid, uint32_t type, remote_addr address, uint64_t length)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = type,
        .bp_addr = address,
        .bp_len = length,
        .sample_period = 1,
        .exclude_kernel = true,
    };
    return perf_event_open_disabled(&event, tid);
}

bool hw_breakpoint_enable(int breakpoint_fd)
{
    /* Enable the breakpoint for one hit only, because each hit costs the thread a trap. */
    return ioctl(breakpoint_fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

static int enable_or_close(int fd)
{
    if (fd >= 0 && !hw_breakpoint_enable(fd))
        fd_close(&fd);
    return fd;
}

int hw_breakpoint_open_disabled(pid_t tid, remote_addr address)
{
    return open_disabled(tid, HW_BREAKPOINT_X, address, arch.breakpoint_length);
}

int hw_breakpoint_open(pid_t tid, remote_addr address)
{
    return enable_or_close(hw_breakpoint_open_disabled(tid, address));
}

int hw_watchpoint_open(pid_t tid, remote_addr address)
{
    return enable_or_close(open_disabled(tid, HW_BREAKPOINT_W, address, HW_BREAKPOINT_LEN_4));
}

bool hw_breakpoint_was_hit(int breakpoint_fd)
{
    uint64_t hits;
    return read(breakpoint_fd, &hits, sizeof(hits)) != sizeof(hits) || hits;
}
