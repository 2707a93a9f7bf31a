/* What the files that open perf events share. */
#ifndef LWPSTACK_TRACE_PERF_EVENT_H
#define LWPSTACK_TRACE_PERF_EVENT_H

#include <linux/perf_event.h>

#include "lwpstack/trace_perf.h"

/* Opens a disabled event on the thread, and returns its descriptor or -1. */
int perf_event_open_disabled(struct perf_event_attr *event, pid_t tid);

/* perf_registers_x86_64.c */

/* The registers that a sample asks for, as a value for sample_regs_user. */
extern const uint64_t arch_perf_register_mask;
/* Reads those registers from a sample. `in_kernel` says whether it was taken in the kernel. */
struct perf_sample arch_decode_perf_registers(struct reader *values, bool in_kernel);

#endif
