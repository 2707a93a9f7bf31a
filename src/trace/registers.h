/* Reads and writes the registers of a thread that the caller traces and has stopped. */
#ifndef LWPSTACK_TRACE_REGISTERS_H
#define LWPSTACK_TRACE_REGISTERS_H

#include "lwpstack/arch.h"

/* Returns false if the thread has gone. */
bool regset_fetch(pid_t tid, struct regset *regset);
void regset_store(pid_t tid, const struct regset *regset);

/* Returns false unless the thread is returning from a call of 64-bit code. */
static inline bool regset_decode_call(const struct regset *regset, struct system_call *call)
{
    return arch_decode_call(regset, call) && arch_call_is_native(regset);
}

/* Gets the first argument of such a call, if the result has overwritten it. Returns false if it
 * stays lost, as it does before Linux 5.3. */
bool regset_recover_argument(pid_t tid, struct regset *regset);

#endif
