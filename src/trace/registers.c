/* Implements registers.h. */
#include "registers.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "lwpstack/arch_insn.h"
#include "lwpstack/base_thread.h"
#include "lwpstack/base_watchdog.h"
#include "tracee_facts.h"

#define RECOVERY_TIMEOUT SECOND

/* A thread that runs 32-bit code gives less than `size` bytes. The result is then 0. */
static bool get_note(pid_t tid, long note, void *to, size_t size)
{
    struct iovec buffer = {to, size};
    if (ptrace(PTRACE_GETREGSET, tid, note, &buffer) != 0)
        return false;
    if (buffer.iov_len < size)
        memset(to, 0, size);
    return true;
}

static bool set_note(pid_t tid, long note, const void *from, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, note, &(struct iovec){(void *)from, size}) == 0;
}

static enum call_position read_call_position(pid_t tid, remote_addr pc)
{
    struct insn_window code = {.address = pc};
    uint8_t bytes[sizeof(long)];
    const size_t half = sizeof(bytes) / 2;
    if (!BLOCKING(tracee_read_words(tid, pc - half, bytes, sizeof(bytes))))
        return CALL_NOT_NEAR;
    memcpy(code.before + sizeof(code.before) - half, bytes, half);
    memcpy(code.after, bytes + half, half);
    return insn_call_position(&code);
}

bool regset_fetch(pid_t tid, struct regset *regset)
{
    *regset = (struct regset){.first_argument = LOST_ARGUMENT};
    if (!get_note(tid, NT_PRSTATUS, regset->general, sizeof(regset->general)))
        return false;
    if (arch.tls_note)
        get_note(tid, arch.tls_note, &regset->tls, sizeof(regset->tls));
    if (arch.settles_calls_early)
        regset->position = read_call_position(tid, arch_decode_registers(regset).value[arch.pc]);
    return true;
}

void regset_store(pid_t tid, const struct regset *regset)
{
    /* At the exit of a call, the kernel would go on to take the first argument for its result. */
    if (regset->position == CALL_AHEAD)
        set_note(tid, arch.call_note, &(int){-1}, sizeof(int));
    set_note(tid, NT_PRSTATUS, regset->general, sizeof(regset->general));
}

static uint64_t read_first_argument(pid_t tid)
{
    char text[256], *rest;
    tracee_read_file(tid, "syscall", text, sizeof(text));
    return strtol(text, &rest, 10) < 0 || rest == text ? LOST_ARGUMENT : strtoull(rest, NULL, 16);
}

static void *read_in_thread(void *tid)
{
    return (void *)(uintptr_t)read_first_argument((pid_t)(intptr_t)tid);
}

/* Before Linux 5.7, the read waits for an exec, which in turn can wait for the watcher. */
static uint64_t read_with_time_limit(pid_t tid)
{
    pthread_t thread;
    void *result;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += RECOVERY_TIMEOUT / SECOND;
    if (thread_start(&thread, SMALL_STACK_BYTES, read_in_thread, (void *)(intptr_t)tid) != 0)
        return LOST_ARGUMENT;
    if (pthread_timedjoin_np(thread, &result, &deadline) == 0)
        return (uintptr_t)result;
    pthread_detach(thread);
    return LOST_ARGUMENT;
}

/* The kernel keeps a copy of the argument, but shows it only in /proc, and only for a thread that
 * is noted as being in a call. So that note is put back for a moment. If the tracer dies meanwhile,
 * the kernel looks at the result once more, and leaves any alone that is no code for restarting. */
bool regset_recover_argument(pid_t tid, struct regset *regset, bool has_time_limit)
{
    struct system_call call;
    int noted;
    if (regset->position != CALL_BEHIND || regset->first_argument != LOST_ARGUMENT)
        return true;
    if (!arch_decode_call(regset, &call) || call.result > INT32_MAX ||
        !get_note(tid, arch.call_note, &noted, sizeof(noted)) ||
        !set_note(tid, arch.call_note, &(int){(int)call.number}, sizeof(int)))
        return false;
    regset->first_argument = has_time_limit ? read_with_time_limit(tid) : read_first_argument(tid);
    set_note(tid, arch.call_note, &noted, sizeof(noted));
    return regset->first_argument != LOST_ARGUMENT;
}
