/* The registers and system calls of x86-64, and what a ptrace stop does to each system call. */
#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "lwpstack/target_arch.h"

/* System call numbers that old kernel headers lack. */
#define SYSCALL_IO_PGETEVENTS 333
#define SYSCALL_IO_URING_ENTER 426
#define SYSCALL_EPOLL_PWAIT2 441
#define SYSCALL_FUTEX_WAITV 449

/* The first and the last of the kernel's internal error codes that mean "restart the system call".
 * A tracer sees them in rax, but the program never does. */
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

/* The DWARF register numbers. */
enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP,
};

const struct arch arch = {
    .pc = RIP,
    .sp = RSP,
    .fp = RBP,
    .preserved = 1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
    .red_zone = 128,
    .elf_machine = EM_X86_64,
};

void arch_set_sleep_registers(struct lwp *lwp, remote_addr sp, remote_addr pc)
{
    /* Unwinding can need the argument registers: vfork keeps its return address in one of them. */
    static const int arguments[] = {RDI, RSI, RDX, R10, R8, R9};
    lwp->registers.known = 0;
    registers_set(&lwp->registers, RSP, sp);
    registers_set(&lwp->registers, RIP, pc);
    for (size_t i = 0; lwp->syscall >= 0 && i < COUNT_OF(arguments); i++)
        registers_set(&lwp->registers, arguments[i], lwp->arguments[i]);
}

__attribute__((no_sanitize("address", "undefined"))) int arch_sleep_for_probe(void *probe_sleep)
{
    struct probe_sleep *sleep = probe_sleep;
    register long no_timeout __asm__("r10") = 0;
    long number = SYS_futex;
    __asm__ volatile("mov %%rsp, %1; syscall"
                     : "+a"(number), "=m"(sleep->sp)
                     : "D"(&sleep->word), "S"(FUTEX_WAIT), "d"(0), "r"(no_timeout)
                     : "rcx", "r11", "memory");
    return 0;
}

bool arch_syscall_was_interrupted(const elf_gregset_t registers)
{
    struct user_regs_struct regs;
    memcpy(&regs, registers, sizeof(regs));
    /* EINTR means that a call did nothing, except from close, which has freed the descriptor. */
    return (long)regs.rax == -EINTR && (long)regs.orig_rax >= 0 && regs.orig_rax != SYS_close;
}

void arch_decode_registers(struct lwp *lwp, const elf_gregset_t registers)
{
    struct user_regs_struct regs;
    memcpy(&regs, registers, sizeof(regs));
    lwp->registers = (struct registers){
        .value = {regs.rax, regs.rdx, regs.rcx, regs.rbx, regs.rsi, regs.rdi, regs.rbp, regs.rsp,
                  regs.r8, regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15,
                  regs.rip},
        .known = (1 << (RIP + 1)) - 1,
    };
    lwp->sp_may_be_stale = false;
    lwp->thread_pointer = regs.fs_base;
    /* orig_rax holds the number of the system call, and is negative outside of one. */
    bool will_restart = (long)regs.orig_rax >= 0 && (long)regs.rax <= -ERESTARTSYS &&
                        (long)regs.rax >= -ERESTART_RESTARTBLOCK;
    lwp->stopped_asleep = arch_syscall_was_interrupted(registers) || will_restart;
    /* The thread may have entered another system call since /proc was last read. */
    const uint64_t arguments[] = {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9};
    lwp->finished.number = lwp->stopped_asleep ? -1 : (long)regs.orig_rax;
    lwp->finished.result = (int64_t)regs.rax;
    memcpy(lwp->finished.arguments, arguments, sizeof(arguments));
    if (lwp->stopped_asleep) {
        lwp->syscall = (long)regs.orig_rax;
        memcpy(lwp->arguments, arguments, sizeof(arguments));
    }
}

struct signal_info arch_signal_info(const siginfo_t *info, const elf_gregset_t registers)
{
    struct lwp lwp;
    arch_decode_registers(&lwp, registers);
    /* The code is positive if the kernel generated the signal, and not if a process sent it. */
    bool sent = info->si_code <= 0;
    return (struct signal_info){
        .number = info->si_signo,
        .code = info->si_code,
        .address = sent ? 0 : (uintptr_t)info->si_addr,
        .sender = sent ? info->si_pid : 0,
        .pc = lwp.registers.value[RIP],
        .sp = lwp.registers.value[RSP],
    };
}

const char *arch_syscall_name(long syscall)
{
    static const char *const names[] = {
#include "syscall_names.inc"
    };
    return (unsigned long)syscall < COUNT_OF(names) ? names[syscall] : NULL;
}

bool lwp_replaces_mask(const struct lwp *lwp)
{
    switch (lwp->syscall) {
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return true;
    case SYS_ppoll:
        return lwp->arguments[3];
    case SYS_epoll_pwait:
    case SYSCALL_EPOLL_PWAIT2:
    case SYSCALL_IO_URING_ENTER:
        return lwp->arguments[4];
    case SYS_pselect6:
    case SYSCALL_IO_PGETEVENTS:
        return lwp->arguments[5];
    default:
        return false;
    }
}

bool arch_syscall_is_read(long syscall)
{
    return syscall == SYS_read || syscall == SYS_readv;
}

enum stop_effect arch_stop_effect(const struct lwp *lwp)
{
    switch (lwp->syscall) {
    case -1: /* in no system call: the thread is stopped, or in a page fault */
        return lwp->state == 'T' || lwp->state == 't' ? STOP_RESTARTS : STOP_MAY_FAIL;
    case SYS_futex:
    case SYSCALL_FUTEX_WAITV:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_select:
    case SYS_pselect6:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_restart_syscall:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_msgrcv:
    case SYS_read:
    case SYS_readv:
        return STOP_RESTARTS;
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
        return STOP_SHORT_COUNT;
    case SYS_recvfrom:
        return lwp->arguments[3] & MSG_WAITALL ? STOP_SHORT_COUNT : STOP_MAY_INTERRUPT;
    case SYS_recvmsg:
        return lwp->arguments[2] & MSG_WAITALL ? STOP_SHORT_COUNT : STOP_MAY_INTERRUPT;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYSCALL_EPOLL_PWAIT2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_io_getevents:
    case SYSCALL_IO_PGETEVENTS:
    case SYSCALL_IO_URING_ENTER:
        return STOP_INTERRUPTS;
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvmmsg:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
    case SYS_msgsnd:
    case SYS_flock:
    case SYS_fcntl:
        return STOP_MAY_INTERRUPT;
    default:
        return STOP_MAY_FAIL;
    }
}
