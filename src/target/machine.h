/* What `target` needs to know about the processor and its system calls. */
#ifndef LWPSTACK_TARGET_MACHINE_H
#define LWPSTACK_TARGET_MACHINE_H

#include "lwpstack/target.h"

/* Fills in the registers and the thread pointer of a stopped thread. With `repair`, if the stop
 * made a call fail with EINTR and it is safe to repeat, has the kernel repeat it. */
bool machine_read_registers(struct lwp *lwp, bool repair);
/* Fills in the registers that a sleeper's call gives away. */
void machine_set_sleep_registers(struct lwp *lwp, remote_addr sp, remote_addr pc);

/* What a stop does to the call of a sleeper. A read counts as if it were from a pipe. */
enum stop_effect machine_stop_effect(const struct lwp *lwp);
bool machine_call_is_read(long syscall);

#endif
