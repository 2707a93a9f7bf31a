/* Reads what a process's control groups deny it, for both versions of cgroups. The hierarchies are
 * expected at their usual place. In a container that sees only its own part of them, a cgroup's
 * path does not exist there, and the search for its nearest ancestor ends at the container's own.
 */
#include <stdlib.h>
#include <string.h>

#include "lwpstack/procfs.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
/* The kernel accepts no longer period, and a quota of more processors than this limits nothing. */
#define MAX_PERIOD_US 1000000
#define MAX_PROCESSORS 100000

/* One cgroup: its path, and the folder at which its hierarchy is mounted. */
struct cgroup {
    struct arena *arena;
    const char *mount;
    char *path;
};

static const char *read_file(const struct cgroup *cgroup, const char *name)
{
    const char *path = arena_printf(cgroup->arena, "%s%s/%s", cgroup->mount, cgroup->path, name);
    return procfs_read_path(cgroup->arena, path, NULL) ?: "";
}

/* Returns the number that follows `key`, or 0. */
static uint64_t number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static void note_quota(const struct cgroup *cgroup, int64_t quota, int64_t period,
                       struct cgroup_state *state)
{
    if (quota <= 0 || period <= 0 || period > MAX_PERIOD_US || quota / period > MAX_PROCESSORS)
        return;
    uint64_t throttled = number_after(read_file(cgroup, "cpu.stat"), "nr_throttled ");
    int percent = (int)(quota * 100 / period) ?: 1;
    if (throttled && (!state->quota_percent || percent < state->quota_percent)) {
        state->quota_percent = percent;
        state->period = period * MICROSECOND;
        state->throttled_periods = throttled;
    }
}

/* A quota on any ancestor applies too. This consumes the cgroup's path. */
static void read_quotas(struct cgroup *cgroup, bool is_unified, struct cgroup_state *state)
{
    for (char *slash = cgroup->path; slash;) {
        char *rest;
        int64_t quota =
            strtoll(read_file(cgroup, is_unified ? "cpu.max" : "cpu.cfs_quota_us"), &rest, 10);
        if (quota > 0)
            note_quota(
                cgroup, quota,
                strtoll(is_unified ? rest : read_file(cgroup, "cpu.cfs_period_us"), NULL, 10),
                state);
        slash = strrchr(cgroup->path, '/');
        if (slash)
            *slash = '\0';
    }
}

static bool has_controller(const char *controllers, const char *name, struct arena *arena)
{
    return strstr(arena_printf(arena, ",%s,", controllers), arena_printf(arena, ",%s,", name));
}

static void read_unified(struct cgroup *cgroup, struct cgroup_state *state)
{
    if (number_after(read_file(cgroup, "cgroup.events"), "frozen "))
        state->frozen = arena_strdup(cgroup->arena, cgroup->path);
    state->memory_pressure =
        (int)max_u64(number_after(read_file(cgroup, "memory.pressure"), "some avg10="),
                     (uint64_t)state->memory_pressure);
    read_quotas(cgroup, true, state);
}

struct cgroup_state proc_read_cgroups(pid_t pid, struct arena *arena)
{
    struct cgroup_state state = {0};
    char *text = procfs_read(arena, pid, "cgroup", NULL);
    /* Beside the hierarchies of version 1, that of version 2 has a folder of its own. */
    bool has_version_1 = text && !text_starts_with(text, "0::");
    for (char *line; (line = strsep(&text, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || strstr(line, "/.."))
            continue;
        const char *folder = *controllers || !has_version_1 ? controllers : "unified";
        struct cgroup cgroup = {arena, arena_printf(arena, CGROUP_ROOT "/%s", folder), line};
        if (!*controllers)
            read_unified(&cgroup, &state);
        if (has_controller(controllers, "freezer", arena) &&
            text_starts_with(read_file(&cgroup, "freezer.state"), "FROZEN"))
            state.frozen = arena_strdup(arena, line);
        if (has_controller(controllers, "memory", arena) &&
            number_after(read_file(&cgroup, "memory.oom_control"), "under_oom "))
            state.memory_pressure = 100;
        if (has_controller(controllers, "cpu", arena))
            read_quotas(&cgroup, false, &state);
    }
    return state;
}
