/* Reads the registers of a stopped thread, and undoes an EINTR that the stop caused. */
#ifndef LWPSTACK_TRACE_REGISTERS_H
#define LWPSTACK_TRACE_REGISTERS_H

#include "lwpstack/target_arch.h"

/* Reads the registers of a thread that the caller traces and has stopped, or returns false. With
 * `undo_eintr`, if a system call has just failed with EINTR and is safe to restart, also changes
 * its result so that the kernel restarts it, unless a signal handler runs first. */
bool arch_fetch_registers(pid_t tid, bool undo_eintr, elf_gregset_t registers);

#endif
