/* Reads the registers of a stopped thread, and undoes an EINTR that the stop caused. */
#ifndef LWPSTACK_TRACE_REGISTERS_H
#define LWPSTACK_TRACE_REGISTERS_H

#include "lwpstack/target_arch.h"

/* Of a stopped thread. With `undo_eintr`, if a call failed with EINTR and is safe to repeat, has
 * the kernel repeat it unless a handler runs first. */
bool arch_fetch_registers(pid_t tid, bool undo_eintr, elf_gregset_t registers);

#endif
