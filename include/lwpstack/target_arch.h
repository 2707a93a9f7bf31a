/* What `target` needs to know about the processor and its system calls. */
#ifndef LWPSTACK_TARGET_ARCH_H
#define LWPSTACK_TARGET_ARCH_H

#include <signal.h>
#include <sys/procfs.h>

#include "lwpstack/target.h"

/* Where glibc keeps a thread's TID in its descriptor. */
#define GLIBC_TID_OFFSET 0x2d0

/* Whether a call that is safe to repeat has just failed with EINTR. */
bool arch_syscall_was_interrupted(const elf_gregset_t registers);
/* Fills in the registers, the thread pointer and the call. */
void arch_decode_registers(struct lwp *lwp, const elf_gregset_t registers);
struct signal_info arch_signal_info(const siginfo_t *info, const elf_gregset_t registers);
/* Fills in the registers that a sleeper's call gives away. */
void arch_set_sleep_registers(struct lwp *lwp, remote_addr sp, remote_addr pc);

/* What a stop does to the call of a sleeper. A read counts as if it were from a pipe. */
enum stop_effect arch_stop_effect(const struct lwp *lwp);
bool arch_syscall_is_read(long syscall);

#endif
