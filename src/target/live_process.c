/* Opens a live process, lists its threads and mappings, and detects that it has exited or called
 * exec. */
#include "backend.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"

static struct error *error_changed(pid_t pid)
{
    return error_set_remedy(
        error_new(ERROR_CHANGED, "cannot read process %d: it keeps calling exec", pid),
        "Try again when it has stopped starting new programs.");
}

/* Returns the error for a process that /proc does not show. */
static struct error *error_missing(pid_t pid)
{
    if (access("/proc/self/stat", R_OK) != 0)
        return error_set_remedy(
            error_new(ERROR_SYSTEM, "cannot read process %d: there is no /proc", pid),
            "Mount it with `mount -t proc proc /proc`.");
    /* With hidepid, /proc leaves out the processes of other users. */
    if (getpgid(pid) >= 0 && geteuid() != 0)
        return error_set_remedy(
            error_new(ERROR_PERMISSION, "cannot read process %d: it belongs to another user", pid),
            "Run lwpstack with sudo.");
    return error_set_remedy(
        error_new(ERROR_NO_PROCESS, "cannot read process %d: no such process", pid),
        "Check the PID with `ps` or `pgrep`. In a container, PIDs differ from "
        "the host's.");
}

struct error *live_list_threads(struct target *target, struct arena *arena, id_list *tids)
{
    int fd = openat(target->task_dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (procfs_list_ids(fd, arena, tids))
        return NULL;
    if (errno == ENOENT || errno == ESRCH)
        return target_error_exited(target->facts.pid);
    return error_from_errno("cannot list the threads of process %d", target->facts.pid);
}

size_t live_count_threads(struct target *target)
{
    /* The task directory has a link for each thread, and the two that every directory has. */
    struct stat directory;
    if (fstat(target->task_dir_fd, &directory) != 0 || directory.st_nlink < 2)
        return 0;
    return directory.st_nlink - 2;
}

bool live_find_thread(struct target *target)
{
    SCOPED_ARENA(arena);
    id_list tids;
    error_free(target_list_threads(target, &arena, &tids));
    FOR_EACH (tid, &tids) {
        /* An exiting thread loses its memory some time before it shows as a zombie, so its state
         * does not tell. Its size in statm is 0 from then on. */
        const char *statm = procfs_read(&arena, *tid, "statm", NULL);
        if (statm && strtoull(statm, NULL, 10) > 0) {
            target->live_tid = *tid;
            return true;
        }
    }
    return false;
}

/* Reads a file in /proc/PID through a live thread, and tries another thread if that one has exited.
 * On failure, returns NULL and sets errno. */
static char *read_proc_file(struct target *target, struct arena *arena, const char *name,
                            size_t *size)
{
    char *text = NULL;
    for (int attempt = 0; attempt < 8; attempt++) {
        pid_t tried_tid = target->live_tid;
        text = procfs_read(arena, tried_tid, name, size);
        if (text && *size)
            break;
        int saved_errno = errno;
        bool alive = live_find_thread(target);
        errno = alive ? saved_errno : ESRCH;
        if (!alive)
            return NULL;
        if (target->live_tid == tried_tid)
            break;
    }
    return text;
}

/* Returns the error for a failed read of the process, going by errno. */
static struct error *error_unreadable(struct target *target)
{
    pid_t pid = target->facts.pid;
    if (errno == EACCES || errno == EPERM)
        return permission_error_for(pid, target->live_tid);
    if (errno != ESRCH && errno != ENOENT && errno != EFAULT)
        return error_from_errno("cannot read process %d", pid);
    /* In the middle of an exec, the threads can all seem dead for a moment. */
    bool alive = live_find_thread(target) || target_count_threads(target) > 1;
    return alive ? error_changed(pid) : target_error_exited(pid);
}

static struct error *check_architecture(struct target *target)
{
    SCOPED_ARENA(arena);
    const char *path = arena_printf(&arena, "/proc/%d/exe", target->live_tid);
    int fd CLEANUP(fd_close) = BLOCKING(open(path, O_RDONLY | O_CLOEXEC));
    unsigned char e_ident[EI_NIDENT];
    if (fd < 0 || BLOCKING(read(fd, e_ident, sizeof(e_ident))) != sizeof(e_ident) ||
        e_ident[EI_CLASS] != ELFCLASS32)
        return NULL;
    return error_set_remedy(
        error_new(ERROR_UNSUPPORTED, "cannot read process %d: it is a 32-bit program",
                  target->facts.pid),
        "lwpstack reads 64-bit processes only. Use gdb or eu-stack for this one.");
}

/* Reads the entry point and the AT_RANDOM bytes. This also shows that the memory can be read. */
static struct error *read_auxv(struct target *target)
{
    SCOPED_ARENA(arena);
    size_t size;
    const char *auxv = read_proc_file(target, &arena, "auxv", &size);
    if (!auxv)
        return error_unreadable(target);
    TRY(check_architecture(target));
    struct reader reader = reader_of(auxv, size);
    while (reader_has_more(&reader)) {
        uint64_t key = reader_uint(&reader, 8), value = reader_uint(&reader, 8);
        if (key == AT_RANDOM)
            target->at_random_address = value;
        if (key == AT_ENTRY)
            target->facts.entry = value;
    }
    if (!live_open_memory(target, target->at_random_address) ||
        !target_read(target, target->at_random_address, target->at_random,
                     sizeof(target->at_random)))
        return error_unreadable(target);
    return NULL;
}

static void read_cmdline(struct target *target, const char *name)
{
    size_t size = 0;
    char *text = read_proc_file(target, &target->arena, "cmdline", &size);
    target->facts.cmdline = procfs_split_cmdline(text, size, &target->arena);
    if (!target->facts.cmdline.count)
        *LIST_PUSH(&target->arena, &target->facts.cmdline) = arena_strdup(&target->arena, name);
}

static struct membership read_membership(struct target *target)
{
    SCOPED_ARENA(arena);
    size_t size = 0;
    const char *text = read_proc_file(target, &arena, "environ", &size);
    text_list environment = procfs_split(text, size, &arena);
    return membership_from_environment(&environment);
}

/* For a kernel whose status files lack it. gVisor gives each process a link to its namespace of its
 * own, so there only the equal IDs show that the namespace is lwpstack's. */
static void find_inner_pid(struct target *target)
{
    pid_t inner = live_inner_tid(target, target->facts.pid);
    target->facts.has_inner_ids = inner != target->facts.pid;
    target->facts.inner_pid = target->facts.has_inner_ids ? inner : 0;
}

struct error *target_open(pid_t pid, struct target **opened)
{
    struct target *target = *opened = target_new(&live_backend);
    struct arena *arena = &target->arena;
    pid = target->facts.pid = target->live_tid = proc_tgid(pid);

    struct procfs_stat stat;
    const char *text = procfs_read(arena, pid, "stat", NULL);
    if (!text || !procfs_parse_stat(text, &stat))
        return error_missing(pid);
    if (stat.flags & PROCFS_KERNEL_THREAD)
        return error_set_remedy(
            error_new(ERROR_UNSUPPORTED, "cannot read process %d: it is a kernel thread", pid),
            "A kernel thread has no user stack. Its kernel stack is in /proc/%d/stack.", pid);
    const char *status = procfs_read(arena, pid, "status", NULL) ?: "";
    target->facts.ppid = stat.ppid;
    target->facts.forked = stat.flags & PROCFS_FORKED_NO_EXEC;
    target->facts.inner_pid = procfs_inner_id(status);
    target->uid = (uid_t)procfs_number(status, "Uid", 1, 10);
    target->gid = (gid_t)procfs_number(status, "Gid", 1, 10);
    target->start_time = stat.start_time;
    target->task_dir_fd =
        open(arena_printf(arena, "/proc/%d/task", pid), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (target->task_dir_fd < 0)
        return error_missing(pid);

    TRY(read_auxv(target));
    kernel_shows_stale_sp();
    target->facts.has_inner_ids = proc_has_inner_ids(target->live_tid, status);
    if (target->facts.has_inner_ids && !target->facts.inner_pid)
        find_inner_pid(target);
    read_cmdline(target, stat.name);
    target->facts.membership = read_membership(target);
    return target_refresh_mappings(target);
}

void live_close(struct target *target)
{
    task_files_close(target);
    fd_close(&target->task_dir_fd);
    fd_close(&target->memory_fd);
}

uint64_t live_handled_signals(struct target *target)
{
    SCOPED_ARENA(arena);
    const char *status = procfs_read(&arena, target->live_tid, "status", NULL) ?: "";
    uint64_t caught =
        *procfs_field(status, "SigCgt") ? procfs_number(status, "SigCgt", 0, 16) : UINT64_MAX;
    /* The C library reserves signals 32 and 33 for its threads. */
    for (int signal = 1; signal <= 33; signal++) {
        if (signal == SIGINT || signal_is_crash(signal) || signal >= 32)
            caught &= ~procfs_signal_bit(signal);
    }
    return caught;
}

struct error *live_check_unchanged(struct target *target)
{
    uint8_t at_random[sizeof(target->at_random)];
    if (!target_read(target, target->at_random_address, at_random, sizeof(at_random)))
        return error_unreadable(target);
    if (memcmp(at_random, target->at_random, sizeof(at_random)) != 0)
        return error_changed(target->facts.pid);
    /* After vfork the memory is the parent's, so its file stays readable after an exec or an exit.
     */
    struct procfs_stat stat;
    if (target->memory_fd < 0 || !target->facts.forked)
        return NULL;
    if (!live_read_task_stat(target, target->facts.pid, &stat))
        return target_error_exited(target->facts.pid);
    return stat.flags & PROCFS_FORKED_NO_EXEC ? NULL : error_changed(target->facts.pid);
}

struct error *live_refresh_mappings(struct target *target)
{
    struct arena arena = {0};
    size_t size;
    char *text = read_proc_file(target, &arena, "maps", &size);
    /* An exec or exit during the read leaves a list that is truncated, or the next program's. */
    struct error *error = text ? target_check_unchanged(target) : error_unreadable(target);
    if (error) {
        arena_clear(&arena);
        return error;
    }
    target->mappings = procfs_parse_maps(text, &arena);
    arena_clear(&target->mapping_arena);
    target->mapping_arena = arena;
    return NULL;
}
