/* Fuzzes the parsers of /proc. Every file that they read has the fuzzer's input as its contents. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fuzz.h"
#include "lwpstack/procfs.h"
#include "lwpstack/target_activity.h"
#include "procfs/host_cache.h"
#include "target/backend.h"

/* Stands for /proc/PID/task. The wrapper of openat recognises it. */
#define FAKE_TASK_DIR_FD (-4711)

/* The input while this fuzzer runs. Otherwise it is NULL, and the real files are read. */
static const struct reader *contents;

WRAP(char *, procfs_read_path, struct arena *arena, const char *path, size_t *size)
{
    if (contents && size)
        *size = contents->size;
    return contents ? fuzz_text(*contents, arena) : REAL(procfs_read_path)(arena, path, size);
}

WRAP(char *, procfs_read, struct arena *arena, pid_t pid, const char *name, size_t *size)
{
    return contents ? __wrap_procfs_read_path(arena, name, size)
                    : REAL(procfs_read)(arena, pid, name, size);
}

WRAP(int, openat, int dir_fd, const char *path, int flags, mode_t mode)
{
    return dir_fd == FAKE_TASK_DIR_FD ? open(fuzz_file(*contents), O_RDONLY)
                                      : REAL(openat)(dir_fd, path, flags, mode);
}

static void read_thread(struct target *target, struct arena *arena)
{
    struct lwp lwp = {.tid = 1, .thread_pointer = 1};
    text_list names;
    lwp_read_state(target, &lwp);
    fuzz_touch(lwp.name);
    lwp_read_sleep_and_runs(target, &lwp);
    fuzz_touch(arch_syscall_name(lwp.syscall));
    lwp_cpu_time(target, 1, -1);
    lwp_inner_tid(target, 1);
    lwp_read_activity(target, 1);
    lwp_read_last_run(target, &(struct lwp){.tid = 1});
    lwp_read_signals(target, 1, &(struct lwp_signals){0});
    lwp_read_kernel_stack(target, 1, &names, arena);
    fuzz_touch(lwp_read_wchan(target, 1, arena));
}

void fuzz_procfs(struct reader input)
{
    SCOPED_ARENA(arena);
    struct target target = {.backend = &live_backend,
                            .task_dir_fd = FAKE_TASK_DIR_FD,
                            .facts = {.pid = 812, .inner_pid = 1}};
    struct host_cache *host_cache = host_cache_new();
    struct details details = {0};
    contents = &input;
    mapping_list mappings = procfs_parse_maps(fuzz_text(input, &arena), &arena);
    FOR_EACH (mapping, &mappings) {
        if (mapping->start >= mapping->end ||
            (mapping != mappings.items && mapping[-1].end > mapping->start))
            abort();
        fuzz_touch(mapping->path);
    }
    text_list words = proc_cmdline(1, &arena);
    membership_from_environment(&words);
    proc_read_info(1, &(struct proc_info){0});
    proc_last_pid();
    proc_children(1, &arena);
    fuzz_touch(proc_read_cgroups(1, &arena).frozen);
    read_thread(&target, &arena);
    target_handled_signals(&target);
    target_read_details(&target, &details, &arena);
    /* While this list is empty, the cache would ask the kernel for this machine's own sockets. */
    *LIST_PUSH(&host_cache->arena, &host_cache->net_namespaces) = "another";
    fuzz_touch(host_cache_name_socket(host_cache, 1, "socket:[4711]", &arena));
    host_cache_find_lock_holders(host_cache, target.facts.pid, 1, 0, input.size & 1, &arena);
    host_cache_free(host_cache);
    task_files_close(&target);
    contents = NULL;
}
