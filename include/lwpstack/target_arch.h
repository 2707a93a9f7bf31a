/* What `target` and `trace` need to know about the processor's registers and system calls. No
 * function here reads a target. target/arch_x86_64.c implements them. */
#ifndef LWPSTACK_TARGET_ARCH_H
#define LWPSTACK_TARGET_ARCH_H

#include <signal.h>
#include <sys/procfs.h>

#include "lwpstack/target_activity.h"

/* The offset of the TID in glibc's struct pthread, which the thread pointer points to. */
#define GLIBC_TID_OFFSET 0x2d0

/* Whether the registers show a system call that has just failed with EINTR and is safe to
 * restart. */
bool arch_syscall_was_interrupted(const elf_gregset_t registers);
/* Fills in `registers`, `thread_pointer` and `stopped_asleep` from a stopped thread's registers. If
 * the stop interrupted a system call, also fills in `syscall` and `arguments`, and otherwise
 * `finished`. */
void arch_decode_registers(struct lwp *lwp, const elf_gregset_t registers);
/* Combines a siginfo_t with the pc and sp of the thread that received the signal. */
struct signal_info arch_signal_info(const siginfo_t *info, const elf_gregset_t registers);
/* Sets `registers` to the few that /proc/PID/task/TID/syscall reveals: sp, pc and those that hold
 * the system call's arguments. `syscall` and `arguments` must already be filled in. */
void arch_set_sleep_registers(struct lwp *lwp, remote_addr sp, remote_addr pc);

struct probe_sleep {
    _Atomic int word;
    _Atomic remote_addr sp;
};

/* The function of a thread that has no thread-local storage. It stores its stack pointer in a
 * struct probe_sleep, and sleeps with that stack pointer on the futex `word` while that is 0. */
int arch_sleep_for_probe(void *probe_sleep);

/* Returns what a stop does to the system call of a sleeping thread. It assumes that a read is from
 * a pipe; lwp_stop_effect checks that. */
enum stop_effect arch_stop_effect(const struct lwp *lwp);
/* Whether the system call is read or readv. */
bool arch_syscall_is_read(long syscall);

#endif
