/* See priority.h. */
#include "priority.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lwpstack/procfs.h"

#define CHECK_INTERVAL (500 * MILLISECOND)
/* The scheduler counts a thread at this level as nine ordinary ones. */
#define RAISED_NICE (-10)
/* From Linux 6.12, anyone may ask for short turns, which then come sooner. */
#define SHORT_SLICE (100 * MICROSECOND)

/* The first version of the kernel's struct sched_attr, which the C library long lacked. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

static void set_scheduling(int nice, int64_t slice)
{
    struct scheduling wanted = {
        .size = sizeof(wanted), .policy = SCHED_OTHER, .runtime = (uint64_t)slice};
    if (!seccomp_call_is_fatal(SYS_sched_setattr))
        syscall(SYS_sched_setattr, 0, &wanted, 0);
    /* On Linux this is the calling thread's alone. It fails without CAP_SYS_NICE. */
    if (!seccomp_call_is_fatal(SYS_setpriority))
        setpriority(PRIO_PROCESS, 0, nice);
}

void priority_restore(struct priority *priority)
{
    if (priority->is_raised)
        set_scheduling(0, 0);
    priority->is_raised = false;
}

void priority_update(struct priority *priority)
{
    if (clock_now() < priority->check_due)
        return;
    priority->check_due = clock_now() + CHECK_INTERVAL;
    if (proc_count_idle_processors() >= -1) {
        priority_restore(priority);
    } else if (!priority->is_raised && sched_getscheduler(0) == SCHED_OTHER &&
               !getpriority(PRIO_PROCESS, 0)) {
        set_scheduling(RAISED_NICE, SHORT_SLICE);
        priority->is_raised = true;
    }
}
