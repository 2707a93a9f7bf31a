/* What the files that open perf events share. */
#ifndef LWPSTACK_TRACE_PERF_EVENT_H
#define LWPSTACK_TRACE_PERF_EVENT_H

#include <linux/perf_event.h>

#include "lwpstack/trace_perf.h"

/* Opens a disabled event on the thread, and returns its descriptor or -1. */
int perf_event_open_disabled(struct perf_event_attr *event, pid_t tid);

#endif
