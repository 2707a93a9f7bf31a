/* The words for a profile's threads, processes and kinds of time. */
#include "lwpstack/profile.h"

const struct time_kind_wording time_kind_wordings[TIME_KINDS] = {
    [TIME_PYTHON] = {"Python", "running Python", NULL},
    [TIME_NATIVE] = {"native", "running native code", NULL},
    [TIME_UNSAMPLED] = {"unseen", "running in bursts that no sample met", "[between samples]"},
    [TIME_GIL] = {"GIL", "waiting for the GIL", "[waits for the GIL]"},
    [TIME_LOCK] = {"lock", "waiting for a lock, a queue or a thread", "[waits for a lock]"},
    [TIME_IO] = {"I/O", "waiting for I/O", "[waits for I/O]"},
    [TIME_SLEEP] = {"sleep", "sleeping", "[sleeps]"},
    [TIME_CHILD] = {"child", "waiting for a child process", "[waits for a child]"},
    [TIME_RANKS] = {"ranks", "in a collective with other ranks", "[waits for other ranks]"},
    [TIME_GPU] = {"GPU", "waiting for the GPU", "[waits for the GPU]"},
    [TIME_PROCESSOR] = {"no CPU", "waiting for a processor", "[waits for a processor]"},
    [TIME_OTHER_WAIT] = {"other", "stopped, or in another wait", "[waits]"},
    [TIME_SUSPENDED] = {"await", "suspended, as a task", NULL},
};

static const char *add_host(const struct profile *profile, const struct profile_thread *thread,
                            const char *label, struct arena *arena)
{
    if (thread->host == profile->threads.items[0]->host)
        return label;
    return arena_printf(arena, "%s on %s", label, thread->host);
}

const char *profile_process_label(const struct profile *profile,
                                  const struct profile_thread *thread, enum grouping by,
                                  struct arena *arena)
{
    const struct job_role *role = &thread->role;
    if (role->has_rank && (by == BY_RANK || !role->worker))
        return arena_printf(arena, "rank %d", role->rank);
    if (by == BY_RANK)
        return NULL;
    if (role->has_rank)
        return arena_printf(arena, "%sworker %d of rank %d",
                            role->worker == WORKER_LOADER ? "loader " : "", thread->pid,
                            role->rank);
    return add_host(profile, thread, arena_printf(arena, "process %d", thread->pid), arena);
}

const char *profile_thread_label(const struct profile *profile, const struct profile_thread *thread,
                                 struct arena *arena)
{
    static const char *const workers[] = {
        [WORKER_NONE] = "", [WORKER_OF_RANK] = "a worker of ", [WORKER_LOADER] = "a loader of "};
    if (!thread->tid)
        return thread->name;
    const char *label = arena_printf(arena, "%d \"%s\"", thread->tid, thread->name);
    if (profile->options.for_people && thread->role.has_rank)
        return arena_printf(arena, "%s of %srank %d", label, workers[thread->role.worker],
                            thread->role.rank);
    if (profile->many_processes)
        label = arena_printf(arena, "%s of process %d", label, thread->pid);
    return add_host(profile, thread, label, arena);
}
