/* Finds out whether lwpstack may use perf events, opens them, and directs their signals. */
#include "perf_event.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"

static int open_event(struct perf_event_attr *event, pid_t tid)
{
    event->size = sizeof(*event);
    event->disabled = true;
    event->exclude_hv = true;
    /* PERF_FLAG_FD_CLOEXEC is not used, as it needs Linux 3.14. */
    int fd = (int)BLOCKING(syscall(SYS_perf_event_open, event, tid, -1, -1, 0));
    if (fd >= 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
}

/* The event that succeeds is never enabled, and stays open. While any event exists, the kernel
 * keeps perf events switched on, so that no later one has to wait for that. */
static enum perf_access probe_access(void)
{
    if (seccomp_call_is_fatal(SYS_perf_event_open))
        return PERF_ACCESS_NONE;
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK};
    if (open_event(&event, 0) >= 0)
        return PERF_ACCESS_KERNEL;
    event.exclude_kernel = true;
    return open_event(&event, 0) >= 0 ? PERF_ACCESS_USER : PERF_ACCESS_NONE;
}

enum perf_access perf_access(void)
{
    static enum perf_access access;
    static bool known;
    if (!known)
        access = probe_access();
    known = true;
    return access;
}

int perf_event_open_disabled(struct perf_event_attr *event, pid_t tid)
{
    return perf_access() == PERF_ACCESS_NONE ? -1 : open_event(event, tid);
}

bool perf_send_signal(int perf_fd, pid_t tid, int signal)
{
    /* The event may fire between these calls. The signal is set first, so that the thread never
     * gets one that was meant for the tracer. */
    return fcntl(perf_fd, F_SETSIG, signal) == 0 &&
           fcntl(perf_fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0 &&
           fcntl(perf_fd, F_SETFL, O_ASYNC) == 0;
}
