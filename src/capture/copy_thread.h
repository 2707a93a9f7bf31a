/* Copies what is needed of one thread: its stack memory and its Python frames. */
#ifndef LWPSTACK_CAPTURE_COPY_THREAD_H
#define LWPSTACK_CAPTURE_COPY_THREAD_H

#include "lwpstack/capture.h"

/* Copies a thread that is CAPTURE_READY, as its `read_method` says, and makes it CAPTURE_COPIED. In
 * a Python process, a read session must be open. */
void copy_thread(struct capture *capture, struct thread_capture *captured);
/* Copies only the stack memory of a thread that is stopped or asleep. */
struct region copy_thread_stack(struct capture *capture, const struct thread_capture *captured);

#endif
