/* Listing the machine's processes, and reading the basic facts and the exit status of one. */
#include <dirent.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lwpstack/procfs.h"

#define MAPS_SCAN_TIMEOUT (500 * MILLISECOND)

/* Definitions that old kernel headers lack: the number of pidfd_open, and the PIDFD_GET_INFO ioctl
 * with the first version of struct pidfd_info. */
#define COMPAT_SYS_PIDFD_OPEN 434
#define COMPAT_PIDFD_INFO_EXIT 8
#define COMPAT_PIDFD_GET_INFO _IOWR(0xff, 11, struct compat_pidfd_info)

struct compat_pidfd_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};

const char *proc_hostname(struct arena *arena)
{
    char *host = arena_alloc(arena, HOST_NAME_MAX + 1);
    gethostname(host, HOST_NAME_MAX);
    return host;
}

proc_dirent_list proc_list(struct arena *arena)
{
    proc_dirent_list dirents = {0};
    DIR *directory = opendir("/proc");
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            *LIST_PUSH(arena, &dirents) = (struct proc_dirent){.pid = pid, .inode = entry->d_ino};
    }
    if (directory)
        closedir(directory);
    return dirents;
}

bool proc_read_info(pid_t pid, struct proc_info *info)
{
    SCOPED_ARENA(arena);
    struct procfs_stat stat;
    const char *text = procfs_read(&arena, pid, "stat", NULL);
    if (!text || !procfs_parse_stat(text, &stat))
        return false;
    /* State Z can also mean that only the main thread has exited, so count the threads. */
    const char *status = stat.state == 'Z' ? procfs_read(&arena, pid, "status", NULL) : NULL;
    *info = (struct proc_info){
        .pid = pid,
        .ppid = stat.ppid,
        .start_time = stat.start_time,
        .exited = status && procfs_number(status, "Threads", 0, 10) <= 1,
        .cpu_time = stat.cpu_time,
        .children_time = stat.children_time,
        .resident = stat.resident,
    };
    return true;
}

bool proc_is_alive(const struct proc_info *process)
{
    struct proc_info now;
    return proc_read_info(process->pid, &now) && !now.exited &&
           now.start_time == process->start_time;
}

text_list proc_cmdline(pid_t pid, struct arena *arena)
{
    size_t size = 0;
    char *text = procfs_read(arena, pid, "cmdline", &size);
    text_list words = procfs_split_cmdline(text, size, arena);
    struct procfs_stat stat;
    text = words.count ? NULL : procfs_read(arena, pid, "stat", NULL);
    if (text && procfs_parse_stat(text, &stat) && !(stat.flags & PROCFS_KERNEL_THREAD))
        *LIST_PUSH(arena, &words) = arena_strdup(arena, stat.name);
    return words;
}

id_list proc_children(pid_t pid, struct arena *arena)
{
    id_list children = {0};
    char *text = procfs_read(arena, pid, arena_printf(arena, "task/%d/children", pid), NULL);
    for (pid_t child; text && (child = (pid_t)strtol(text, &text, 10)) > 0;)
        *LIST_PUSH(arena, &children) = child;
    return children;
}

bool proc_others_may_map(const struct mapping *mapping, const id_list *known)
{
    SCOPED_ARENA(arena);
    int64_t deadline = clock_now() + MAPS_SCAN_TIMEOUT;
    const char *file =
        arena_printf(&arena, " %02x:%02x %" PRIu64 " ", (unsigned)(mapping->device >> 32),
                     (unsigned)mapping->device, mapping->inode);
    proc_dirent_list processes = proc_list(&arena);
    FOR_EACH (process, &processes) {
        SCOPED_ARENA(scratch);
        if (!id_list_has(known, process->pid) &&
            (clock_now() > deadline ||
             strstr(procfs_read(&scratch, process->pid, "maps", NULL) ?: "", file)))
            return true;
    }
    return proc_hides_processes();
}

pid_t proc_inner_pid(pid_t pid)
{
    SCOPED_ARENA(arena);
    return procfs_inner_id(procfs_read(&arena, pid, "status", NULL) ?: "");
}

bool proc_has_inner_ids(pid_t tid, const char *status)
{
    SCOPED_ARENA(arena);
    if (*procfs_field(status, "NSpid"))
        return procfs_inner_id(status);
    /* Before Linux 4.1, only the links to the namespaces tell. */
    const char *theirs = procfs_read_link(&arena, tid, "ns/pid");
    const char *ours = procfs_read_link(&arena, getpid(), "ns/pid");
    return theirs && ours && !text_equal(theirs, ours);
}

bool proc_shows_signal_masks(void)
{
    SCOPED_ARENA(arena);
    const char *status = procfs_read_path(&arena, "/proc/self/status", NULL);
    return !status || *procfs_field(status, "SigCgt");
}

/* A reader with CAP_SYS_PTRACE sees all. */
bool proc_hides_processes(void)
{
    SCOPED_ARENA(arena);
    const char *status = procfs_read_path(&arena, "/proc/self/status", NULL) ?: "";
    char *mounts = procfs_read_path(&arena, "/proc/self/mounts", NULL);
    bool hides = false;
    for (const char *line; (line = strsep(&mounts, "\n"));) {
        if (strstr(line, " /proc proc "))
            hides = strstr(line, "hidepid=");
    }
    return hides && !(procfs_number(status, "CapEff", 0, 16) >> CAP_SYS_PTRACE & 1);
}

proc_info_list proc_read_all(struct arena *arena)
{
    proc_dirent_list dirents = proc_list(arena);
    proc_info_list processes = {0};
    FOR_EACH (dirent, &dirents) {
        struct proc_info info;
        if (proc_read_info(dirent->pid, &info) && !info.exited)
            *LIST_PUSH(arena, &processes) = info;
    }
    return processes;
}

pid_t proc_last_pid(void)
{
    SCOPED_ARENA(arena);
    const char *text = procfs_read_path(&arena, "/proc/loadavg", NULL);
    const char *last = text ? strrchr(text, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

int proc_count_idle_processors(void)
{
    SCOPED_ARENA(arena);
    /* The fourth word is as in "2/345". */
    const char *text = procfs_read_path(&arena, "/proc/loadavg", NULL);
    const char *slash = text ? strchr(text, '/') : NULL;
    const char *word = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
    cpu_set_t allowed;
    if (!word || sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        return 0;
    return CPU_COUNT(&allowed) - (int)strtol(word, NULL, 10);
}

bool kernel_is_at_least(long major, long minor)
{
    struct utsname kernel;
    char *rest;
    if (uname(&kernel) != 0)
        return true;
    long found = strtol(kernel.release, &rest, 10);
    return found > major || (found == major && (!*rest || strtol(rest + 1, NULL, 10) >= minor));
}

int proc_open_pidfd(pid_t pid)
{
    return (int)syscall(COMPAT_SYS_PIDFD_OPEN, pid, 0);
}

int proc_wait_status(const struct proc_info *process, int pidfd)
{
    SCOPED_ARENA(arena);
    struct procfs_stat stat;
    const char *text = procfs_read(&arena, process->pid, "stat", NULL);
    /* The kernel shows a status of 0 to a reader that may not trace the process. Such a reader
     * cannot read /proc/PID/io either, which tells a real 0 from a hidden status. */
    if (text && procfs_parse_stat(text, &stat) && stat.state == 'Z' &&
        stat.start_time == process->start_time &&
        (stat.wait_status || procfs_read(&arena, process->pid, "io", NULL)))
        return stat.wait_status;
    struct compat_pidfd_info info = {.mask = COMPAT_PIDFD_INFO_EXIT};
    if (ioctl(pidfd, COMPAT_PIDFD_GET_INFO, &info) == 0 && (info.mask & COMPAT_PIDFD_INFO_EXIT))
        return info.wait_status;
    return -1;
}

pid_t proc_tgid(pid_t pid)
{
    SCOPED_ARENA(arena);
    const char *status = procfs_read(&arena, pid, "status", NULL) ?: "";
    return (pid_t)procfs_number(status, "Tgid", 0, 10) ?: pid;
}
