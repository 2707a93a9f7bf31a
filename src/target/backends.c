/* The three back ends of a target, and the answers for what a postmortem target does not have. */
#include "backend.h"
#include "core.h"

static struct error *nothing_changes(struct target *target)
{
    (void)target;
    return NULL;
}

static bool never_runs(struct target *target, const struct lwp *lwp)
{
    (void)target;
    (void)lwp;
    return false;
}

static int64_t no_cpu_time(struct target *target, pid_t tid, int schedstat_fd)
{
    (void)target;
    (void)tid;
    (void)schedstat_fd;
    return 0;
}

static bool no_kernel_stack(struct target *target, pid_t tid, text_list *names, struct arena *arena)
{
    (void)target;
    (void)tid;
    (void)names;
    (void)arena;
    return false;
}

static const char *no_wchan(struct target *target, pid_t tid, struct arena *arena)
{
    (void)target;
    (void)tid;
    (void)arena;
    return NULL;
}

/* core_files.c warns of each file that it cannot use, with the reason. */
static const char *already_explained(struct target *target, const char *path, struct arena *arena)
{
    (void)target;
    (void)path;
    (void)arena;
    return NULL;
}

static int no_perf_map(struct target *target)
{
    (void)target;
    return -1;
}

static const char *no_fd_name(struct target *target, int fd, struct arena *arena)
{
    (void)target;
    (void)fd;
    (void)arena;
    return NULL;
}

/* A core does not record signal handlers. Assuming that there is one gives fewer findings. */
static uint64_t all_signals(struct target *target)
{
    (void)target;
    return UINT64_MAX;
}

static void no_details(struct target *target, struct details *details, struct arena *arena)
{
    (void)target;
    (void)details;
    (void)arena;
}

/* Everything comes from /proc, and memory mostly from process_vm_readv. */
const struct target_backend live_backend = {
    .has_procfs = true,

    .read_some = live_read_some,
    .read_many = live_read_many,
    .refresh_mappings = live_refresh_mappings,
    .check_unchanged = live_check_unchanged,

    .list_threads = live_list_threads,
    .count_threads = live_count_threads,
    .read_state = live_read_state,
    .read_sleep = live_read_sleep,
    .read_sleep_and_runs = live_read_sleep_and_runs,
    .has_run = live_has_run,
    .inner_tid = live_inner_tid,
    .cpu_time = live_cpu_time,
    .read_kernel_stack = live_read_kernel_stack,
    .read_wchan = live_read_wchan,

    .open_mapped_file = live_open_mapped_file,
    .explain_missing_file = live_explain_missing_file,
    .open_file = live_open_file,
    .open_perf_map = live_open_perf_map,
    .fd_name = live_fd_name,

    .handled_signals = live_handled_signals,
    .read_details = live_read_details,
    .close = live_close,
};

/* The process still exists, but its threads' registers came from the watcher, and none will run
 * again. */
const struct target_backend held_crash_backend = {
    .has_procfs = true,

    .read_some = live_read_some,
    .read_many = live_read_many,
    .refresh_mappings = nothing_changes,
    .check_unchanged = live_check_unchanged,

    .list_threads = saved_list_threads,
    .count_threads = saved_count_threads,
    .read_state = saved_read_state,
    .read_sleep = saved_read_sleep,
    .read_sleep_and_runs = saved_read_sleep,
    .has_run = never_runs,
    .inner_tid = live_inner_tid,
    .cpu_time = live_cpu_time,
    .read_kernel_stack = live_read_kernel_stack,
    .read_wchan = live_read_wchan,

    .open_mapped_file = live_open_mapped_file,
    .explain_missing_file = live_explain_missing_file,
    .open_file = live_open_file,
    .open_perf_map = live_open_perf_map,
    .fd_name = live_fd_name,

    .handled_signals = live_handled_signals,
    .read_details = live_read_details,
    .close = live_close,
};

/* Everything comes from the core file, and from the ELF files that match it. */
const struct target_backend core_backend = {
    .has_procfs = false,

    .read_some = core_read_some,
    .read_many = core_read_many,
    .refresh_mappings = nothing_changes,
    .check_unchanged = nothing_changes,

    .list_threads = saved_list_threads,
    .count_threads = saved_count_threads,
    .read_state = saved_read_state,
    .read_sleep = saved_read_sleep,
    .read_sleep_and_runs = saved_read_sleep,
    .has_run = never_runs,
    .inner_tid = core_inner_tid,
    .cpu_time = no_cpu_time,
    .read_kernel_stack = no_kernel_stack,
    .read_wchan = no_wchan,

    .open_mapped_file = core_open_mapped_file,
    .explain_missing_file = already_explained,
    .open_file = core_open_file,
    .open_perf_map = no_perf_map,
    .fd_name = no_fd_name,

    .handled_signals = all_signals,
    .read_details = no_details,
    .close = core_close,
};
