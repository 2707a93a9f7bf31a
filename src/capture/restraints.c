/* Decides from a process's cgroups whether they hold it back at present. */
#include "lwpstack/capture.h"

/* Below this percentage of time lost to waiting for memory, a job still runs much as usual. */
#define NOTABLE_MEMORY_PRESSURE 20

struct restraints restraints_read(pid_t pid, struct throttle_history *history, struct arena *arena)
{
    struct cgroup_state state = proc_read_cgroups(pid, arena);
    bool throttled = history->period && state.throttled_periods > history->throttled_periods;
    *history = (struct throttle_history){state.period, state.throttled_periods};
    return (struct restraints){
        .frozen = state.frozen,
        .quota_percent = throttled ? state.quota_percent : 0,
        .memory_pressure =
            state.memory_pressure >= NOTABLE_MEMORY_PRESSURE ? state.memory_pressure : 0,
    };
}
