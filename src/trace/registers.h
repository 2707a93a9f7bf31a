/* Reads and writes the registers of a stopped thread, and the system call that they hold. */
#ifndef LWPSTACK_TRACE_REGISTERS_H
#define LWPSTACK_TRACE_REGISTERS_H

#include "call_table.h"
#include "lwpstack/target_arch.h"

/* Reads the registers of a thread that the caller traces and has stopped, or returns false. With
 * `undo_eintr`, if a system call has just failed with EINTR and is safe to restart, also changes
 * its result so that the kernel restarts it, unless a signal handler runs first. */
bool arch_fetch_registers(pid_t tid, bool undo_eintr, elf_gregset_t registers);
void arch_store_registers(pid_t tid, const elf_gregset_t registers);

/* The rest only work on a copy of the registers. */

/* Returns false unless the thread is returning from a system call. The calls of 32-bit code, which
 * have other numbers, do not count. */
bool arch_decode_call(const elf_gregset_t registers, struct system_call *call);
int64_t arch_call_result(const elf_gregset_t registers);
void arch_set_call_result(elf_gregset_t registers, int64_t result);
/* Changes the registers of a thread that is returning from a system call, so that it executes the
 * same instruction again, and makes `call` with it. */
void arch_rewind_to_call(elf_gregset_t registers, const struct system_call *call);

#endif
