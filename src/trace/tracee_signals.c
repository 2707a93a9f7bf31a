/* Implements tracee_signals.h. */
#include "tracee_signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"
#include "tracee_facts.h"

#define STATUS_MAX_BYTES 8192

static void read_status(pid_t tid, char status[STATUS_MAX_BYTES])
{
    snprintf(status, STATUS_MAX_BYTES, "/proc/%d/status", tid);
    int fd CLEANUP(fd_close) = open(status, O_RDONLY | O_CLOEXEC);
    procfs_read_fd(fd, status, STATUS_MAX_BYTES);
}

uint64_t tracee_signal_mask(pid_t tid, const char *key)
{
    char status[STATUS_MAX_BYTES];
    read_status(tid, status);
    return procfs_number(status, key, 0, 16);
}

/* A signal for the whole process goes to the main thread, unless that blocks it. */
bool tracee_gets_signal(pid_t tid, int intercepted)
{
    char status[STATUS_MAX_BYTES];
    read_status(tid, status);
    pid_t pid = (pid_t)procfs_number(status, "Tgid", 0, 10);
    uint64_t shared = procfs_number(status, "ShdPnd", 0, 16);
    if (shared && pid != tid)
        shared &= tracee_signal_mask(pid, "SigBlk");
    uint64_t arrived = shared | procfs_number(status, "SigPnd", 0, 16) |
                       (intercepted ? procfs_signal_bit(intercepted) : 0);
    return arrived & ~procfs_number(status, "SigBlk", 0, 16) & ~tracee_ignored_signals(status);
}

/* Any handler can run on another stack. Python's for SIGINT does so only beside faulthandler's, and
 * the C library reserves signals 32 and 33. */
bool tracee_may_have_alternate_stack(pid_t tid)
{
    return tracee_signal_mask(tid, "SigCgt") &
           ~(procfs_signal_bit(SIGINT) | procfs_signal_bit(32) | procfs_signal_bit(33));
}

static bool context_has_registers(pid_t tid, remote_addr context, const struct registers *registers)
{
    uint64_t words[CONTEXT_MAX_BYTES / sizeof(uint64_t)];
    if (!BLOCKING(tracee_read_words(tid, context, words, arch_context_words() * sizeof(*words))))
        return false;
    struct registers saved = arch_context_registers(words);
    return memcmp(saved.value, registers->value, sizeof(saved.value)) == 0;
}

bool tracee_has_stale_sigframe(pid_t tid, const struct registers *registers)
{
    remote_addr sp = registers->value[arch.sp], word;
    for (size_t depth = sizeof(word);
         depth < SIGFRAME_MAX_BYTES &&
         BLOCKING(tracee_read_words(tid, sp - depth, &word, sizeof(word)));
         depth += sizeof(word)) {
        if (word == sp && context_has_registers(tid, sp - depth - arch.context_sp, registers))
            return true;
    }
    return false;
}
