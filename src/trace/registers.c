/* Implements registers.h. */
#include "registers.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lwpstack/arch_insn.h"
#include "lwpstack/base_watchdog.h"
#include "lwpstack/procfs.h"
#include "lwpstack/trace_watcher.h"

/* A request of Linux 5.3, and the start of its struct ptrace_syscall_info, which old headers
 * lack. */
#define PTRACE_REQUEST_GET_SYSCALL_INFO 0x420e
#define SYSCALL_INFO_SECCOMP 3

struct syscall_info {
    uint8_t kind;
    uint32_t audit_arch;
    uint64_t pc, sp, number, arguments[6];
};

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

static void set_note(pid_t tid, long note, const void *from, size_t size)
{
    ptrace(PTRACE_SETREGSET, tid, note, &(struct iovec){(void *)from, size});
}

/* Where this older request exists, it has the same layout whichever code the thread runs. */
#ifdef PT_GETREGS
static bool get_general(pid_t tid, struct regset *regset)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, regset->general) == 0;
}

static void set_general(pid_t tid, const struct regset *regset)
{
    ptrace(PTRACE_SETREGS, tid, NULL, regset->general);
}
#else
static bool get_general(pid_t tid, struct regset *regset)
{
    return get_note(tid, NT_PRSTATUS, regset->general, sizeof(regset->general));
}

static void set_general(pid_t tid, const struct regset *regset)
{
    set_note(tid, NT_PRSTATUS, regset->general, sizeof(regset->general));
}
#endif

static enum call_position read_call_position(pid_t tid, remote_addr pc)
{
    struct insn_window code = {.address = pc};
    const size_t half = sizeof(long) / 2;
    errno = 0;
    long word = BLOCKING(ptrace(PTRACE_PEEKTEXT, tid, pc - half, NULL));
    if (errno)
        return CALL_NOT_NEAR;
    memcpy(code.before + sizeof(code.before) - half, &word, half);
    memcpy(code.after, (char *)&word + half, half);
    return insn_call_position(&code);
}

bool regset_fetch(pid_t tid, struct regset *regset)
{
    *regset = (struct regset){.first_argument = LOST_ARGUMENT};
    if (!get_general(tid, regset))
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
    set_general(tid, regset);
}

/* Gives the arguments as the kernel has kept them, but only at a stop for a call or for seccomp. It
 * tells those by the stop's siginfo, which is therefore changed for a moment. */
static bool read_kept_argument(pid_t tid, uint64_t *argument)
{
    siginfo_t own, pretended;
    struct syscall_info info = {0};
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &own) != 0)
        return false;
    pretended = own;
    pretended.si_code = PTRACE_EVENT_SECCOMP << 8 | SIGTRAP;
    if (ptrace(PTRACE_SETSIGINFO, tid, NULL, &pretended) != 0)
        return false;
    ptrace(PTRACE_REQUEST_GET_SYSCALL_INFO, tid, sizeof(info), &info);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &own);
    if (info.kind == SYSCALL_INFO_SECCOMP)
        *argument = info.arguments[0];
    return info.kind == SYSCALL_INFO_SECCOMP;
}

bool regset_recover_argument(pid_t tid, struct regset *regset)
{
    return regset->position != CALL_BEHIND || regset->first_argument != LOST_ARGUMENT ||
           read_kept_argument(tid, &regset->first_argument);
}

/* Older kernels can have the request too, as RHEL 8's does, so it is tried on a child. */
bool watcher_can_repair_calls(void)
{
    if (!arch.settles_calls_early || kernel_is_at_least(5, 3))
        return true;
    pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            raise(SIGSTOP);
        _exit(0);
    }
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || !WIFSTOPPED(status))
        return false;
    bool works = read_kept_argument(child, &(uint64_t){0});
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return works;
}
