/* What every kind of target shares, and the calls that are passed on to its back end. */
#include <stdlib.h>
#include <string.h>

#include "backend.h"

#define MAX_THREADS 50000

struct target *target_new(const struct target_backend *backend)
{
    struct target *target = must_calloc(sizeof(*target));
    target->backend = backend;
    target->facts.page_size = (size_t)getpagesize();
    target->task_dir_fd = target->memory_fd = -1;
    return target;
}

void target_close(struct target *target)
{
    if (!target)
        return;
    target->backend->close(target);
    arena_clear(&target->mapping_arena);
    arena_clear(&target->arena);
    free(target);
}

struct error *target_error_exited(pid_t pid)
{
    return error_set_remedy(
        error_new(ERROR_NO_PROCESS, "cannot read process %d: it has exited", pid),
        "It has no stacks any more. If it is still listed, its parent has not "
        "waited for it: look at the parent.");
}

const struct target_facts *target_facts(const struct target *target)
{
    return &target->facts;
}

pid_t target_live_tid(const struct target *target)
{
    return target->live_tid;
}

bool target_needs_ancestor(const struct target *target)
{
    return target->needs_ancestor;
}

bool target_has_procfs(const struct target *target)
{
    return target->backend->has_procfs;
}

int target_open_under(const char *root, const char *path, struct stat *file)
{
    if (path[0] != '/')
        return -1;
    int fd = reopen_regular_file(open_in_root(root, path, true), file);
    if (fd < 0 && text_starts_with(path, DEBUG_ROOT "/") && !strstr(path, "/../"))
        fd = reopen_regular_file(open_in_root("/", path, true), file);
    return fd;
}

size_t target_read_some(struct target *target, remote_addr from, void *to, size_t size)
{
    return target->backend->read_some(target, from, to, size);
}

bool target_read(struct target *target, remote_addr from, void *to, size_t size)
{
    return target_read_some(target, from, to, size) == size;
}

void target_read_many(struct target *target, struct remote_read *reads, size_t count)
{
    target->backend->read_many(target, reads, count);
}

struct error *target_refresh_mappings(struct target *target)
{
    return target->backend->refresh_mappings(target);
}

struct error *target_check_unchanged(struct target *target)
{
    return target->backend->check_unchanged(target);
}

struct error *target_list_threads(struct target *target, struct arena *arena, id_list *tids)
{
    *tids = (id_list){0};
    if (target_count_threads(target) > MAX_THREADS)
        return error_set_remedy(
            error_new(ERROR_UNSUPPORTED,
                      "cannot read process %d: it has %zu threads, and the limit is %d",
                      target->facts.pid, target_count_threads(target), MAX_THREADS),
            "Stopping so many threads would pause the process for a long time. It may be leaking "
            "threads.");
    return target->backend->list_threads(target, arena, tids);
}

size_t target_count_threads(struct target *target)
{
    return target->backend->count_threads(target);
}

void lwp_read_state(struct target *target, struct lwp *lwp)
{
    target->backend->read_state(target, lwp);
}

void lwp_read_sleep(struct target *target, struct lwp *lwp)
{
    target->backend->read_sleep(target, lwp);
}

void lwp_read_sleep_and_runs(struct target *target, struct lwp *lwp)
{
    target->backend->read_sleep_and_runs(target, lwp);
}

bool lwp_has_run(struct target *target, const struct lwp *lwp)
{
    return target->backend->has_run(target, lwp);
}

pid_t lwp_inner_tid(struct target *target, pid_t tid)
{
    return target->backend->inner_tid(target, tid);
}

int64_t lwp_cpu_time(struct target *target, pid_t tid, int schedstat_fd)
{
    return target->backend->cpu_time(target, tid, schedstat_fd);
}

bool lwp_read_kernel_stack(struct target *target, pid_t tid, text_list *names, struct arena *arena)
{
    return target->backend->read_kernel_stack(target, tid, names, arena);
}

const char *lwp_read_wchan(struct target *target, pid_t tid, struct arena *arena)
{
    return target->backend->read_wchan(target, tid, arena);
}

int target_open_mapped_file(struct target *target, const struct mapping *mapping,
                            remote_addr header)
{
    return target->backend->open_mapped_file(target, mapping, header);
}

const char *target_explain_missing_file(struct target *target, const char *path,
                                        struct arena *arena)
{
    return target->backend->explain_missing_file(target, path, arena);
}

int target_open_file(struct target *target, const char *path)
{
    return target->backend->open_file(target, path);
}

int target_open_perf_map(struct target *target)
{
    return target->backend->open_perf_map(target);
}

const char *target_fd_name(struct target *target, int fd, struct arena *arena)
{
    return target->backend->fd_name(target, fd, arena);
}

uint64_t target_handled_signals(struct target *target)
{
    return target->backend->handled_signals(target);
}

void target_read_details(struct target *target, struct details *details, struct arena *arena)
{
    target->backend->read_details(target, details, arena);
}
