/* Reads the files of /proc/PID/task/TID. Opening and closing one takes several times as long as
 * reading it, so those that are read again and again stay open. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uthash.h>

#include "backend.h"
#include "lwpstack/base_watchdog.h"

/* No descriptor from this number on is kept. Each holds a page of the kernel's memory. */
#define KEPT_FD_LIMIT 8192

/* These are read several times for every thread. The others count only for a busy one. */
static const char *const kept_names[] = {"syscall", "schedstat", "stat", "status", "io"};
#define KEPT_AT_ONCE 2
#define READS_BEFORE_KEEPING 3

struct task_files {
    pid_t tid;
    int fds[COUNT_OF(kept_names)]; /* or -1 */
    uint8_t reads[COUNT_OF(kept_names)];
    UT_hash_handle hh;
};

/* Descriptors are given out from the lowest, so half of all that lwpstack may have stay free. */
static int kept_fd_limit;

void target_reserve_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) != 0)
        return;
    kept_fd_limit = (int)min_u64(limit.rlim_max / 2, KEPT_FD_LIMIT);
    int highest = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, kept_fd_limit - 1);
    fd_close(&highest);
    setrlimit(RLIMIT_NOFILE, &limit);
}

int task_file_open(int task_dir_fd, pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "%d/%s", tid, name);
    return BLOCKING(openat(task_dir_fd, path, O_RDONLY | O_CLOEXEC));
}

static struct task_files *files_of(struct target *target, pid_t tid)
{
    struct task_files *files;
    HASH_FIND_INT(target->task_files, &tid, files);
    if (files)
        return files;
    files = must_calloc(sizeof(*files));
    files->tid = tid;
    memset(files->fds, -1, sizeof(files->fds));
    HASH_ADD_INT(target->task_files, tid, files);
    return files;
}

static void free_files(struct task_files *files)
{
    for (size_t i = 0; i < COUNT_OF(files->fds); i++)
        fd_close(&files->fds[i]);
    free(files);
}

void target_forget_thread(struct target *target, pid_t tid)
{
    struct task_files *files;
    HASH_FIND_INT(target->task_files, &tid, files);
    if (!files)
        return;
    HASH_DEL(target->task_files, files);
    free_files(files);
}

void task_files_close(struct target *target)
{
    struct task_files *files = target->task_files;
    HASH_CLEAR(hh, target->task_files);
    while (files) {
        struct task_files *next = files->hh.next;
        free_files(files);
        files = next;
    }
}

bool live_read_task_file(struct target *target, pid_t tid, const char *name, char *text,
                         size_t size)
{
    size_t kind = 0;
    while (kind < COUNT_OF(kept_names) && strcmp(name, kept_names[kind]) != 0)
        kind++;
    struct task_files *files = kind < COUNT_OF(kept_names) ? files_of(target, tid) : NULL;
    if (files && procfs_read_fd(files->fds[kind], text, size))
        return true;
    /* A descriptor stays bound to a thread that has exited, and its TID may have a new owner. */
    if (files)
        fd_close(&files->fds[kind]);
    int fd = task_file_open(target->task_dir_fd, tid, name);
    bool is_read = procfs_read_fd(fd, text, size);
    if (is_read && files && fd < kept_fd_limit &&
        (kind < KEPT_AT_ONCE || ++files->reads[kind] >= READS_BEFORE_KEEPING))
        files->fds[kind] = fd;
    else
        fd_close(&fd);
    return is_read;
}
