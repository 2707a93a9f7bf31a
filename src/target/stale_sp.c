/* Finds out whether /proc/PID/task/TID/syscall shows the true stack pointer. Before Linux 4.1, a
 * system call does not save it where that file looks. The version is not relied on alone: a thread
 * of lwpstack's own sleeps at a known stack pointer, and its file is read. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend.h"

#define PROBE_STACK_BYTES 16384
/* The thread sleeps within microseconds, but on a busy machine it first waits for a processor. */
#define PROBE_TIMEOUT SECOND

/* These are static, so that the thread can outlive the probe by a moment. */
static _Alignas(max_align_t) char probe_stack[PROBE_STACK_BYTES];
static _Atomic int probe_is_over;
static _Atomic remote_addr probe_sp;

/* The thread has no thread-local storage, which the sanitizers would use. */
__attribute__((no_sanitize("address", "undefined"))) static int sleep_for_probe(void *unused)
{
    (void)unused;
    arch_futex_wait(&probe_is_over, 0, NULL, &probe_sp);
    return 0;
}

/* Returns the last number but one of the file once the thread sleeps, or 0. */
static remote_addr await_shown_sp(pid_t tid)
{
    char path[64], text[256];
    snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", tid);
    int fd CLEANUP(fd_close) = open(path, O_RDONLY | O_CLOEXEC);
    for (int64_t start = clock_now(); clock_now() - start < PROBE_TIMEOUT; sched_yield()) {
        ssize_t size = pread(fd, text, sizeof(text) - 1, 0);
        if (size <= 0)
            return 0;
        text[size] = '\0';
        char *last = strrchr(text, ' ');
        const char *sp = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;
        if (sp && strtol(text, NULL, 10) == SYS_futex)
            return strtoull(sp, NULL, 16);
    }
    return 0;
}

static bool probe_shows_stale_sp(void)
{
    pid_t tid = clone(sleep_for_probe, probe_stack + sizeof(probe_stack),
                      CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, NULL);
    remote_addr shown = tid > 0 ? await_shown_sp(tid) : 0;
    probe_is_over = 1;
    syscall(SYS_futex, &probe_is_over, FUTEX_WAKE, 1);
    return shown && shown != probe_sp;
}

bool kernel_shows_stale_sp(void)
{
    static bool known, stale;
    if (!known)
        stale = !kernel_is_at_least(4, 1) || probe_shows_stale_sp();
    known = true;
    return stale;
}
