/* Reads a live thread through /proc/PID/task/TID, without stopping it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include "backend.h"
#include "lwpstack/base_ancestor.h"
#include "lwpstack/procfs.h"

#define HASHED_STACK_BYTES 1024
/* How many file descriptors below RLIMIT_NOFILE are left free, however many threads there are. */
#define RESERVED_FDS 64
/* Stands for a schedstat file that could not be kept open. -1 means that it has not been tried. */
#define NO_SCHEDSTAT_FD (-2)

bool live_read_task_stat(struct target *target, pid_t tid, struct procfs_stat *stat)
{
    char text[512];
    return live_read_task_file(target, tid, "stat", text, sizeof(text)) &&
           procfs_parse_stat(text, stat);
}

void live_read_state(struct target *target, struct lwp *lwp)
{
    struct procfs_stat stat;
    if (!live_read_task_stat(target, lwp->tid, &stat)) {
        lwp->state = 'X';
    } else {
        memcpy(lwp->name, stat.name, sizeof(lwp->name));
        lwp->state = stat.state;
        lwp->processor = stat.processor;
        lwp->processor_runs = 0;
    }
    lwp->gone = lwp->state == 'Z' || lwp->state == 'X';
}

/* A thread's file `syscall`, which only those may read who may attach to it. */
struct syscall_file {
    int task_dir_fd;
    pid_t tid;
    char text[256]; /* "running", or "-1 SP PC", or "NUMBER ARGUMENT... SP PC" */
};

static void read_syscall_file(void *context)
{
    struct syscall_file *file = context;
    int fd CLEANUP(fd_close) = task_file_open(file->task_dir_fd, file->tid, "syscall");
    procfs_read_fd(fd, file->text, sizeof(file->text));
}

static uint64_t hash_stack(struct target *target, const struct lwp *lwp)
{
    uint8_t bytes[HASHED_STACK_BYTES];
    size_t size = target_read_some(target, lwp->registers.value[arch.sp], bytes, sizeof(bytes));
    return size ? crc32_z(0, bytes, size) | UINT64_C(1) << 32 : 0;
}

void lwp_note_hidden_call(struct target *target, struct lwp *lwp)
{
    lwp->stack_hash = lwp->call_is_hidden && lwp->stopped_asleep ? hash_stack(target, lwp) : 0;
}

void live_read_sleep(struct target *target, struct lwp *lwp)
{
    struct syscall_file file = {.task_dir_fd = target->task_dir_fd, .tid = lwp->tid};
    if (target->needs_ancestor)
        ancestor_read(read_syscall_file, &file, sizeof(file));
    else
        live_read_task_file(target, lwp->tid, "syscall", file.text, sizeof(file.text));
    char *text = file.text, *at;
    lwp->asleep = false;
    lwp->call_is_hidden = !*text;
    if (lwp->call_is_hidden) {
        lwp_read_state(target, lwp);
        lwp->asleep =
            lwp->stack_hash && lwp->state == 'S' && lwp->stack_hash == hash_stack(target, lwp);
        return;
    }
    lwp->syscall = strtol(text, &at, 10);
    if (at == text)
        return;
    for (size_t i = 0; lwp->syscall >= 0 && i < COUNT_OF(lwp->arguments); i++)
        lwp->arguments[i] = strtoull(at, &at, 16);
    remote_addr sp = strtoull(at, &at, 16), pc = strtoull(at, &at, 16);
    /* Both are 0 for a zombie, and for a kernel worker within the process, such as io_uring's. */
    if (!sp && !pc)
        lwp_read_state(target, lwp);
    lwp->asleep = !lwp->gone;
    /* The stack pointer is saved at every fault and signal, so only a system call's is in doubt. */
    lwp->sp_may_be_stale = lwp->syscall >= 0 && kernel_shows_stale_sp();
    lwp_set_sleep_registers(lwp, sp, pc);
}

/* Returns the third and last field of schedstat: how often the thread has been scheduled. */
static uint64_t parse_run_count(const char *text)
{
    const char *last = strrchr(text, ' ');
    return last ? strtoull(last, NULL, 10) : 0;
}

uint64_t live_read_run_count(struct target *target, pid_t tid)
{
    char text[128];
    live_read_task_file(target, tid, "schedstat", text, sizeof(text));
    return parse_run_count(text);
}

static uint64_t count_runs(struct target *target, pid_t tid)
{
    char text[8192];
    uint64_t runs = live_read_run_count(target, tid);
    /* Some kernels have no schedstat, or only zeros in it. Context switches are counted when a run
     * ends, so they serve too, provided that the thread is seen asleep before they are compared. */
    if (!runs && live_read_task_file(target, tid, "status", text, sizeof(text)))
        runs = procfs_number(text, "voluntary_ctxt_switches", 0, 10) +
               procfs_number(text, "nonvoluntary_ctxt_switches", 0, 10);
    return runs;
}

pid_t live_inner_tid(struct target *target, pid_t tid)
{
    char text[8192];
    if (!target->facts.has_inner_ids ||
        !live_read_task_file(target, tid, "status", text, sizeof(text)))
        return 0;
    pid_t inner = procfs_inner_id(text);
    /* Before Linux 4.1 the file does not have it, but glibc keeps it in struct pthread. */
    remote_addr thread_pointer = inner ? 0 : live_find_pthread(target, tid);
    if (thread_pointer)
        target_read(target, thread_pointer + arch.glibc_tid_offset, &inner, sizeof(inner));
    return inner > 0 ? inner : 0;
}

bool live_read_kernel_stack(struct target *target, pid_t tid, text_list *names, struct arena *arena)
{
    /* Each line is like "[<0>] do_sys_poll+0x3f/0x590". */
    char text[8192], *rest = text;
    *names = (text_list){0};
    errno = 0;
    if (!live_read_task_file(target, tid, "stack", text, sizeof(text)))
        return errno != EACCES && errno != EPERM && access("/proc/self/stack", F_OK) == 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strchr(line, ' ');
        if (name && strchr(name, '+'))
            *LIST_PUSH(arena, names) = arena_strndup(arena, name + 1, strcspn(name + 1, "+"));
    }
    return true;
}

const char *live_read_wchan(struct target *target, pid_t tid, struct arena *arena)
{
    char text[256];
    bool known =
        live_read_task_file(target, tid, "wchan", text, sizeof(text)) && strcmp(text, "0") != 0;
    return known ? arena_strdup(arena, text) : NULL;
}

void live_read_sleep_and_runs(struct target *target, struct lwp *lwp)
{
    if (!lwp->thread_pointer)
        lwp->thread_pointer = live_find_pthread(target, lwp->tid);
    lwp->runs = count_runs(target, lwp->tid);
    lwp_read_sleep(target, lwp);
}

bool live_has_run(struct target *target, const struct lwp *lwp)
{
    struct lwp now = *lwp;
    lwp_read_sleep(target, &now);
    return !now.asleep || count_runs(target, lwp->tid) != lwp->runs;
}

bool lwp_was_scheduled(struct target *target, const struct lwp *lwp)
{
    uint64_t runs = live_read_run_count(target, lwp->tid);
    return runs ? runs != lwp->runs : lwp_has_run(target, lwp);
}

void lwp_read_state_and_processor(struct target *target, struct lwp *lwp)
{
    uint64_t runs = target->saved_threads.count ? 0 : live_read_run_count(target, lwp->tid);
    lwp_read_state(target, lwp);
    lwp->processor_runs = runs;
}

static int open_schedstat(struct target *target, pid_t tid)
{
    struct rlimit limit;
    int fd = task_file_open(target->task_dir_fd, tid, "schedstat");
    if (fd >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        (rlim_t)fd + RESERVED_FDS > limit.rlim_cur)
        fd_close(&fd);
    return fd < 0 ? NO_SCHEDSTAT_FD : fd;
}

bool lwp_has_exited(int schedstat_fd)
{
    char text[128];
    return schedstat_fd >= 0 && !procfs_read_fd(schedstat_fd, text, sizeof(text));
}

uint64_t lwp_read_runs(int schedstat_fd)
{
    char text[128];
    procfs_read_fd(schedstat_fd, text, sizeof(text));
    return parse_run_count(text);
}

int64_t live_cpu_time(struct target *target, pid_t tid, int schedstat_fd)
{
    char text[512];
    struct procfs_stat stat;
    if (!procfs_read_fd(schedstat_fd, text, sizeof(text)))
        live_read_task_file(target, tid, "schedstat", text, sizeof(text));
    int64_t time = strtoll(text, NULL, 10);
    if (!time && live_read_task_stat(target, tid, &stat))
        time = stat.cpu_time;
    return time;
}

bool lwp_still_sleeps(struct target *target, struct lwp *lwp, int *schedstat_fd)
{
    char text[128];
    if (*schedstat_fd == -1)
        *schedstat_fd = open_schedstat(target, lwp->tid);
    if (!procfs_read_fd(*schedstat_fd, text, sizeof(text)) && *schedstat_fd >= 0)
        lwp->gone = true;
    char *rest;
    lwp->running_time = strtoll(text, &rest, 10);
    lwp->queued_time = strtoll(rest, NULL, 10);
    if (lwp->gone || !lwp->asleep)
        return false;
    uint64_t runs = parse_run_count(text);
    return runs ? runs == lwp->runs : !lwp_has_run(target, lwp);
}
