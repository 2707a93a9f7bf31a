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

static void set_level(struct priority *priority, enum priority_level level)
{
    if (level == priority->level)
        return;
    bool is_chosen = priority->level == PRIORITY_USUAL &&
                     (sched_getscheduler(0) != SCHED_OTHER || getpriority(PRIO_PROCESS, 0));
    if (is_chosen)
        return;
    set_scheduling(level == PRIORITY_RAISED ? RAISED_NICE : 0,
                   level == PRIORITY_USUAL ? 0 : SHORT_SLICE);
    priority->level = level;
}

void priority_restore(struct priority *priority)
{
    set_level(priority, PRIORITY_USUAL);
}

void priority_update(struct priority *priority, bool has_bursts)
{
    if (clock_now() >= priority->check_due) {
        priority->check_due = clock_now() + CHECK_INTERVAL;
        priority->is_machine_full = proc_count_idle_processors() < -1;
    }
    if (priority->is_machine_full)
        set_level(priority, PRIORITY_RAISED);
    else
        set_level(priority, has_bursts ? PRIORITY_SHORT_TURNS : PRIORITY_USUAL);
}
